/* A plan as Slurm carries it: one line of JSON, compressed if it would be too long. */
#pragma once

#include "plan/plan.h"

char *plan_codec_pack(const struct plan *plan, struct error *error);
int plan_codec_unpack(const char *text, struct plan *plan, struct error *error);
