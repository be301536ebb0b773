/* Whether a job will use stores, and whether it could by way of a spool. */
#pragma once

#include "plan/checks/prediction.h"

/* `array` is as given to --array, or NULL. A source that only the job will know may be a store. */
bool store_use_is_likely(const struct plan *plan, const struct known_context *known_context,
                         const char *array);
int store_use_check_spool(const struct plan *plan, const struct known_context *known_context,
                          const char *array, struct error *error);
