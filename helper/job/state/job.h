/* One attempt of a staged job on one node: its expanded plan, its directory and its engine. */
#pragma once

#include "engine/engine.h"
#include "engine/transfer/progress.h"
#include "job/changes/baseline.h"
#include "job/changes/changes.h"
#include "job/changes/write_watch.h"
#include "job/journal/journal.h"
#include "job/services/aws_credential_server.h"
#include "job/services/space_broker.h"
#include "job/state/stage_report.h"
#include "plan/plan.h"
#include "rpc/control_socket.h"

#define JOB_RECORD "job.json"
#define JOB_JOURNAL "journal"
#define JOB_SOCKET "socket"

struct job {
    struct settings settings;
    struct plan declared;         /* with its patterns; only where the job began */
    struct pattern_values values; /* for those patterns */
    bool is_fresh;
    struct strings variables;      /* for the script, from a sample sheet */
    struct strings path_variables; /* the same, relative to $STAGE_DIR */
    struct plan plan;
    struct route *routes; /* one for each rule */
    size_t route_count;

    char *id; /* as Slurm's commands take it, such as "12" or "12_3"; NULL outside Slurm */
    unsigned attempt;
    char *node;
    struct strings nodes;    /* all of them, the leader first; empty if there is only one */
    bool leads_from_outside; /* the leader is a login node, which takes no share of the work */
    bool has_plugin;
    bool scratch_may_vanish; /* at the end of the Slurm job, as a $TMPDIR often does */
    /* Starts with the time of the attempt, so that later attempts sort after it. */
    char writer[ATTEMPT_ID_SIZE];
    mode_t umask;
    char *directory;
    char *stage_dir;
    char *work_dir;
    struct strings logs;           /* the files behind standard error and output, in that order */
    struct strings shared_targets; /* that every task of the job's array would write */

    struct buffer shared_rules; /* a '1' for each rule whose target other tasks write to */
    unsigned format;            /* of the job's record, when it was first written */
    bool times_are_reliable;    /* in scratch; see digest_times_are_reliable() */
    struct journal journal;
    struct baselines baselines;
    struct changes changes;
    struct u64_map copied; /* see copied.h */
    struct write_watch write_watch;
    struct engine engine;
    struct progress progress;
    struct control control;
    const char *own_aws; /* the identity that `sstage credentials` gives; the keyring's text */
    struct aws_credential_server roles;
    struct space space;
    struct stage_report file_report;
    struct fanout *fanout; /* the other nodes' agents, if we direct them */
    struct strings other_nodes;
    struct strings leader_environment;
    char *leader_log;
    bool is_quiet; /* another node reports for us */
    bool is_alone; /* the other nodes are out of reach */
    /* Asked often during a transfer; true interrupts it. */
    bool (*should_stop)(void *context);
    void *stop_context;
    /* Passes a request on to the first node's agent; NULL on that node. */
    struct json_object *(*ask_leader)(void *context, struct json_object *request,
                                      struct error *error);
    void *leader_context;
    /* Passes a request on to root; NULL if no root listens. */
    void (*ask_root)(char request, const char *text);
};

/* The caller then fills in the settings. */
void job_init(struct job *job);
/* Expands the declared plan for this process's environment. `directory` need not exist yet. */
int job_prepare(struct job *job, const char *directory, struct error *error);
/* Asks Slurm's variables for the nodes of the allocation. */
int job_find_nodes(struct job *job, struct error *error);
/* The plan as another node should follow it. */
int job_expand_for(const struct job *job, const char *node, struct plan *expanded,
                   struct error *error);
bool job_source_depends_on_node(const struct job *job, size_t rule);
bool job_is_leader(const struct job *job);
char *job_list_nodes(const struct job *job, const char *separator);
/* Takes over a stage-out rule, given unexpanded, and appends it. */
int job_add_rule(struct job *job, struct rule *rule, struct error *error);
/* Once the plan is expanded. */
int job_find_routes(struct job *job, struct error *error);

struct places job_places(const struct job *job);
/* NULL if the job has no marker. */
const struct route *job_marker(const struct job *job);
bool job_shares_target(const struct job *job, size_t rule);
char *job_path(const struct job *job, const char *name);
void job_stop_when(struct job *job, bool (*should_stop)(void *context), void *context);
/* engine_run(), with progress lines that start with `label`, unless that is NULL. */
int job_run_transfers(struct job *job, const char *label, struct transfer *transfers, size_t count,
                      struct error *error);
void job_free(struct job *job);
