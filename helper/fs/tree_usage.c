#include "fs/tree_usage.h"

#include "common/text.h"
#include "common/u64_map.h"

#include <fts.h>
#include <sys/stat.h>

#define SECTOR_SIZE 512

struct disk_usage tree_usage(const char *path)
{
    struct disk_usage usage = {0};
    struct u64_map seen = {0};
    FTS *tree = fts_open((char *[]){(char *)path, NULL},
                         FTS_PHYSICAL | FTS_COMFOLLOW | FTS_XDEV | FTS_NOCHDIR, NULL);
    if (!tree)
        return usage;
    for (const FTSENT *entry; (entry = fts_read(tree));) {
        const struct stat *status = entry->fts_statp;
        if (entry->fts_info == FTS_DP || entry->fts_info == FTS_NS || entry->fts_info == FTS_ERR)
            continue;
        uint64_t key = text_hash(&status->st_ino, sizeof(status->st_ino), 0);
        if (u64_map_get(&seen, key))
            continue;
        if (!S_ISDIR(status->st_mode) && status->st_nlink > 1)
            u64_map_put(&seen, key, true);
        usage.bytes += (uint64_t)status->st_blocks * SECTOR_SIZE;
        usage.inodes++;
    }
    fts_close(tree);
    u64_map_free(&seen);
    return usage;
}
