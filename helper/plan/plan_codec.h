/* A plan as Slurm carries it: one line of JSON, compressed if it would be too long. */
#pragma once

#include "plan/plan.h"

char *carrier_pack(const struct plan *plan, struct error *error);
int carrier_unpack(const char *text, struct plan *plan, struct error *error);
