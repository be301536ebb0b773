#include "job/recovery/rescue_dir.h"

#include "common/io.h"
#include "common/message.h"
#include "common/path.h"
#include "job/recovery/close_attempt.h"
#include "job/recovery/rescue_limit.h"
#include "job/retention/kept_size.h"
#include "job/state/job_file.h"
#include "rpc/control_socket.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/statvfs.h>
#include <unistd.h>

static bool goes_to_rescue_dir(const struct job_identity *identity, const struct job_plan *plan)
{
    return identity->has_plugin && plan->settings.text[SETTING_RESCUE_DIR];
}

/* Several users may share a working directory. */
char *rescue_dir_in_work_dir(const char *work_dir)
{
    return text_format("%s/" SELECTION_KEPT_PREFIX "%u", work_dir, getuid());
}

char *rescue_dir_place(const struct job_identity *identity, const struct job_plan *plan)
{
    AUTO_FREE char *own = rescue_dir_in_work_dir(identity->work_dir);
    const char *root = identity->has_plugin ? FIRST_OF(plan->settings.text[SETTING_RESCUE_DIR], own)
                                            : identity->work_dir;
    return text_format("%s/%s.%s", root, path_name(identity->directory), identity->node);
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
    strings_add(&rule.values[OPTION_EXCLUDE], "/" KEPT_SIZE_NOTE);
    struct places places = job_places(&job->identity);
    struct route route;
    struct transfer transfer = {.route = &route, .hooks = &HOOKS, .context = limit};
    int result = route_init(&route, &rule, &places, error);
    if (result == 0)
        result = job_run_transfers(job, "move", &transfer, 1, error);
    if (result == 0 && journal_field(&job->journal, FIELD_UNDECLARED_KEPT))
        undeclared_write(place, &limit->note);
    route_free(&route);
    rule_free(&rule);
    return result;
}

