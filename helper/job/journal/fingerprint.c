#include "job/journal/fingerprint.h"

#include "common/clock.h"

#include <string.h>
#include <time.h>

#define DIRECTORY_STAMP 2
#define TICK_POLL 500e-6

uint64_t destination_key(const struct route *route, const char *path)
{
    if (route_remote(route)->scheme == SCHEME_FILE)
        return destination_key_of_file(path);
    AUTO_FREE char *url = location_url(route_remote(route), path);
    const char *endpoint = rule_option(route->rule, OPTION_ENDPOINT);
    return text_hash(url, strlen(url), endpoint ? text_hash(endpoint, strlen(endpoint), 0) : 0);
}

uint64_t destination_key_of_file(const char *path)
{
    return text_hash(path, strlen(path), 0);
}

uint64_t nanoseconds_of_time(struct timespec time)
{
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

uint64_t fingerprint_of(const struct stat *status)
{
    if (!S_ISREG(status->st_mode) && !S_ISLNK(status->st_mode))
        return DIRECTORY_STAMP;
    uint64_t traits[] = {status->st_ino, (uint64_t)status->st_size,
                         nanoseconds_of_time(status->st_mtim),
                         nanoseconds_of_time(entry_change_time(status))};
    return text_hash(traits, sizeof(traits), 0) | 4;
}

bool fingerprint_is_at(struct journal *journal, uint64_t key, const struct stat *status)
{
    uint64_t known = journal_get(journal, TABLE_DELIVERED, key);
    return (known ? known : journal_get(journal, TABLE_INPUTS, key)) == fingerprint_of(status);
}

uint64_t entry_date_of_copy(const struct entry *entry)
{
    return nanoseconds_of_time(entry->is_archive ? entry->status.st_ctim : entry->status.st_mtim);
}

static uint64_t read_clock(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return nanoseconds_of_time(now);
}

uint64_t clock_nanoseconds(void)
{
    return read_clock(CLOCK_REALTIME);
}

uint64_t clock_next_tick(void)
{
    uint64_t now = clock_nanoseconds();
    while (read_clock(CLOCK_REALTIME_COARSE) <= now && clock_nanoseconds() >= now)
        clock_sleep(TICK_POLL);
    return now;
}
