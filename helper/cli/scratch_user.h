/* For root's `sstage scratch`: looks at and clears one user's part, by a process of that user's. */
#pragma once

#include "common/settings.h"
#include "common/space/disk_usage.h"

#include <sys/types.h>

struct scratch_user {
    uid_t uid;
    gid_t gid;
    struct strings running; /* directories */
    struct strings kept;
    struct strings stuck; /* of those, the ones whose last move failed */
    char *cache_dir;
};

struct scratch_usage {
    struct disk_usage running;
    struct disk_usage kept;
    struct disk_usage cached;   /* idle; an entry in use counts with its jobs */
    struct disk_usage freeable; /* of the last two */
};

/* Returns their number. */
size_t scratch_user_find(const struct settings *settings, struct scratch_user **users);
void scratch_user_free(struct scratch_user *users, size_t count);
/* With `only_freeable`, no running job's files are read. False if the answer comes too late. */
bool scratch_user_measure(const struct scratch_user *user, bool only_freeable, double deadline,
                          struct scratch_usage *usage);
/* Prints what it did. False if something stays. */
bool scratch_user_clear(const struct scratch_user *user, const struct settings *settings,
                        bool discards);
