/* Finds rules that would write into a mount, or send from one. */
#pragma once

#include "plan/checks/rule_clashes.h"

/* Fails if the part of `other` that is in $STAGE_DIR lies at or below `point`. */
int mount_clashes_check(const char *point, const struct route *other, struct error *error);
/* The same among a job's routes, for each mount whose point does not depend on its source. */
int mount_clashes_check_all(const struct clash_candidate *routes, size_t count,
                            struct error *error);
