/* Removes from a store what one rule's `delete` removed in the spool. */
#pragma once

#include "job/via/waiting.h"

/* With `first`, only what is in the way of the rule's files; else the rest. Adds to `count`. */
int spool_remove(struct waiting *waiting, const struct waiting_rule *rule, bool first,
                 _Atomic uint64_t *count, struct error *error);
