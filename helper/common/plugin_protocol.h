/* What the plugin and the helper agree on: names, places and the requests that root serves. */
#pragma once

#define PLUGIN_FILE "spank_stage.so"
#define LISTED_TWICE                                                                               \
    PLUGIN_FILE " is listed more than once in plugstack.conf and the files that it includes; an "  \
                "admin must leave one line"

/* With this in its environment, sbatch prints the second and the plugin's arguments on a line. */
#define TELL_SETTINGS_VARIABLE "SSTAGE_TELL_SETTINGS"
#define TOLD_SETTINGS "sstage-settings:"

/* From `sstage submit`, through sbatch, to `sstage plan`: the plan's spool. */
#define SPOOL_VARIABLE "SSTAGE_SPOOL"
/* The names of the other jobs of `sstage submit --via`. The id of the user's job follows. */
#define VIA_FETCH_PREFIX "sstage-in."
#define VIA_DELIVER_PREFIX "sstage-out."
#define VIA_TIDY_PREFIX "sstage-tidy."

#define NO_HETEROGENEOUS_JOB "a heterogeneous job cannot have stage options"

/* In a job's environment. */
#define STAGE_DIR_VARIABLE "STAGE_DIR"
/* The names that we set in a job, so that a job submitted from it can be rid of them. */
#define OWN_NAMES_VARIABLE "SSTAGE_NAMES"

/* Before a name that would change the helper's libraries, but that the user's programs need. */
#define HELD_PREFIX "SSTAGE_HELD_"

/* Set if the agent serves an instance role; the first can differ from node to node. */
#define ROLE_URL_VARIABLE "AWS_CONTAINER_CREDENTIALS_FULL_URI"
#define ROLE_TOKEN_VARIABLE "AWS_CONTAINER_AUTHORIZATION_TOKEN"

/* In the step of the other nodes' agents: the name of the job's directory. */
#define FOLLOWER_VARIABLE "SSTAGE_MEMBER"

/* Slurm carries the plan as SLURM_SPANK_<this>. Past 128 KiB, its epilog drains the node. */
#define PLAN_CARRIER "SSTAGE_PLAN"
#define PLAN_SIZE_LIMIT 120000

/* In the scratch root: the directories of jobs, whose names start with ID.ATTEMPT. */
#define SCRATCH_JOBS "jobs"
/* Also there: a cache for each uid, and the file on which space is reserved. */
#define SCRATCH_CACHE "cache"
#define RESERVATIONS_FILE "promises"
#define CACHE_ENTRIES "entries"
/* Starts the argument of `sstage survey` and `sstage evict` for the files of failed jobs. */
#define UNDECLARED_WORD "undeclared,"

/* In a job's directory, which its user owns. */
#define JOB_DATA "data"
#define JOB_SCRIPT_ENV "launch"
#define JOB_STOP_TRACE "stopped" /* exists once root has stopped the script on this node */
#define JOB_STEP_TRACE "stepped" /* exists once a step has started */

/* Descriptors that `sstage agent` starts with. */
enum {
    AGENT_SCRIPT_ENV_FD = 3,
    AGENT_ROOT_FD = 4,
    AGENT_PLAN_FD = 5,
};

/*
 * A request to root is one of these letters and a line of text. The agent sends each as a packet;
 * the commands of the epilog print them.
 */
enum {
    REQUEST_TOKEN = 'T',   /* show this audit token */
    REQUEST_LOG = 'L',     /* write this to syslog */
    REQUEST_FLUSH = 'F',   /* answer once the last token is shown */
    REQUEST_SPACE = 'R',   /* "BYTES INODES 0" for space_manager_ask(), "BYTES 0 1" for
                             space_manager_trim();   answered by "GRANTED BYTES INODES RESERVE" */
    REQUEST_SECRETS = 'S', /* hand these bytes to `sstage epilog`, and to nobody else */
};
#define REQUEST_SIZE_LIMIT 131072

/* So that the kernel, out of memory, picks the script's processes and not the agent. */
#define SCRIPT_OOM_SCORE "500"

#define EXIT_TIDY_KEPT 3 /* `sstage tidy`: outputs remain */
/* `sstage epilog` may not look at a destination. It is run again, with one of these words. */
#define EXIT_EPILOG_WRITE_ONLY 4
#define EPILOG_IN_TIME "in-time" /* the job is still completing, so no later attempt has run */
#define EPILOG_LATE "late"

/* The sbatch options: X(name, placeholder or NULL, help). */
#define STAGE_OPTIONS(X)                                                                           \
    X("stage-in", "SOURCE[,OPTION...]", "copy an input to $STAGE_DIR before the script starts")    \
    X("stage-out", "PATH[,to=DEST][,OPTION...]", "deliver an output afterwards, in this order")    \
    X("stage-done", "DEST[,OPTION...]", "write a marker last, only on success")                    \
    X("stage-skip-done", NULL, "run nothing if the marker exists")                                 \
    X("stage-chdir", NULL, "start the script in $STAGE_DIR")                                       \
    X("stage-file", "FILE", "read these options from YAML")                                        \
    X("stage-tasks", "FILE[,group=COLUMN][,offset=N]",                                             \
      "give array task N row N of a sample sheet")                                                 \
    X("stage-report", "FILE", "append a line of JSON for each file moved")
