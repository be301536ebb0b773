/*
 * Which rules of a job go by way of the spool: all that name a store and, to keep the declared
 * order, each output to a file system that follows an output to a store.
 */
#pragma once

#include "plan/route.h"

/* In a task's directory in the spool: what waits for a file system, by rule. */
#define SPOOL_FILES "files"

/* What decides which files are fetched for an input. Tasks that agree in it share them. */
uint64_t spooled_rules_selection(const struct rule *input);
/* Sets whether each route goes by the spool. Refuses one that could not. */
int spooled_rules_find(const struct route *routes, size_t count, bool *is_spooled,
                       struct error *error);
/*
 * Sets `spool` and `spool_name` in each such rule, and turns its route to a file system into one to
 * the spool. A marker's route stays, since an old marker must still be found and removed.
 */
int spooled_rules_apply(struct rule *rules, struct route *routes, size_t count, const char *task,
                        struct error *error);
/* Where an output or marker that is bound for a file system waits. */
char *spooled_rules_path(const char *task, const char *name, const struct route *route);
