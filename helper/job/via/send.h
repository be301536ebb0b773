/* Delivers one rule's files from the spool, with the checks that the user's job could not make. */
#pragma once

#include "job/changes/baseline.h"
#include "job/via/waiting.h"

/*
 * Sends nothing if a file would replace one that has changed since it was fetched or, if
 * `is_late`, one that anybody has written since then.
 */
int spool_send(struct waiting *waiting, const struct waiting_rule *rule, bool is_late,
               struct transfer *transfer, struct error *error);
/* Copies them elsewhere instead: below `to`, by their bucket and key or by their path. */
int spool_send_copy(struct waiting *waiting, const struct waiting_rule *rule,
                    const struct route *to, struct tally *total, struct error *error);
/* What the job knew of the destination: the version that was fetched, if any. Owns no text. */
struct baseline spool_send_baseline(const struct waiting *waiting, const struct route *route,
                                    const struct spool_entry *entry);
