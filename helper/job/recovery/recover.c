#include "job/recovery/recover.h"

#include "common/clock.h"
#include "common/message.h"
#include "common/path.h"
#include "job/changes/tracker.h"
#include "job/nodes/leader.h"
#include "job/recovery/close_attempt.h"
#include "job/recovery/moved.h"
#include "job/recovery/rescue_dir.h"
#include "job/recovery/resume.h"
#include "job/retention/kept_size.h"
#include "job/retention/undeclared.h"
#include "job/services/credential_broker.h"
#include "job/stage_out/delivered_check.h"
#include "job/stage_out/overwrite_check.h"
#include "job/stage_out/sequence.h"
#include "job/state/job_file.h"
#include "plan/rule_text.h"
#include "rpc/control_socket.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

/* The epilog may still be tidying up. */
#define LOCK_TIMEOUT 60.0
#define LOCK_POLL_INTERVAL 0.1

/* Meaningful while the journal is locked: a killed agent leaves its socket behind. */
static bool script_is_running(const char *directory)
{
    AUTO_FREE char *socket = path_join(directory, JOB_SOCKET);
    return access(socket, F_OK) == 0;
}

static int open_when_unlocked(struct job *job, const char *directory, struct error *error)
{
    for (double until = clock_monotonic() + LOCK_TIMEOUT;; clock_sleep(LOCK_POLL_INTERVAL)) {
        job_init(job);
        if (job_file_open(job, directory, error) == 0)
            return 0;
        job_free(job);
        if (error->kind != ERROR_TRANSIENT || script_is_running(directory) ||
            clock_monotonic() > until)
            return -1;
    }
}

static int copy_kept(struct job *job, const char *to, bool one_of_several, struct error *error)
{
    struct rule destination;
    AUTO_FREE char *text = text_format(".,to=%s", to);
    if (rule_parse(RULE_OUT, text, &destination, error) < 0)
        return -1;
    char **target = &destination.values[OPTION_TO].items[0];
    if (one_of_several)
        text_replace(target,
                     text_format("%s/%s.%u", *target, job->identity.id, job->identity.attempt));
    if (job->identity.nodes.count > 1)
        text_replace(target, text_format("%s/%s", *target, job->identity.node));
    AUTO_FREE char *here = getcwd(NULL, 0);
    struct places places = {job->identity.stage_dir, here ? here : "/"};
    struct route route;
    struct transfer transfer = {.route = &route};
    retention_prune(job);
    int result = route_init(&route, &destination, &places, error);
    if (result == 0)
        result = job_run_transfers(job, "recover", &transfer, 1, error);
    if (result == 0) {
        AUTO_FREE char *summary = progress_summary(&transfer);
        AUTO_FREE char *url = location_url(&route.target, route.target.path);
        message("copied to %s: %s", url, summary);
        if (journal_field(&job->journal, FIELD_UNSYNCED))
            message("the node went down before these were safely on its disk; check them");
    }
    route_free(&route);
    rule_free(&destination);
    return result;
}

static int finish_with(struct followers *followers, enum deletion deletion, struct error *error)
{
    struct job *job = followers->job;
    struct journal *journal = &job->journal;
    if (deletion)
        journal_set(journal, FIELD_DELETION, deletion);
    journal_set(journal, FIELD_REMOVALS_UNDECIDED, false);
    bool moved = moved_is_off_node(&job->identity);
    job->role = ROLE_RECOVERY;
    if (leader_start(followers, moved ? FOLLOWERS_MOVED : FOLLOWERS_EXISTING, error) < 0 ||
        leader_request(job, REQUEST_LEARN, error) < 0)
        return error_append(error, "; --to=DEST copies what the other nodes keep");
    if (delivered_check_everywhere(job, error) < 0 || overwrite_check(job, false, error) < 0)
        return error_append(error,
                            "; nothing was sent, and --to=DEST copies the outputs elsewhere");
    /* Another attempt may have written a marker since this one removed it. */
    journal_set(journal, FIELD_MARKER_CLEARED, false);
    int result = sequence_finish(job);
    close_attempt(job, result < 0 ? AUDIT_FAILED : AUDIT_RESCUED);
    if (journal_field(journal, FIELD_KEEP) != KEEP_NOTHING)
        undeclared_settle(job);
    if (result < 0)
        return error_set(error, "the stage-out is still unfinished");
    if (journal_field(journal, FIELD_KEEP) != KEEP_NOTHING)
        return 0;
    /* Only root can correct the audit token. Its next sweep does, from the records left here. */
    bool awaits_root = job->identity.has_plugin && !moved;
    return job_file_remove_directory(
        awaits_root ? job->identity.stage_dir : job->identity.directory, error);
}

/* Stands in for the job's leader. Of an agent's services, the followers need only credentials. */
static int finish(struct job *job, enum deletion deletion, struct error *error)
{
    struct credential_broker credentials;
    credential_broker_init(&credentials, job);
    struct control control;
    control_init(&control);
    control.answer_at_once = credential_broker_answer;
    control.quick_context = &credentials;
    struct followers followers = {job, &control};
    struct tracker tracker;
    tracker_attach(&tracker, job);
    int result = finish_with(&followers, deletion, error);
    tracker_detach(job);
    leader_stop(&followers);
    return result;
}

static bool keeps_outputs(struct job *job)
{
    rescue_close(job);
    return retention_has_declared(&job->journal) ||
           journal_field(&job->journal, FIELD_UNDECLARED_KEPT);
}

