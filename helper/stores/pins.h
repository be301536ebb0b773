/* The commit that each branch or tag stands for. The first that is offered holds for a whole job.
 */
#pragma once

#include "common/error.h"
#include "common/text.h"

#include <pthread.h>

#define COMMIT_LENGTH 40

struct commit {
    char id[COMMIT_LENGTH + 1]; /* empty if unknown */
};

struct pins {
    /* Optional. Does as pins_agree(), for a name that this process has no commit for. */
    int (*upstream)(void *context, const char *name, struct commit *commit, struct error *error);
    void *context;
    pthread_mutex_t lock; /* guards the rest */
    struct pin *entries;
    size_t count;
};

/* Empty unless `text` is a commit's id in full. */
struct commit commit_from_text(const char *text);
/* Replaces `commit` by the one that `name` is pinned to. If there is none, pins it, unless empty.
 */
int pins_agree(struct pins *pins, const char *name, struct commit *commit, struct error *error);
void pins_free(struct pins *pins);
