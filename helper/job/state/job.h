/* One attempt of a staged job on one node, and the engine that moves its files. */
#pragma once

#include "common/audit.h"
#include "config/json.h"
#include "engine/engine.h"
#include "engine/stall.h"
#include "engine/transfer/progress.h"
#include "job/journal/journal.h"
#include "job/state/job_plan.h"
#include "job/state/stage_report.h"

/* What this process is to the job. */
enum job_role {
    ROLE_RECOVERY, /* it has opened the job from its directory, after the agent ended */
    ROLE_ALONE,    /* the same, for one node of several, with the others out of reach */
    ROLE_LEADER,   /* it began the attempt */
    ROLE_FOLLOWER, /* the leader directs it, and reports for it */
};

/* Whom this process can ask for help. */
struct job_host {
    /* NULL if no root listens. */
    void (*ask_root)(char request, const char *text);
    /* NULL unless this is a follower. */
    struct json_object *(*ask_leader)(void *context, struct json_object *request,
                                      struct error *error);
    void *leader_context;
};

/* How the outputs have changed. Empty unless a tracker is attached; see changes/tracker.h. */
struct job_tracking {
    struct baselines *baselines;
    struct changes *changes;
    struct write_watch *write_watch;
    struct snapshots *snapshots;
    pthread_mutex_t ahead_lock; /* a push and sending ahead would write the same parts */
    atomic_bool ahead_must_yield;
    struct u64_map copied;   /* see changes/own_copies.h */
    bool times_are_reliable; /* in scratch; see digest_times_are_reliable() */
};

/* What the audit token shows besides the journal's fields. See log.h. */
struct job_token {
    pthread_mutex_t lock;
    struct audit audit;         /* its stores, progress and push */
    struct audit_phase mounted; /* read so far; the journal learns of it when the script ends */
    char *sent;                 /* the last that root was given */
};

struct job {
    struct job_identity identity;
    struct job_plan plan;
    struct journal journal;
    enum job_role role;
    struct job_host host;
    struct job_tracking tracking;
    struct fanout *fanout; /* to the followers, if we lead any; see nodes/leader.h */

    bool began_without_marker;      /* see marker_note_absence() */
    struct error *hang_at_start;    /* see job_check_file_systems() */
    struct u64_map unchecked_rules; /* see job_exclude_if_hung() */

    struct engine engine;
    struct progress progress;
    struct progress first_progress; /* which each run copies */
    struct stage_report report;
    bool report_hangs;
    struct job_token token;
    /* Asked often during a transfer; true interrupts it. */
    bool (*should_stop)(void *context);
    void *stop_context;
};

/* The caller then fills in the settings. */
void job_init(struct job *job);

void job_stop_when(struct job *job, bool (*should_stop)(void *context), void *context);
/* stall_ask_ahead() for every rule. */
void job_probe_file_systems(struct job *job);
/* Before stage-in. Fails if the file system of any rule hangs, and then so does each transfer. */
int job_check_file_systems(struct job *job, struct error *error);
/* Why the rule's file system must not be touched, for the caller to free; NULL if it answers. */
struct error *job_find_hang(struct job *job, size_t rule);
/* Whether it hangs. If so, job_find_hang() says so from now on, even once it has come back. */
bool job_exclude_if_hung(struct job *job, size_t rule);
/* Gives up --stage-report if its file system hangs. No run may be under way. */
void job_check_report(struct job *job);
/*
 * Once the script has ended: lets an agent's requests outlast a store's outage, unless `retries` is
 * set. If the job's time runs out meanwhile, the attempt is still open, so the epilog goes on.
 */
void job_wait_for_stores(struct job *job);
/* engine_run(), with progress lines that start with `label`, unless that is NULL. */
int job_run_transfers(struct job *job, const char *label, struct transfer *transfers, size_t count,
                      struct error *error);
void job_free(struct job *job);
