/* What waits in a task's spool to be delivered, rule by rule. */
#pragma once

#include "job/via/spool.h"
#include "stores/spool/spool_index.h"

struct waiting_rule {
    char *name;
    const struct route *route; /* to its real destination */
    bool is_shared;            /* with the array's other tasks */
    bool deletes_all;

    /* For a store. Each saved entry's mark is its place in `writes`. */
    const struct spool_entry **writes;
    struct saved_listing saved;
    const struct spool_entry **removals;
    size_t removal_count;

    char *path; /* for a file system: its file or tree, or NULL */
};

/*
 * `job` has the rules as its plan. Its journal says what has been delivered, and its lock keeps two
 * deliveries apart.
 */
struct waiting {
    char *task;
    struct job job;
    struct spool_index *index;
    struct waiting_rule *rules; /* one for each of the job's, in the declared order */
};

/* Free it even if this fails. */
int waiting_load(struct waiting *waiting, const struct spool *spool, uint64_t task,
                 struct error *error);
bool waiting_rule_has_work(const struct waiting_rule *rule);
/* As it was when it was loaded. */
bool waiting_has_work(const struct waiting *waiting);
/* From any thread. */
void waiting_note_delivered(struct waiting *waiting, const struct spool_entry *entry);
/* These two remove from the spool what stood for the work. */
int waiting_note_files_delivered(const struct waiting *waiting, const struct waiting_rule *rule,
                                 struct error *error);
void waiting_note_all_deleted(const struct waiting *waiting, const struct waiting_rule *rule);
/* Frees the space of the objects that have been delivered. */
void waiting_prune(struct waiting *waiting);
void waiting_free(struct waiting *waiting);

/* Removes the task's directory unless something in it, or on its node, is still to be delivered. */
bool waiting_remove_if_done(const struct spool *spool, uint64_t task);
