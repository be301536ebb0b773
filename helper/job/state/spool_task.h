/*
 * One task's directory in the spool of `sstage submit --via`: what its three jobs leave there for
 * one another.
 */
#pragma once

#include "config/json.h"

#define SPOOL_FORMAT 1

/* In the task's directory, besides those of stores/spool/spool_index.h. */
#define TASK_RULES "rules" /* each rule that waits here, as expanded */
/* After a rule's name: its delete=all is due. */
#define TASK_DELETES_ALL ".delete-all"

/* Written by the job that fetches. */
struct spool_fetch {
    enum {
        FETCH_UNFINISHED,
        FETCH_DONE,
        FETCH_SKIPPED, /* the marker exists */
    } state;
    char *attempt_id; /* marks what is delivered */
};

/* Written by the user's job, as each attempt begins and ends. */
struct spool_result {
    bool has_begun;
    bool has_closed;
    unsigned attempt;
    bool succeeded;       /* and all that was due has left the node */
    bool keeps_due;       /* some of that is kept on the node instead */
    unsigned exit_status; /* of the job, as a shell gives it; 0 if unknown */
};

/* A job that never closed could not say what it keeps. */
bool spool_task_may_keep_due(const struct spool_result *result);

/* What cannot be read counts as not written. */
struct spool_fetch spool_task_read_fetch(const char *task);
struct spool_result spool_task_read_result(const char *task);
/* The path of the script's log, which is saved with the result; or NULL. */
char *spool_task_read_log(const char *task);
int spool_task_save_fetch(const char *task, const struct spool_fetch *fetch, struct error *error);
/* Leaves the result of a later attempt as it is. */
int spool_task_save_result(const char *task, const struct spool_result *result, const char *log,
                           struct error *error);

/* Synced, and with the format's number. */
int spool_task_save_json(const char *path, struct json_object *json, struct error *error);
struct json_object *spool_task_load_json(const char *path, struct error *error);
