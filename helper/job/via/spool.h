/*
 * The spool of one `sstage submit --via`: a private directory on a shared file system.
 *
 *   submission.json   the plan, and the jobs' ids
 *   inputs/           what was fetched; tasks with the same input share it
 *   tasks/TASK/       see job/state/spool_task.h. A job that is no array has the task 0.
 *   done/TASK         its delivery has run
 */
#pragma once

#include "job/state/job.h"

#define SPOOL_INPUTS "inputs"
#define SPOOL_TASKS "tasks"
#define SPOOL_DONE "done"

enum via_job {
    VIA_FETCH,
    VIA_USER,
    VIA_DELIVER,
    VIA_TIDY,
    VIA_JOB_COUNT,
};

struct spool {
    char *directory;
    struct plan plan;        /* as declared */
    struct strings settings; /* the user's own, as KEY=VALUE */
    char *ids[VIA_JOB_COUNT];
    char *cluster;
    char *partition;
    char *account;
    char *job_name;
    char *work_dir;
    char *array;      /* as given to --array, less its limit; NULL for a single job */
    char *dependency; /* the part of the user's that each task must meet by itself, or NULL */
    unsigned ahead;   /* how many tasks' data may wait for a node, or for delivery */
};

/* The directory below `base` that holds all of this user's spools. */
char *spool_root(const char *base);
/* Makes a new directory there, and sets `directory`. */
int spool_create(struct spool *spool, const char *base, struct error *error);
int spool_save(const struct spool *spool, struct error *error);
/* Free the spool even if this fails. */
int spool_load(struct spool *spool, const char *directory, struct error *error);
void spool_free(struct spool *spool);

char *spool_task_path(const struct spool *spool, uint64_t task);
/* Those that have a directory, in order. Returns how many. */
size_t spool_list_tasks(const struct spool *spool, uint64_t **tasks);
void spool_note_done(const struct spool *spool, uint64_t task);
bool spool_is_done(const struct spool *spool, uint64_t task);
/* As Slurm's commands take it, such as "12" or "12_3". */
char *spool_job_id(const struct spool *spool, enum via_job job, uint64_t task);
/* Gives a new job the settings, and the variables and id of the user's task. */
int spool_init_job(const struct spool *spool, uint64_t task, struct job *job, struct error *error);
