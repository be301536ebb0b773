/* Moves what a job keeps off its node, to rescue-dir= or the working directory. */
#pragma once

#include "job/state/job.h"

/* Ends the name of a place while it is being filled. */
#define RESCUE_UNFINISHED ".unfinished"

/* Where this user's jobs with that working directory move to, if the site has no rescue-dir=. */
char *rescue_dir_in_work_dir(const char *work_dir);
/* Where the job's directory would be moved to. */
char *rescue_dir_place(const struct job_identity *identity, const struct job_plan *plan);
/* Copies to rescue_dir_place(), records that and tells the user. False if nothing has moved. */
bool rescue_dir_move(struct job *job);
/*
 * The same to free the node's space, so it fails if the place is on the file system of scratch, or
 * is too small. Tells nobody, since the job's log may hang. Returns 0 if there is nothing to move.
 */
int rescue_dir_give_way(struct job *job, struct error *error);
/* Tells the user of that move. */
void rescue_dir_tell(const struct job *job);
/* Tells the user why that move failed, unless that has been done since the node started. */
void rescue_dir_tell_failure(struct job *job, const struct error *error);
