#include "job/journal/fingerprint.h"

#include "common/clock.h"
#include "engine/transfer/transfer.h"

#define DIRECTORY_FINGERPRINT 2

uint64_t fingerprint_of(const struct stat *status)
{
    if (!S_ISREG(status->st_mode) && !S_ISLNK(status->st_mode))
        return DIRECTORY_FINGERPRINT;
    uint64_t traits[] = {status->st_ino, (uint64_t)status->st_size,
                         clock_to_nanoseconds(status->st_mtim),
                         clock_to_nanoseconds(entry_change_time(status))};
    return text_hash(traits, sizeof(traits), 0) | 4;
}

bool fingerprint_is_at(struct journal *journal, uint64_t key, const struct stat *status)
{
    uint64_t known = journal_get(journal, TABLE_DELIVERED, key);
    return (known ? known : journal_get(journal, TABLE_INPUTS, key)) == fingerprint_of(status);
}
