#include "job/recovery/close_attempt.h"

#include "common/clock.h"
#include "common/message.h"
#include "job/nodes/leader.h"
#include "job/stage_out/resume_notes.h"
#include "job/state/job_file.h"
#include "job/state/log.h"
#include "job/state/spool_notes.h"

#include <unistd.h>

void close_attempt_announce(const struct job_identity *identity, const struct journal *journal,
                            const char *directory)
{
    AUTO_FREE char *until =
        journal_field(journal, FIELD_EXPIRES)
            ? text_format(" until %s",
                          units_date((double)journal_field(journal, FIELD_EXPIRES) / 1e9).text)
            : text_copy("");
    const char *handle = identity->has_plugin ? identity->id : directory;
    bool is_local = text_equal(directory, identity->directory);
    AUTO_FREE char *nodes = job_list_nodes(identity, ",");
    if (!job_is_leader_node(identity))
        return;
    message("kept%s%s in %s/data%s", is_local ? " on " : "", is_local ? nodes : "", directory,
            until);
    if (journal_field(journal, FIELD_REMOVALS_UNDECIDED)) {
        message("to finish, and remove those files there too, run: sstage recover %s --delete",
                handle);
        if (journal_field(journal, FIELD_REMOVALS_UNDECIDED) == REMOVALS_MAY_STAY)
            message("to finish, and leave them, run: sstage recover %s --delete=no", handle);
    } else if (journal_field(journal, FIELD_KEEP) != KEEP_UNDECLARED &&
               !journal_field(journal, FIELD_COMPLETE) &&
               !journal_field(journal, FIELD_OUTPUT_MISSING) &&
               !journal_field(journal, FIELD_UNDELIVERABLE) &&
               !journal_field(journal, FIELD_RECORDS_LOST) &&
               !journal_field(journal, FIELD_UNSYNCED)) {
        message("to finish the stage-out, run: sstage recover %s", handle);
    }
    message("to copy what is kept, run: sstage recover %s --to=DEST", handle);
}

void close_attempt_sync(struct journal *journal)
{
    if (journal_field(journal, FIELD_SYNCED) || journal_field(journal, FIELD_UNSYNCED) ||
        syncfs(journal->fd) < 0)
        return;
    journal_set(journal, FIELD_SYNCED, true);
    fdatasync(journal->fd);
}

void close_attempt_on_follower(const struct job_identity *identity, struct journal *journal,
                               bool any_node_keeps)
{
    if (any_node_keeps && journal_field(journal, FIELD_KEEP) == KEEP_NOTHING)
        journal_set(journal, FIELD_KEEP, KEEP_DECLARED);
    journal_set(journal, FIELD_CLOSED, clock_nanoseconds());
    job_file_remove_script_env(identity);
}

/* If one node keeps something, all keep their records. A node that is lost may keep anything. */
static enum retention decide_retention_everywhere(struct job *job)
{
    struct error error;
    AUTO_JSON struct json_object *retention =
        leader_new_request(&job->plan, &job->journal, REQUEST_DECIDE_RETENTION);
    leader_request_all(job, retention);
    enum retention keep = retention_decide(job);
    const struct journal *journal = &job->journal;
    bool unsure = leader_wait(job, &error) < 0 && journal_field(journal, FIELD_SCRIPT_STARTED) &&
                  !(journal_field(journal, FIELD_VERDICT) == VERDICT_SUCCESS &&
                    journal_field(journal, FIELD_COMPLETE));
    bool keeps = keep != KEEP_NOTHING || unsure;
    for (size_t i = 0; i < job->fanout->count; i++)
        keeps |= json_flag(job->fanout->followers[i].reply.head, "keeps");
    AUTO_JSON struct json_object *close =
        leader_new_request(&job->plan, &job->journal, REQUEST_CLOSE);
    json_set_flag(close, "keeps", keeps);
    leader_request_all(job, close);
    leader_wait(job, &error);
    return keeps && keep == KEEP_NOTHING ? KEEP_DECLARED : keep;
}

void close_attempt(struct job *job, enum audit_state state)
{
    struct journal *journal = &job->journal;
    uint64_t now = clock_nanoseconds();
    /* What was closed before and has no expiry is in the working directory. */
    if (job->identity.has_plugin && !journal_field(journal, FIELD_EXPIRES) &&
        !journal_field(journal, FIELD_CLOSED))
        journal_set(journal, FIELD_EXPIRES,
                    now + (uint64_t)(job->plan.settings.keep_seconds * 1e9));
    job_stop_when(job, NULL, NULL);
    enum retention keep = job->fanout ? decide_retention_everywhere(job) : retention_decide(job);
    journal_set(journal, FIELD_KEEP, keep);
    if (keep != KEEP_NOTHING && state != AUDIT_FAILED)
        state = AUDIT_KEPT;
    journal_set(journal, FIELD_OUT_STATE, state);
    journal_set(journal, FIELD_CLOSED, now);
    job_file_remove_script_env(&job->identity);
    if (keep != KEEP_NOTHING)
        close_attempt_announce(&job->identity, &job->journal, job->identity.directory);
    log_token(job);
    spool_notes_result(job, 0);
    resume_notes_discard_all(job);
}
