#include "job/agent/leader_main.h"

#include "common/clock.h"
#include "common/message.h"
#include "job/agent/control_handlers.h"
#include "job/agent/orphans.h"
#include "job/agent/script_result.h"
#include "job/recovery/close_attempt.h"
#include "job/recovery/resume.h"
#include "job/services/epilog_credentials.h"
#include "job/stage_in/no_space.h"
#include "job/stage_in/stage_in.h"
#include "job/stage_out/marker.h"
#include "job/stage_out/overwrite_check.h"
#include "job/stage_out/sequence.h"
#include "job/state/due.h"
#include "job/state/job_file.h"
#include "job/state/log.h"
#include "job/state/spool_notes.h"

#include <signal.h>
#include <sys/wait.h>

static bool control_is_closing(void *control)
{
    return ((struct control *)control)->closing;
}

static enum audit_state get_ready(struct agent *agent, struct script *script,
                                  struct script_env *script_env)
{
    struct job *job = agent->job;
    struct error error;
    bool done = false;
    job_stop_when(job, script_stop_requested, script);
    AUTO_STRINGS struct strings full_nodes = {0};
    int result = spool_notes_begin(job, &error) < 0 ? -1 : job_file_create(job, &error);
    if (result < 0 && error.kind == ERROR_NO_SPACE)
        strings_add(&full_nodes, job->identity.node);
    log_state(job, FIELD_IN_STATE, AUDIT_RUNNING);
    if (result == 0)
        result = job_check_file_systems(job, &error);
    if (result == 0 && job->plan.expanded.skip_done)
        result = marker_exists(job, &done, &error);
    if (done) {
        log_rule(job, job_marker(&job->plan), "exists, so the job is skipped");
        return AUDIT_SKIPPED;
    }
    if (result == 0)
        result = leader_start(&agent->followers, FOLLOWERS_FRESH, &error);
    if (result < 0)
        message("%s", error.text);
    else
        result = stage_in(job, &agent->space, &agent->mounts, &agent->credentials, script_env,
                          &full_nodes);
    if (script_stop_requested(script))
        return AUDIT_FAILED;
    if (full_nodes.count > 0 && no_space_requeue(job, &full_nodes))
        return AUDIT_REQUEUED;
    return result < 0 ? AUDIT_FAILED : AUDIT_OK;
}

static void note_stop_signal(void *job, enum signal_step step)
{
    if (step == SIGNAL_RECEIVED)
        write_watch_note_signal(job);
    else
        write_watch_note_time(job, FIELD_PASSED_ON);
}

/* A shell reports a program that a signal ended by 128 and the signal's number. */
static bool has_crashed(const struct script *script)
{
    int status = script->status;
    int number = WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status) - 128;
    return number > 0 && number < NSIG / 2 && number != script->stop_signal;
}

/* Fails if a read from a mount did. */
static int run_script(struct agent *agent, struct script *script,
                      const struct script_env *script_env, uint64_t oom_kills)
{
    struct job *job = agent->job;
    struct error error;
    log_place(&job->identity);
    marker_note_absence(job);
    epilog_credentials_deposit(job);
    engine_rest(&job->engine);
    write_watch_start(job, false);
    job_file_note_start(&job->identity, &job->journal);
    job_stop_when(job, control_is_closing, &agent->control);
    pusher_start(&agent->pusher);
    send_ahead_mention_logs(job);
    send_ahead_start(&agent->ahead);
    if (control_start(&agent->control, job->identity.directory, control_handlers_handle, agent,
                      &error) < 0)
        message("%s; sstage push and sstage out will not work", error.text);
    space_broker_watch(&agent->space);
    script_release(script, script_env);
    script->on_stop_signal = note_stop_signal;
    script->context = job;
    script_wait(script);
    if (has_crashed(script) || script_result_count_oom_kills() > oom_kills)
        journal_set(&job->journal, FIELD_KILLED, clock_nanoseconds());
    else if (WIFSIGNALED(script->status) && !script->catches_stop_signal)
        write_watch_note_time(job, FIELD_SCRIPT_DIED);
    control_close(&agent->control);
    pusher_stop(&agent->pusher);
    send_ahead_stop(&agent->ahead);
    /* Workers that those started have their low priority. */
    engine_rest(&job->engine);
    job_stop_when(job, NULL, NULL);
    orphans_end(job, agent->mounts.daemon.pid);
    write_watch_stop(job);
    journal_set(&job->journal, FIELD_SCRIPT_ENDED, clock_nanoseconds());
    space_broker_stop_watching(&agent->space);
    int result = mounts_end(&agent->mounts);
    control_stop(&agent->control);
    return result;
}

