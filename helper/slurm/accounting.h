/* Reads jobs' audit tokens back from Slurm. */
#pragma once

#include "common/audit.h"
#include "common/error.h"
#include "common/text.h"

struct figures {
    uint64_t jobs;
    uint64_t failed;
    uint64_t files[2]; /* in, out */
    uint64_t bytes[2];
    uint64_t untimed_bytes[2]; /* those of `bytes` that moved outside `seconds` */
    double seconds[2];
    double script_seconds;
    uint64_t cache_bytes;
};

struct past_job {
    char *id; /* tasks that never started may share one, such as "12_[5-9]" */
    char *user;
    char *state;
    char *token; /* NULL if it has none */
    double elapsed;
    bool is_live; /* from the controller */
};

struct accounting {
    struct past_job *jobs; /* in order of their ids */
    size_t count;
};

/* `selection` holds sacct's options. `job` is set if they select one job or array. */
int accounting_load(struct accounting *accounting, const struct strings *selection, const char *job,
                    struct error *error);
void accounting_free(struct accounting *accounting);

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
