/* Before a late delivery builds on rules that landed earlier: are their files still ours? */
#pragma once

#include "job/state/job.h"

/* Fails if such a file of this node was replaced or removed. */
int delivered_check_here(struct job *job, struct error *error);
/* The same on every node. */
int delivered_check_everywhere(struct job *job, struct error *error);
