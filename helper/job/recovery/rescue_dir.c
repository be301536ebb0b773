#include "job/recovery/rescue_dir.h"

#include "common/io.h"
#include "common/message.h"
#include "common/path.h"
#include "job/recovery/close_attempt.h"
#include "job/recovery/rescue_limit.h"
#include "job/state/job_file.h"
#include "rpc/control_socket.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

char *rescue_dir_place(const struct job_identity *identity, const struct job_plan *plan)
{
    const char *root =
        identity->has_plugin ? plan->settings.text[SETTING_RESCUE_DIR] : identity->work_dir;
    return root ? text_format("%s/%s.%s", root, path_name(identity->directory), identity->node)
                : NULL;
}

static enum admission admit_chosen(struct transfer *transfer, const struct entry *entry,
                                   struct error *error)
{
    (void)error;
    return rescue_limit_leaves(transfer->context, entry->source) ? ADMIT_SKIP : ADMIT_MOVE;
}

static int copy_directory(struct job *job, struct rescue_limit *limit, const char *place,
                          struct error *error)
{
    static const struct transfer_hooks HOOKS = {.admit = admit_chosen};
    AUTO_BUFFER struct buffer source = {0};
    glob_add_escaped(&source, job->identity.directory);
    struct rule rule = {.kind = RULE_COPY, .path = text_copy(source.data)};
    strings_add(&rule.values[OPTION_TO], place);
    strings_add(&rule.values[OPTION_EXCLUDE], "/" JOB_SOCKET);
    strings_add(&rule.values[OPTION_EXCLUDE], "/" UNDECLARED_NOTE);
    struct places places = job_places(&job->identity);
    struct route route;
    struct transfer transfer = {.route = &route, .hooks = &HOOKS, .context = limit};
    int result = route_init(&route, &rule, &places, error);
    if (result == 0)
        result = job_run_transfers(job, "rescue-dir", &transfer, 1, error);
    if (result == 0 && journal_field(&job->journal, FIELD_UNDECLARED_KEPT))
        undeclared_write(place, &limit->note);
    route_free(&route);
    rule_free(&rule);
    return result;
}

/* The copy was synced as it was made, and will be opened on other machines. */
static int note_synced(const struct journal *journal, const char *place, struct error *error)
{
    AUTO_FREE char *path = path_join(place, JOB_JOURNAL);
    struct journal copy;
    journal_init(&copy);
    int result = journal_open(&copy, path, error);
    if (result == 0 && !journal_field(journal, FIELD_UNSYNCED)) {
        journal_set(&copy, FIELD_SYNCED, true);
        fdatasync(copy.fd);
    }
    journal_close(&copy);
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

static void tell_of_files_left(const struct job_identity *identity, uint64_t files)
{
    AUTO_FREE char *how =
        identity->has_plugin
            ? text_format("run: sstage recover %s --nodes=%s", identity->id, identity->node)
            : text_format("run on that node: sstage recover %s", identity->directory);
    message("too much to move, and left on %s%s: %s that no rule declared", identity->node,
            identity->has_plugin ? "" : " for as long as $TMPDIR lasts", units_files(files).text);
    message("to copy what is left, %s --to=DEST", how);
}

static bool move_chosen(struct job *job, struct rescue_limit *limit, const char *place)
{
    AUTO_FREE char *unfinished = text_format("%s.unfinished", place);
    struct error error;
    int result = mkdir(unfinished, S_IRWXU) < 0
                     ? error_system(&error, "cannot create %s", unfinished)
                     : copy_directory(job, limit, unfinished, &error);
    if (result == 0)
        result = note_synced(&job->journal, unfinished, &error);
    if (result == 0)
        result = put_in_place(unfinished, place, &error);
    if (result < 0) {
        message("the outputs stay on %s: %s", job->identity.node, error.text);
        job_file_remove_directory(unfinished, &error);
        return false;
    }
    journal_set(&job->journal, FIELD_MOVED, true);
    journal_set(&job->journal, FIELD_UNDECLARED_KEPT, limit->note.left_on_node > 0);
    if (job_is_leader_node(&job->identity))
        message("the kept outputs have moved to %s",
                job->identity.has_plugin ? "rescue-dir" : "the working directory");
    close_attempt_announce(&job->identity, &job->journal, place);
    return true;
}

bool rescue_dir_move(struct job *job)
{
    AUTO_FREE char *place = rescue_dir_place(&job->identity, &job->plan);
    const struct journal *journal = &job->journal;
    if (!place || journal_field(journal, FIELD_KEEP) == KEEP_NOTHING ||
        journal_field(journal, FIELD_MOVED))
        return false;
    struct rescue_limit limit = rescue_limit_make(job);
    bool has_any = retention_has_declared(&job->journal) || limit.note.files > 0;
    bool moved = has_any && move_chosen(job, &limit, place);
    if (limit.note.left_on_node > 0 && (moved || !has_any))
        tell_of_files_left(&job->identity, limit.note.left_on_node);
    rescue_limit_free(&limit);
    return moved;
}