/* SIGTERM only starts Slurm's countdown, which is best spent delivering. Ctrl-C means now. */
static bool interrupted_by_hand(void *context)
{
    struct script *script = context;
    script->stop_signal = 0;
    return script_stop_requested(script) && script->stop_signal == SIGINT;
}

static void stage_out(struct agent *agent, struct script *script, bool superseded)
{
    struct job *job = agent->job;
    struct error error;
    bool any =
        due_first_pending(&job->plan, &job->journal) < job->plan.count ||
        journal_field(&job->journal, FIELD_OUT_FILES) > 0 ||
        (journal_field(&job->journal, FIELD_VERDICT) == VERDICT_SUCCESS && job_marker(&job->plan));
    if (script_stop_requested(script) && !job->identity.has_plugin)
        job->engine.outage_policy = OUTAGE_WAIT_IS_OVER;
    if (!job->identity.has_plugin)
        job_stop_when(job, interrupted_by_hand, script);
    log_state(job, FIELD_OUT_STATE, AUDIT_RUNNING);
    pusher_finish(&agent->pusher, !superseded);
    any |= journal_field(&job->journal, FIELD_OUT_FILES) > 0;
    int result = superseded ? overwrite_check(job, false, &error) : 0;
    if (result < 0)
        message("%s", error.text);
    else
        result = sequence_finish(job);
    close_attempt(job, result < 0 ? AUDIT_FAILED : any ? AUDIT_OK : AUDIT_SKIPPED);
    if (agent->scratch_may_vanish && journal_field(&job->journal, FIELD_KEEP) != KEEP_NOTHING) {
        job_stop_when(job, interrupted_by_hand, script);
        rescue_move_to_work_dir(job);
    }
}

/*
 * A node that hears nothing takes the job for failed, and its epilog acts on that. So no node may
 * act on success until all have heard that it is coming.
 */
static void record_verdict(struct job *job, enum verdict verdict)
{
    struct error error;
    if (job->fanout && verdict == VERDICT_SUCCESS) {
        journal_set(&job->journal, FIELD_VERDICT, VERDICT_PENDING);
        if (leader_request(job, REQUEST_LEARN, &error) < 0) {
            message("%s; this counts as a failure", error.text);
            verdict = VERDICT_FAILURE;
        }
    }
    journal_set(&job->journal, FIELD_VERDICT, verdict);
}

static bool all_was_delivered(const struct job_plan *plan, const struct journal *journal)
{
    bool needs_success = false;
    for (size_t i = 0; i < plan->expanded.count; i++)
        needs_success |= plan->expanded.rules[i].kind != RULE_IN &&
                         rule_when(&plan->expanded.rules[i]) == WHEN_SUCCESS;
    return journal_field(journal, FIELD_COMPLETE) &&
           !journal_field(journal, FIELD_OUTPUT_EXCUSED) &&
           (journal_field(journal, FIELD_VERDICT) == VERDICT_SUCCESS || !needs_success);
}

static int run_attempt(struct agent *agent, struct script *script)
{
    struct job *job = agent->job;
    struct script_env script_env = {0};
    credential_broker_connect(job, NULL, NULL);
    enum audit_state readiness = get_ready(agent, script, &script_env);
    log_state(job, FIELD_IN_STATE, readiness);
    if (readiness != AUDIT_OK) {
        script_env_free(&script_env);
        script_wait(script);
        mounts_detach(&agent->mounts);
        close_attempt(job, AUDIT_SKIPPED);
        if (readiness == AUDIT_SKIPPED)
            return 0;
        message("the script was not started");
        return script->stop_signal ? W_EXITCODE(0, script->stop_signal)
                                   : W_EXITCODE(EXIT_STAGE_IN, 0);
    }

    uint64_t oom_kills = script_result_count_oom_kills();
    bool has_read_all = run_script(agent, script, &script_env, oom_kills) == 0;
    script_env_free(&script_env);
    bool superseded;
    enum verdict verdict = script_result_decide(&job->identity, script, oom_kills, &superseded);
    if (!has_read_all)
        journal_set(&job->journal, FIELD_IN_STATE, AUDIT_FAILED);
    if (!has_read_all && verdict == VERDICT_SUCCESS)
        message("the script exited 0, but a mount failed it: this counts as a failure");
    record_verdict(job, has_read_all ? verdict : VERDICT_FAILURE);
    stage_out(agent, script, superseded);
    if (!has_read_all && script->status == 0)
        return W_EXITCODE(EXIT_STAGE_IN, 0);
    return script->status != 0 || all_was_delivered(&job->plan, &job->journal)
               ? script->status
               : W_EXITCODE(EXIT_STAGE_OUT, 0);
}

int leader_run(struct agent *agent, struct script *script)
{
    int status = run_attempt(agent, script);
    spool_notes_result(
        agent->job, (unsigned)(WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status)));
    return status;
}
