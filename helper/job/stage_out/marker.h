/* The done marker. Each of these succeeds at once in a job that has none. */
#pragma once

#include "job/state/job.h"

int marker_exists(struct job *job, bool *exists, struct error *error);
/* Whether a marker on a file system is this attempt's, written just before it was killed. */
bool marker_is_own(const struct job_identity *identity, const struct job_plan *plan);
/* Removes an earlier run's marker, once. */
int marker_clear(struct job *job, struct error *error);
/* Reports the outcome. */
int marker_write(struct job *job);
/* Call before the script starts. Looks only on a file system. */
void marker_note_absence(struct job *job);
/* Whether the marker's file system hangs, and had no marker to remove when the attempt began. */
bool marker_may_wait(struct job *job);
