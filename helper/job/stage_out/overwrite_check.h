/* Keeps a late delivery from overwriting what a later attempt has produced. */
#pragma once

#include "job/state/job.h"

/*
 * Looks at every destination that is still pending, and fails if one was written after this attempt
 * began, by someone else. `lenient` lets it pass where the credentials may not look.
 */
int overwrite_check(struct job *job, bool lenient, struct error *error);
/* Fails if somebody else has written the marker since this attempt began. */
int overwrite_check_marker(struct job *job, struct error *error);
