/* Looks at one path of a destination, and says whose file is there. */
#pragma once

#include "job/changes/baseline.h"
#include "job/state/job.h"

enum finding {
    FOUND_NOTHING,
    FOUND_KNOWN,  /* what the job staged in or delivered */
    FOUND_COPIED, /* what the job's own `sstage cp` wrote */
    FOUND_OTHER,
};

struct destination {
    const struct route *route;
    const char *path;
    enum finding finding;
    uint64_t size;
    mode_t mode; /* S_IFREG for an object */
    uint64_t modified;
    uint64_t written; /* when, at the latest, in nanoseconds */
    bool is_recent;   /* it was written after this attempt began */
    char attempt_id[ATTEMPT_ID_SIZE];
};

/* `baseline` may be NULL. From any thread, once the route's store is open. */
int destination_look(struct job *job, const struct route *route, const char *path,
                     const struct baseline *baseline, struct destination *found,
                     struct error *error);
/* Returns 1 if what was found has the content of this file in scratch, or this link's text. */
int destination_equals(struct job *job, const struct destination *found, const char *source,
                       const char *link_text, struct error *error);
/* Whether another task of the job's array wrote it. */
bool destination_is_siblings(const struct job *job, struct destination *found);

/* Names the file with this size and time at the place with this key, in TABLE_KNOWN. */
uint64_t destination_version(uint64_t key, uint64_t size, uint64_t modified);

/*
 * Whether the file at `path` is the baseline's, and ours alone to append to. If so, it counts as
 * known until the end is noted, so that being killed halfway makes no conflict of it.
 */
bool destination_begin_append(struct job *job, const struct route *route, const char *path,
                              const struct baseline *baseline);
void destination_end_append(struct job *job, const struct route *route, const char *path);
