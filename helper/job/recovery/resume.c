#include "job/recovery/resume.h"

#include "common/clock.h"
#include "common/io.h"
#include "common/message.h"
#include "common/path.h"
#include "common/plugin_protocol.h"
#include "fs/tree.h"
#include "job/nodes/leader.h"
#include "job/recovery/close_attempt.h"
#include "job/recovery/rescue_dir.h"
#include "job/retention/undeclared.h"
#include "job/retention/undeclared_eviction.h"
#include "job/stage_out/overwrite_check.h"
#include "job/stage_out/sequence.h"
#include "job/state/job_file.h"

#include <glob.h>
#include <stdlib.h>
#include <unistd.h>

static bool is_past(void *deadline)
{
    return clock_monotonic() > *(double *)deadline;
}

bool rescue_deliver(struct job *job, double deadline, enum timing timing)
{
    struct journal *journal = &job->journal;
    if (journal_field(journal, FIELD_CLOSED) || !journal_field(journal, FIELD_SCRIPT_STARTED))
        return true;
    if (journal_field(journal, FIELD_VERDICT) == VERDICT_NONE)
        journal_set(journal, FIELD_VERDICT, VERDICT_FAILURE);
    bool any = journal_field(journal, FIELD_VERDICT) == VERDICT_SUCCESS ||
               sequence_first_pending(job) < job->route_count;
    job->is_alone = job->nodes.count > 1;
    if (journal_field(journal, FIELD_VERDICT) == VERDICT_PENDING) {
        close_attempt(job, AUDIT_FAILED);
        return true;
    }
    if (any && job_is_leader(job) && timing == TIMING_UNKNOWN)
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
        result = job->is_alone ? sequence_go_on_alone(job) : sequence_finish(job);
    if (result < 0 && is_past(&deadline))
        message("the epilog is out of time (rescue-timeout)");
    job_stop_when(job, NULL, NULL);
    close_attempt(job, result < 0 ? AUDIT_FAILED : any ? AUDIT_RESCUED : AUDIT_SKIPPED);
    return true;
}

void rescue_close(struct job *job)
{
    struct journal *journal = &job->journal;
    if (journal_field(journal, FIELD_CLOSED))
        return;
    bool started = journal_field(journal, FIELD_SCRIPT_STARTED);
    job->is_alone = job->nodes.count > 1;
    if (!started && job_is_leader(job) && journal_field(journal, FIELD_IN_STATE) != AUDIT_SKIPPED) {
        message("the job was killed during stage-in; the script was not started");
        journal_set(journal, FIELD_IN_STATE, AUDIT_FAILED);
    }
    close_attempt(job, !started                                 ? AUDIT_SKIPPED
                       : journal_field(journal, FIELD_COMPLETE) ? AUDIT_OK
                                                                : AUDIT_FAILED);
}

char *rescue_place(const struct job *job)
{
    const char *root = job->has_plugin ? job->settings.text[SETTING_RESCUE_DIR] : job->work_dir;
    return root ? text_format("%s/%s.%s", root, path_name(job->directory), job->node) : NULL;
}

int rescue_remove(const char *directory, struct error *error)
{
    /* The data goes first, so that an interrupted removal can still be told from a kept job. */
    AUTO_FREE char *data = path_join(directory, JOB_DATA);
    struct error ignored;
    tree_empty(data, &ignored);
    if (tree_empty(directory, error) < 0)
        return -1;
    rmdir(directory);
    return 0;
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
        struct job other;
        struct error ignored;
        job_init(&other);
        bool expired = job_file_open(&other, found.gl_pathv[i], &ignored) == 0 &&
                       journal_field(&other.journal, FIELD_EXPIRES) &&
                       journal_field(&other.journal, FIELD_EXPIRES) < clock_nanoseconds();
        job_free(&other);
        if (expired)
            rescue_remove(found.gl_pathv[i], &ignored);
    }
    globfree(&found);
}

void rescue_move(struct job *job, double deadline)
{
    job_stop_when(job, is_past, &deadline);
    if (rescue_dir_move(job))
        remove_expired(job->settings.text[SETTING_RESCUE_DIR]);
    job_stop_when(job, NULL, NULL);
}

void rescue_bring_home(struct job *job)
{
    AUTO_JSON struct json_object *order =
        job->fanout ? leader_new_request(job, "bring-home") : NULL;
    if (order)
        leader_request_all(job, order);
    rescue_dir_move(job);
    struct error error;
    if (order && leader_wait(job, &error) < 0)
        message("%s", error.text);
}

int rescue_tidy_up(struct job *job, struct error *error)
{
    bool stays = retention_has_declared(job) || journal_field(&job->journal, FIELD_UNDECLARED_KEPT);
    if (stays) {
        undeclared_settle(job);
        sync_kept(job);
    }
    int result = stays ? 0 : rescue_remove(job->directory, error);
    /* Without our lock, a job that has filled the disk gives way like any other. */
    journal_flush(&job->journal);
    io_close(&job->journal.fd);
    space_tidy(job);
    if (stays && job->space.cache_dir)
        undeclared_eviction_tell(job->space.cache_dir, path_name(job->directory));
    return result;
}
