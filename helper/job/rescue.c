#include "job/rescue.h"

#include "common/clock.h"
#include "common/contract.h"
#include "common/io.h"
#include "common/message.h"
#include "common/path.h"
#include "job/crew.h"
#include "job/delivery.h"
#include "job/eviction.h"
#include "job/guard.h"
#include "job/job_file.h"
#include "job/keep.h"
#include "job/move_choice.h"
#include "job/stamp.h"
#include "job/tree.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static bool is_past(void *deadline)
{
    return clock_monotonic() > *(double *)deadline;
}

bool rescue_deliver(struct job *job, double deadline, enum timing timing)
{
    struct journal *journal = &job->journal;
    if (journal->facts[FACT_CLOSED] || !journal->facts[FACT_SCRIPT_STARTED])
        return true;
    if (journal->facts[FACT_VERDICT] == VERDICT_NONE)
        journal_set(journal, FACT_VERDICT, VERDICT_FAILURE);
    bool any = journal->facts[FACT_VERDICT] == VERDICT_SUCCESS ||
               delivery_first_pending(job) < job->route_count;
    job->is_alone = job->nodes.count > 1;
    if (journal->facts[FACT_VERDICT] == VERDICT_PENDING) {
        keep_close(job, AUDIT_FAILED);
        return true;
    }
    if (any && job_is_leader(job) && timing == TIMING_UNKNOWN)
        message(
            "the job was killed before its outputs were delivered; the epilog goes on with them");

    job_stop_when(job, is_past, &deadline);
    struct error error;
    int result =
        journal->facts[FACT_COMPLETE] ? 0 : guard_check(job, timing == TIMING_IN_TIME, &error);
    if (result < 0 && error.kind == ERROR_DENIED && timing == TIMING_UNKNOWN) {
        job_stop_when(job, NULL, NULL);
        return false;
    }
    if (result < 0)
        message("%s", error.text);
    else if (!journal->facts[FACT_COMPLETE])
        result = job->is_alone ? delivery_go_on_alone(job) : delivery_finish(job);
    if (result < 0 && is_past(&deadline))
        message("the epilog is out of time (rescue-timeout)");
    job_stop_when(job, NULL, NULL);
    keep_close(job, result < 0 ? AUDIT_FAILED : any ? AUDIT_RESCUED : AUDIT_SKIPPED);
    return true;
}

void rescue_close(struct job *job)
{
    struct journal *journal = &job->journal;
    if (journal->facts[FACT_CLOSED])
        return;
    bool started = journal->facts[FACT_SCRIPT_STARTED];
    job->is_alone = job->nodes.count > 1;
    if (!started && job_is_leader(job) && journal->facts[FACT_IN_STATE] != AUDIT_SKIPPED) {
        message("the job was killed during stage-in; the script was not started");
        journal_set(journal, FACT_IN_STATE, AUDIT_FAILED);
    }
    keep_close(job, !started                        ? AUDIT_SKIPPED
                    : journal->facts[FACT_COMPLETE] ? AUDIT_OK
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
                       other.journal.facts[FACT_EXPIRES] &&
                       other.journal.facts[FACT_EXPIRES] < stamp_now();
        job_free(&other);
        if (expired)
            rescue_remove(found.gl_pathv[i], &ignored);
    }
    globfree(&found);
}

static enum admission admit_chosen(struct transfer *transfer, const struct entry *entry,
                                   struct error *error)
{
    (void)error;
    return move_choice_leaves(transfer->context, entry->source) ? ADMIT_SKIP : ADMIT_MOVE;
}

static int copy_directory(struct job *job, struct move_choice *choice, const char *place,
                          struct error *error)
{
    static const struct transfer_hooks HOOKS = {.admit = admit_chosen};
    AUTO_BUFFER struct buffer source = {0};
    glob_add_escaped(&source, job->directory);
    struct rule rule = {.kind = RULE_COPY, .path = text_copy(source.data)};
    strings_add(&rule.values[OPTION_TO], place);
    strings_add(&rule.values[OPTION_EXCLUDE], "/" JOB_SOCKET);
    strings_add(&rule.values[OPTION_EXCLUDE], "/" UNDECLARED_NOTE);
    struct places places = job_places(job);
    struct route route;
    struct transfer transfer = {.route = &route, .hooks = &HOOKS, .context = choice};
    int result = route_init(&route, &rule, &places, error);
    if (result == 0)
        result = job_run_transfers(job, "rescue-dir", &transfer, 1, error);
    if (result == 0 && job->journal.facts[FACT_UNDECLARED_KEPT])
        undeclared_write(place, &choice->note);
    route_free(&route);
    rule_free(&rule);
    return result;
}