/* The copy was synced as it was made, and will be opened on other machines. */
static int note_synced(const struct job *job, const char *place, struct error *error)
{
    AUTO_FREE char *path = path_join(place, JOB_JOURNAL);
    struct journal copy;
    journal_init(&copy);
    int result = journal_open(&copy, path, error);
    if (result == 0) {
        if (!goes_to_rescue_dir(&job->identity, &job->plan))
            journal_set(&copy, FIELD_EXPIRES, 0);
        journal_set(&copy, FIELD_SYNCED, !journal_field(&job->journal, FIELD_UNSYNCED));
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

static bool is_own_directory(const char *path)
{
    struct stat status;
    return lstat(path, &status) == 0 && S_ISDIR(status.st_mode) && status.st_uid == getuid();
}

static int make_parent(const struct job *job, const char *parent, struct error *error)
{
    if (!job->identity.has_plugin || goes_to_rescue_dir(&job->identity, &job->plan))
        return 0;
    if (mkdir(parent, S_IRWXU) < 0 && errno != EEXIST)
        return error_system(error, "cannot create %s", parent);
    if (!is_own_directory(parent))
        return error_set(error, "%s is not a directory of yours", parent);
    return sync_name(parent) < 0 ? error_system(error, "cannot sync %s", parent) : 0;
}

static int copy_to_place(struct job *job, struct rescue_limit *limit, const char *place,
                         struct error *error)
{
    AUTO_FREE char *unfinished = text_format("%s" RESCUE_UNFINISHED, place);
    AUTO_FREE char *parent = path_parent(place);
    struct error ignored;
    if (make_parent(job, parent, error) < 0)
        return -1;
    /* A move that was killed may have got as far as this name, which only a whole copy has. */
    if (is_own_directory(place))
        return sync_name(place) < 0 ? error_system(error, "cannot sync %s", place) : 0;
    if (mkdir(unfinished, S_IRWXU) < 0)
        return error_system(error, "cannot create %s", unfinished);
    if (copy_directory(job, limit, unfinished, error) == 0 &&
        note_synced(job, unfinished, error) == 0 && put_in_place(unfinished, place, error) == 0)
        return 0;
    job_file_remove_directory(unfinished, &ignored);
    return -1;
}

/* Otherwise each try would fill the user's file system before it failed. */
static int check_place(const struct job *job, struct error *error)
{
    const char *root =
        FIRST_OF(job->plan.settings.text[SETTING_RESCUE_DIR], job->identity.work_dir);
    struct stat here;
    struct stat there;
    struct statvfs disk;
    if (stat(job->identity.directory, &here) < 0 || stat(root, &there) < 0 ||
        statvfs(root, &disk) < 0)
        return error_system(error, "cannot reach %s", root);
    if (here.st_dev == there.st_dev)
        return error_set(error, "%s is on the file system of scratch", root);
    struct disk_usage size = kept_size_of(job->identity.directory);
    if ((disk.f_blocks > 0 && size.bytes > disk.f_bavail * disk.f_frsize) ||
        (disk.f_files > 0 && size.inodes > disk.f_favail))
        return error_set(error, "%s has no space for %s in %s", root, units_size(size.bytes).text,
                         units_files(size.inodes).text);
    return 0;
}

/* Returns 1 if the outputs have moved, and 0 if there are none. */
static int move(struct job *job, bool gives_way, uint64_t *files_left, struct error *error)
{
    struct journal *journal = &job->journal;
    if (journal_field(journal, FIELD_KEEP) == KEEP_NOTHING || journal_field(journal, FIELD_MOVED))
        return 0;
    AUTO_FREE char *place = rescue_dir_place(&job->identity, &job->plan);
    AUTO_FREE char *unfinished = text_format("%s" RESCUE_UNFINISHED, place);
    if (is_own_directory(unfinished))
        job_file_remove_directory(unfinished, error);
    if (gives_way && !is_own_directory(place) && check_place(job, error) < 0)
        return -1;
    struct rescue_limit limit = rescue_limit_make(job);
    int result = retention_has_declared(journal) || limit.note.files > 0;
    if (result && copy_to_place(job, &limit, place, error) < 0)
        result = -1;
    *files_left = result < 0 ? 0 : limit.note.left_on_node;
    rescue_limit_free(&limit);
    if (result <= 0)
        return result;
    journal_set(journal, FIELD_MOVED, true);
    journal_set(journal, FIELD_UNDECLARED_KEPT, *files_left > 0);
    if (!goes_to_rescue_dir(&job->identity, &job->plan))
        journal_set(journal, FIELD_EXPIRES, 0);
    fdatasync(journal->fd);
    return 1;
}

static const char *name_place(const struct job *job)
{
    return goes_to_rescue_dir(&job->identity, &job->plan) ? "rescue-dir" : "the working directory";
}

bool rescue_dir_move(struct job *job)
{
    AUTO_FREE char *place = rescue_dir_place(&job->identity, &job->plan);
    struct error error;
    uint64_t files_left = 0;
    int result = move(job, false, &files_left, &error);
    if (result < 0)
        message("the outputs stay on %s: %s", job->identity.node, error.text);
    if (result > 0 && job_is_leader_node(&job->identity)) {
        message("the kept outputs have moved to %s", name_place(job));
        close_attempt_announce(&job->identity, &job->journal, place);
    }
    if (files_left > 0)
        tell_of_files_left(&job->identity, files_left);
    return result > 0;
}

int rescue_dir_give_way(struct job *job, struct error *error)
{
    uint64_t files_left = 0;
    return move(job, true, &files_left, error);
}

void rescue_dir_tell(const struct job *job)
{
    AUTO_FREE char *place = rescue_dir_place(&job->identity, &job->plan);
    struct undeclared note;
    message("the space on %s was needed, so the outputs kept there have moved to %s: %s/data",
            job->identity.node, name_place(job), place);
    message("sstage recover %s finds them there%s", job->identity.id,
            journal_field(&job->journal, FIELD_EXPIRES) ? ""
                                                        : "; they stay until --discard drops them");
    if (undeclared_read(place, &note) && note.left_on_node > 0)
        tell_of_files_left(&job->identity, note.left_on_node);
}

void rescue_dir_tell_failure(struct job *job, const struct error *error)
{
    static const char NOTE[] = "told of a failed move";
    uint64_t key = text_hash(NOTE, sizeof(NOTE), 0);
    AUTO_FREE char *told = journal_recall(&job->journal, key);
    if (told)
        return;
    journal_remember(&job->journal, key, NOTE);
    message("the space on %s is needed, but the outputs kept there could not move: %s; to free it, "
            "run sstage recover %s --discard, after --to=DEST if you want a copy",
            job->identity.node, error->text, job->identity.id);
}