/* Its journal is for the agent that the leader starts here, so only its note is read. */
static bool follows_another(const char *directory)
{
    struct job_identity identity;
    struct error ignored;
    bool follows = job_file_read_identity(&identity, directory, &ignored) == 0 &&
                   !job_is_leader_node(&identity);
    if (follows)
        undeclared_tell(&identity, false);
    job_identity_free(&identity);
    return follows;
}

static int discard(struct job *job, struct error *error)
{
    const struct job_identity *identity = &job->identity;
    struct disk_usage size = kept_size_measure(identity->stage_dir);
    /* As after a recovery, root's next sweep corrects the audit token from the records. */
    bool awaits_root = identity->has_plugin && !moved_is_off_node(identity);
    journal_set(&job->journal, FIELD_KEEP, KEEP_NOTHING);
    journal_set(&job->journal, FIELD_UNDECLARED_KEPT, false);
    undeclared_settle(job);
    if (job_file_remove_directory(awaits_root ? identity->stage_dir : identity->directory, error) <
        0)
        return -1;
    message("discarded %s: %s", identity->directory, units_size(size.bytes).text);
    return 0;
}

/* A stage-out is finished in one place. The command that started us goes on there. */
static enum recovery join_moved(struct job *job, struct error *error)
{
    if (!rescue_dir_move(job) && !journal_field(&job->journal, FIELD_MOVED)) {
        error_set(error, "other nodes' outputs have moved, and these cannot join them; --to=DEST "
                         "copies all");
        return RECOVERY_FAILED;
    }
    undeclared_settle(job);
    kept_size_note(job);
    return RECOVERY_NOTHING_KEPT;
}

static const char *why_nothing_is_sent(struct job *job)
{
    if (!retention_has_declared(&job->journal))
        return "no declared output is kept here";
    bool has_succeeded = journal_field(&job->journal, FIELD_VERDICT) == VERDICT_SUCCESS;
    bool any_due = has_succeeded;
    for (size_t i = 0; i < job->plan.count; i++)
        any_due |= job->plan.expanded.rules[i].kind == RULE_OUT &&
                   journal_get(&job->journal, TABLE_RULES, i);
    if (!any_due)
        return "nothing was due, as the job failed";
    return has_succeeded ? "all that was due has been delivered"
                         : "the rest of the outputs were not due, as the job failed";
}

static enum recovery recover_one(const char *directory, const struct recovery_options *options,
                                 bool several)
{
    const char *to = options->to;
    bool finishes = !to && !options->discards;
    bool joins = finishes && moved_from_other_node(directory);
    if (finishes && !joins && follows_another(directory))
        return RECOVERY_FOLLOWS;
    struct job job;
    struct error error;
    enum recovery outcome = RECOVERY_FAILED;
    if (open_when_unlocked(&job, directory, &error) == 0) {
        retention_drop_blocks(&job);
        if (!keeps_outputs(&job)) {
            outcome = RECOVERY_NOTHING_KEPT;
        } else if (options->discards) {
            outcome = discard(&job, &error) < 0 ? RECOVERY_FAILED : RECOVERY_DONE;
        } else if (!to && (journal_field(&job.journal, FIELD_COMPLETE) ||
                           !retention_has_declared(&job.journal))) {
            outcome = RECOVERY_NOTHING_DUE;
            undeclared_settle(&job);
            error_set(&error, "%s; --to=DEST copies whatever is kept", why_nothing_is_sent(&job));
        } else if (joins) {
            outcome = join_moved(&job, &error);
        } else if ((to ? copy_kept(&job, to, several, &error)
                       : finish(&job, options->deletion, &error)) == 0) {
            outcome = RECOVERY_DONE;
        }
        undeclared_tell(&job.identity, to != NULL);
        job_free(&job);
    } else if (error.kind == ERROR_ABSENT) {
        outcome = RECOVERY_NOTHING_KEPT;
    } else if (error.kind == ERROR_TRANSIENT && script_is_running(directory)) {
        outcome = options->discards ? RECOVERY_FAILED : RECOVERY_NOTHING_DUE;
        error_set(&error, "the job is still running");
    }
    if (outcome == RECOVERY_FAILED || outcome == RECOVERY_NOTHING_DUE)
        message("%s: %s", path_name(directory), error.text);
    return outcome;
}

/* The directories of one attempt's nodes differ only after its random digits. */
static bool are_one_attempt(const struct strings *directories)
{
    for (size_t i = 1; i < directories->count; i++) {
        const char *first = path_name(directories->items[0]);
        size_t id = strcspn(first, ".") + 1;
        if (strncmp(first, path_name(directories->items[i]), id + strcspn(first + id, ".") + 1) !=
            0)
            return false;
    }
    return true;
}

enum recovery recovery_run(const struct strings *directories,
                           const struct recovery_options *options, bool several)
{
    enum recovery outcome = RECOVERY_NOTHING_KEPT;
    for (size_t i = 0; i < directories->count; i++) {
        enum recovery one =
            recover_one(directories->items[i], options, several || !are_one_attempt(directories));
        outcome = MAX(outcome, one);
    }
    for (size_t i = 0; i < directories->count; i++) {
        AUTO_FREE char *parent = path_parent(directories->items[i]);
        if (text_starts(path_name(parent), SELECTION_KEPT_PREFIX))
            rmdir(parent);
    }
    return outcome;
}
