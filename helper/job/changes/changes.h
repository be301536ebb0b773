/*
 * What this node would change at the destinations of the rules that are due: each output compared
 * with its baseline, and each baseline whose file the script has removed.
 */
#pragma once

#include "job/changes/baseline.h"
#include "job/changes/change_set.h"
#include "job/state/job.h"

/* Fills in `job->tracking.changes`, unless they are this round's already. */
int changes_find(const struct round *round, struct error *error);
/* Fills in only the rules' targets, and loads the baselines at them. */
int changes_load_baselines(struct job *job, struct error *error);
void changes_free(struct changes *changes);

struct change *changes_look_up(const struct rule_changes *rule, uint64_t key);
char *change_source(const struct job_plan *plan, size_t rule, const struct change *change);
/* Where its bytes are read. */
char *change_content(const struct job_plan *plan, size_t rule, const struct change *change);
char *change_target(const struct job *job, size_t rule, const struct change *change);
/* Whether the script has written an input anew, which another node's may have removed meanwhile. */
bool changes_is_rewritten(const struct job *job, const struct baseline *baseline,
                          const struct entry *entry);

/* As the hook `hash_content`. */
uint64_t changes_hash_content(struct job *job, const char *path);
