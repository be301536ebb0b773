/* Short questions to Slurm's commands. */
#pragma once

#include "common/error.h"
#include "common/text.h"

/* Adds the non-empty pieces of the command's output between any of `separators`. */
int query_slurm(const char *const *argv, const char *separators, struct strings *pieces,
                struct error *error);
/* Adds the names that a list such as "n[1-3]" stands for. */
int query_node_names(const char *list, struct strings *names, struct error *error);
/* Whether no controller answers, as opposed to one that does not know a job. */
bool query_controller_is_down(void);
