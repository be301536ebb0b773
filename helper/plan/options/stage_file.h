/* --stage-file: the stage options as YAML. */
#pragma once

#include "plan/plan.h"

typedef int option_adder(struct plan *plan, const char *option, struct error *error);

/* Adds the file's rules. Its other keys go to `add_option`, as "--stage-NAME[=VALUE]". */
int stage_file_add(struct plan *plan, const char *path, option_adder *add_option,
                   struct error *error);
