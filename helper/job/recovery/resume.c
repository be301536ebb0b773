#include "job/recovery/resume.h"

#include "common/clock.h"
#include "common/message.h"
#include "common/plugin_protocol.h"
#include "job/changes/tracker.h"
#include "job/nodes/leader.h"
#include "job/recovery/close_attempt.h"
#include "job/recovery/rescue_dir.h"
#include "job/stage_out/overwrite_check.h"
#include "job/stage_out/sequence.h"
#include "job/state/due.h"
#include "job/state/job_file.h"

#include <glob.h>
#include <stdlib.h>
#include <unistd.h>

#define LONGEST_MOVE 86400.0

static bool is_past(void *deadline)
{
    return clock_monotonic() > *(double *)deadline;
}

static bool deliver(struct job *job, double deadline, enum timing timing)
{
    struct journal *journal = &job->journal;
    if (journal_field(journal, FIELD_CLOSED) || !journal_field(journal, FIELD_SCRIPT_STARTED))
        return true;
    held_files_restore(&job->identity);
    if (journal_field(journal, FIELD_VERDICT) == VERDICT_NONE)
        journal_set(journal, FIELD_VERDICT, VERDICT_FAILURE);
    bool any = journal_field(journal, FIELD_VERDICT) == VERDICT_SUCCESS ||
               due_first_pending(&job->plan, &job->journal) < job->plan.count;
    if (job->identity.nodes.count > 1)
        job->role = ROLE_ALONE;
    if (journal_field(journal, FIELD_VERDICT) == VERDICT_PENDING) {
        close_attempt(job, AUDIT_FAILED);
        return true;
    }
    if (any && job_is_leader_node(&job->identity) && timing == TIMING_UNKNOWN)
        message(
            "the job was killed before its outputs were delivered; the epilog goes on with them");

    job_stop_when(job, is_past, &deadline);
    struct error error;
    int result = journal_field(journal, FIELD_COMPLETE)
                     ? 0
                     : overwrite_check(job, timing == TIMING_IN_TIME, &error);
    if (result < 0 && error.kind == ERROR_DENIED && timing == TIMING_UNKNOWN) {
        job_stop_when(job, NULL, NULL);
        return false;
    }
    if (result < 0)
        message("%s", error.text);
    else if (!journal_field(journal, FIELD_COMPLETE))
        result = job->role == ROLE_ALONE ? sequence_go_on_alone(job) : sequence_finish(job);
    if (result < 0 && is_past(&deadline))
        message("the epilog is out of time (rescue-timeout)");
    job_stop_when(job, NULL, NULL);
    close_attempt(job, result < 0 ? AUDIT_FAILED : any ? AUDIT_RESCUED : AUDIT_SKIPPED);
    return true;
}

bool rescue_deliver(struct job *job, double deadline, enum timing timing)
{
    struct tracker tracker;
    tracker_attach(&tracker, job);
    bool could_decide = deliver(job, deadline, timing);
    tracker_detach(job);
    return could_decide;
}

void rescue_close(struct job *job)
{
    struct journal *journal = &job->journal;
    if (journal_field(journal, FIELD_CLOSED))
        return;
    held_files_restore(&job->identity);
    bool started = journal_field(journal, FIELD_SCRIPT_STARTED);
    if (job->identity.nodes.count > 1)
        job->role = ROLE_ALONE;
    if (!started && job_is_leader_node(&job->identity) &&
        journal_field(journal, FIELD_IN_STATE) != AUDIT_SKIPPED) {
        message("the job was killed during stage-in; the script was not started");
        journal_set(journal, FIELD_IN_STATE, AUDIT_FAILED);
    }
    close_attempt(job, !started                                 ? AUDIT_SKIPPED
                       : journal_field(journal, FIELD_COMPLETE) ? AUDIT_OK
                                                                : AUDIT_FAILED);
}

/* The nodes that moved them there may be gone, so each arrival clears its user's expired ones. */
static void remove_expired(const char *root)
{
    AUTO_BUFFER struct buffer pattern = {0};
    glob_add_escaped(&pattern, root);
    buffer_add_text(&pattern, "/*.*.*.*");
    glob_t found = {0};
    glob(pattern.data, GLOB_ONLYDIR, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        struct stat status;
        if (lstat(found.gl_pathv[i], &status) < 0 || status.st_uid != getuid())
            continue;
        /* Our lock on its journal would fail a move that another node has under way. */
        if (text_ends(found.gl_pathv[i], RESCUE_UNFINISHED) &&
            clock_wall() < clock_seconds(status.st_mtim) + LONGEST_MOVE)
            continue;
        struct journal journal;
        journal_init(&journal);
        struct job_identity other;
        struct error ignored;
        bool opened = job_file_read_identity(&other, found.gl_pathv[i], &ignored) == 0 &&
                      job_file_open_journal(&other, &journal, &ignored) == 0;
        uint64_t expires = opened ? journal_field(&journal, FIELD_EXPIRES) : 0;
        journal_close(&journal);
        job_identity_free(&other);
        if (expires && expires < clock_nanoseconds())
            job_file_remove_directory(found.gl_pathv[i], &ignored);
    }
    globfree(&found);
}

void rescue_move(struct job *job, double deadline)
{
    job_stop_when(job, is_past, &deadline);
    if (job->plan.settings.text[SETTING_RESCUE_DIR] && rescue_dir_move(job))
        remove_expired(job->plan.settings.text[SETTING_RESCUE_DIR]);
    job_stop_when(job, NULL, NULL);
}

void rescue_move_to_work_dir(struct job *job)
{
    AUTO_JSON struct json_object *request =
        job->fanout ? leader_new_request(&job->plan, &job->journal, REQUEST_MOVE_TO_WORK_DIR)
                    : NULL;
    if (request)
        leader_request_all(job, request);
    rescue_dir_move(job);
    struct error error;
    if (request && leader_wait(job, &error) < 0)
        message("%s", error.text);
}