/* A shared directory may be one that we can write to but not read. */
static int sync_name(const char *place)
{
    AUTO_FREE char *parent = path_parent(place);
    AUTO_CLOSE int own = open(place, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    AUTO_CLOSE int above = open(parent, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (above < 0)
        return syncfs(own);
    return (fsync(own) == 0 && fsync(above) == 0) || errno == EINVAL ? 0 : -1;
}

/* The node's copy is removed next, so a crash must not undo this. */
static int put_in_place(const char *unfinished, const char *place, struct error *error)
{
    if (rename(unfinished, place) < 0)
        return error_system(error, "cannot create %s", place);
    if (sync_name(place) == 0)
        return 0;
    error_system(error, "cannot sync %s", place);
    rename(place, unfinished);
    return -1;
}

static void tell_of_files_left(const struct job *job, uint64_t files)
{
    AUTO_FREE char *how = job->has_plugin
                              ? text_format("run: sstage recover %s --nodes=%s", job->id, job->node)
                              : text_format("run on that node: sstage recover %s", job->directory);
    message("too much to move, and left on %s%s: %s that no rule declared", job->node,
            job->has_plugin ? "" : " for as long as $TMPDIR lasts", units_files(files).text);
    message("to copy what is left, %s --to=DEST", how);
}

static bool move_chosen(struct job *job, struct move_choice *choice, const char *place)
{
    AUTO_FREE char *unfinished = text_format("%s.unfinished", place);
    struct error error;
    int result = mkdir(unfinished, S_IRWXU) < 0
                     ? error_system(&error, "cannot create %s", unfinished)
                     : copy_directory(job, choice, unfinished, &error);
    if (result == 0)
        result = put_in_place(unfinished, place, &error);
    if (result < 0) {
        message("the outputs stay on %s: %s", job->node, error.text);
        rescue_remove(unfinished, &error);
        return false;
    }
    journal_set(&job->journal, FACT_MOVED, true);
    journal_set(&job->journal, FACT_UNDECLARED_KEPT, choice->note.left_on_node > 0);
    if (job_is_leader(job))
        message("the kept outputs have moved to %s",
                job->has_plugin ? "rescue-dir" : "the working directory");
    keep_announce(job, place);
    return true;
}

static bool move(struct job *job)
{
    AUTO_FREE char *place = rescue_place(job);
    const uint64_t *facts = job->journal.facts;
    if (!place || facts[FACT_KEEP] == KEEP_NOTHING || facts[FACT_MOVED])
        return false;
    struct move_choice choice = move_choice_make(job);
    bool has_any = stock_has_declared(job) || choice.note.files > 0;
    bool moved = has_any && move_chosen(job, &choice, place);
    if (choice.note.left_on_node > 0 && (moved || !has_any))
        tell_of_files_left(job, choice.note.left_on_node);
    move_choice_free(&choice);
    return moved;
}

void rescue_move(struct job *job, double deadline)
{
    job_stop_when(job, is_past, &deadline);
    if (move(job))
        remove_expired(job->settings.text[SETTING_RESCUE_DIR]);
    job_stop_when(job, NULL, NULL);
}

void rescue_bring_home(struct job *job)
{
    AUTO_JSON struct json_object *order = job->team ? crew_new_order(job, "bring-home") : NULL;
    if (order)
        crew_order_all(job, order);
    move(job);
    struct error error;
    if (order && crew_wait(job, &error) < 0)
        message("%s", error.text);
}

int rescue_tidy_up(struct job *job, struct error *error)
{
    bool stays = stock_has_declared(job) || job->journal.facts[FACT_UNDECLARED_KEPT];
    if (stays)
        undeclared_settle(job);
    int result = stays ? 0 : rescue_remove(job->directory, error);
    /* Without our lock, a job that has filled the disk gives way like any other. */
    journal_flush(&job->journal);
    io_close(&job->journal.fd);
    space_tidy(job);
    if (stays && job->space.shelf)
        eviction_tell(job->space.shelf, path_name(job->directory));
    return result;
}
