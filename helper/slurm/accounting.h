/* Reads jobs' audit tokens back from Slurm. */
#pragma once

#include "common/audit.h"
#include "common/error.h"
#include "common/text.h"

#include <time.h>

struct figures {
    uint64_t jobs;
    uint64_t failed;
    uint64_t files[2]; /* in, out */
    uint64_t bytes[2];
    uint64_t untimed_bytes[2]; /* those of `bytes` that moved outside `seconds` */
    double seconds[2];
    double script_seconds;
    uint64_t cache_bytes;
    uint64_t via_jobs;
    double via_seconds[2]; /* of their fetching and delivering jobs */
    uint64_t tokens;
};

struct past_job {
    char *id; /* tasks that never started may share one, such as "12_[5-9]" */
    char *user;
    char *state;
    char *token; /* NULL if it has none */
    double elapsed;
    bool is_live; /* from the controller */
    char *name;
    int status;       /* its exit status; 0 after a signal */
    time_t submitted; /* 0 if unknown */
    /* It is the delivering job of `sstage submit --via`. Slurm may have forgotten the others. */
    bool is_via;
    struct past_job *fetch;
    struct past_job *compute; /* the user's */
};

struct accounting {
    struct past_job *jobs; /* in order of their ids */
    size_t count;
    bool is_queued; /* the controller still knows the job that was asked for */
};

/* `selection` holds sacct's options. `job` is set if they select one job or array. */
int accounting_load(struct accounting *accounting, const struct strings *selection, const char *job,
                    struct error *error);
/* These add what Slurm tells, if anything. `names` are parted by commas. */
void accounting_add_job(struct accounting *accounting, const char *job);
/* Returns how many the controller has. */
size_t accounting_add_queued(struct accounting *accounting, const char *user, const char *names);
/* Looks back no further than the submission of the jobs that are there already. */
void accounting_add_accounted(struct accounting *accounting, const char *user, const char *names);
/* The option with which sacct finds jobs that were submitted together with one. */
char *accounting_since(time_t submitted);
/* Of jobs that are not joined. */
void accounting_copy(struct accounting *copy, const struct accounting *accounting);
void accounting_free(struct accounting *accounting);

/* The job that runs the script and has the token: with --via the user's, and else `job` itself. */
const struct past_job *past_job_computing(const struct past_job *job);
bool past_job_has_ended(const struct past_job *job);
bool past_job_is_waiting(const struct past_job *job);
bool past_job_failed(const struct past_job *job);
/* The token's "in" or "out", or NULL. It says "running" only of an attempt that still is. */
char *past_job_outcome(const struct past_job *job, const char *direction);
/* "staging in", "running" or "staging out"; NULL unless the job is on its nodes and has a token. */
const char *past_job_phase(const struct past_job *job);
struct audit_progress past_job_progress(const struct past_job *job);
struct audit_push past_job_push(const struct past_job *job);
void figures_add(struct figures *figures, const struct past_job *job);
/* The tasks that failed, as --array takes them. */
char *accounting_failed_tasks(const struct accounting *accounting);
