/* sstage submit --via: submits the user's job between one that fetches and one that delivers. */
#pragma once

#include "cli/submit/submission.h"

/* Whether a partition is named, and the job uses a store. */
bool via_submit_applies(const struct submission *submission);
/* Returns the exit status. If one job is refused, none stays in the queue. */
int via_submit(struct submission *submission);
