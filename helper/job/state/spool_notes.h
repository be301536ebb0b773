/* What the user's job of `sstage submit --via` tells the job that delivers. Else these do nothing.
 */
#pragma once

#include "job/state/job.h"

/* The name under which the files of an input are fetched. NULL if its store cannot be opened. */
char *spool_notes_input_name(struct engine *engine, const struct route *route, struct error *error);

/* As an attempt begins. Fails unless the spool has all of its inputs. */
int spool_notes_begin(struct job *job, struct error *error);
/* Describes each rule that is new. */
int spool_notes_save_rules(const struct job *job, struct error *error);
/* The rule has been sent, and all else at its destination should go. */
int spool_notes_delete_all(const struct rule *rule, struct error *error);
/* Once the attempt is closed. `exit_status` is 0 if it is not known. */
void spool_notes_result(const struct job *job, unsigned exit_status);
