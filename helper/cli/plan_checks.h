/* Checks at submission where a job's rules will read and write, and tells the user. */
#pragma once

#include "plan/checks/prediction.h"

/*
 * `tasks` is as given to --array: "" if there is none, NULL if we cannot tell. Also notes in the
 * plan what the comparison of its sheet's rows found.
 */
int review_plan(struct plan *plan, const struct known_context *known_context, const char *tasks,
                struct error *error);
/* For `sstage run`, whose routes are known: the check of its outputs against each other. */
int review_routes(const struct route *routes, size_t count, struct error *error);
