/*
 * Root's own record of a job, made at its start. Root trusts nothing else about it.
 *
 *   SCRATCH/jobs/NAME/      the job's directory; the user's, and never entered by root
 *   SCRATCH/running/JOBID   a link that holds NAME, until the epilog
 *   SCRATCH/records/NAME    the record, locked while the agent runs or root works on the job
 *   SCRATCH/kept/NAME       the record afterwards, if outputs are kept; dated when they expire
 *   SCRATCH/cache/UID/      the user's cache; as above
 *   /run/slurm-stage/NAME.* what the job handed to root for its epilog
 */
#pragma once

#include "common/settings.h"

#include <sys/types.h>

#define RECORDS_ACTIVE "records"
#define RECORDS_KEPT "kept"
#define RECORDS_RUNNING "running"
#define RUNTIME_FILE_SECRETS "secrets"
#define RUNTIME_FILE_TOKEN "token" /* the last that the controller accepted */

struct record {
    const char *records_dir; /* RECORDS_ACTIVE or RECORDS_KEPT */
    char *name;              /* JOBID.ATTEMPT.RANDOM, or ARRAY_TASK.ATTEMPT.JOBID-RANDOM */
    char *id;                /* "12", or "12_3" in an array */
    uint32_t job_id;
    uint32_t attempt;
    uid_t uid;
    gid_t gid;
    gid_t *groups;
    size_t group_count;
    uint64_t started; /* 0 on a node other than the first, which leaves the audit to that */
    uint64_t keep_seconds;
    int fd;
};

#define RECORD_EMPTY ((struct record){.records_dir = RECORDS_ACTIVE, .fd = -1})

/* Writes the record, takes its shared lock, and makes the job's directory. */
int record_create(struct record *record, const struct settings *settings, struct error *error);
/*
 * The same on another node, for the name that the first node chose. That passed through the user,
 * so it is checked. An agent that is started again finds its record.
 */
int record_join(struct record *record, const struct settings *settings, const char *name,
                struct error *error);
/* Takes no lock. */
int record_open(struct record *record, const struct settings *settings, const char *records_dir,
                const char *name, struct error *error);
/* Takes the shared lock of an open record. False if the job is being cleaned up, or has been. */
bool record_lock(const struct record *record, const struct settings *settings);
void record_close(struct record *record);

/* Anyone may call these two. The name is NULL unless the job is staged and on this node. */
char *record_find_running(const struct settings *settings, uint32_t job_id);
char *record_job_directory(const struct settings *settings, const char *name);

bool record_any_running(const struct settings *settings);
/* Whether root is having the directory of some record there emptied. */
bool record_any_in_cleanup(const struct settings *settings, const char *records_dir);
char *record_path(const struct settings *settings, const char *records_dir, const char *name);
/* Removes the job's directory if it is empty, and then the record. */
bool record_remove_if_empty(const struct settings *settings, const char *records_dir,
                            const char *name);
/* Removes the job's link and its runtime files. */
void record_end_running(const struct record *record, const struct settings *settings);

/* A runtime file is a few bytes on tmpfs that only root can read. */
void record_save_runtime_file(const struct record *record, const char *kind, const char *bytes,
                              size_t length);
void record_read_runtime_file(const struct record *record, const char *kind, struct buffer *bytes);
