/* Short questions to Slurm's commands. */
#pragma once

#include "common/slurm/slurm_command.h"

/* The monotonic time by which a command that starts now must have answered. */
double query_deadline(void);
/* Adds the names that a list such as "n[1-3]" stands for. */
int query_node_names(const char *list, struct strings *names, struct error *error);
/* Whether a job in this state is over. One in an unknown state may yet run, and so is not. */
bool query_state_has_ended(const char *state);
/* Whether no controller answers, as opposed to one that does not know a job. */
bool query_controller_is_down(void);
/* As slurm_table_read(), with a row for each task. A job that the controller has forgotten has
 * none. */
int query_queued_job(struct slurm_table *table, const char *job, const char *columns,
                     struct error *error);
/* The same from accounting, with a row for each attempt. A cluster without accounting has none. */
int query_accounted_job(struct slurm_table *table, const char *job, const char *columns,
                        struct error *error);

/* The cells of query_own_jobs(). */
enum {
    OWN_JOB_ID,
    OWN_JOB_ARRAY_ID, /* its own id, if it is no array's task */
    OWN_JOB_NAME,
    OWN_JOB_COMMENT,
};

/* This user's jobs that have not ended, in all partitions. */
int query_own_jobs(struct slurm_table *table, struct error *error);
