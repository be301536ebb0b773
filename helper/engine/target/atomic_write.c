#include "engine/target/atomic_write.h"

#include "common/io.h"
#include "common/path.h"
#include "engine/target/modes.h"
#include "engine/target/sync_batch.h"
#include "engine/transfer/item_space.h"
#include "fs/link_text.h"
#include "fs/mkdirs.h"
#include "fs/same_file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/xattr.h>
#include <unistd.h>

#define TEMPORARY_PREFIX ".sstage-"
#define TEMPORARY_SUFFIX ".tmp"
#define TEMPORARY_DIGITS 16

struct atomic_writer {
    struct active_transfer *active;
    struct mkdirs directories;
    uint64_t salt;
    struct sync_batch batch;
};

struct directory_task {
    struct task task;
    const struct directory *directory;
};

static sync_batch_publisher publish;

struct atomic_writer *atomic_write_new(struct active_transfer *active)
{
    const struct transfer *transfer = active->transfer;
    struct atomic_writer *landing = memory_new(sizeof(*landing));
    landing->active = active;
    mkdirs_init(&landing->directories);
    if (transfer->scratch) {
        mkdirs_trust(&landing->directories, transfer->scratch);
        sync_batch_init(&landing->batch, NULL, publish);
        return landing;
    }
    landing->directories.heeds_acls = true;
    char chance[TEMPORARY_DIGITS + 1];
    text_random(chance, sizeof(chance));
    const char *writer = transfer->writer ? transfer->writer : chance;
    landing->salt = text_hash(writer, strlen(writer), 0);

    AUTO_FREE char *existing = NULL;
    text_replace(&active->directory_target, path_resolve(active->directory_target, &existing));
    mkdirs_trust(&landing->directories, existing);
    sync_batch_init(&landing->batch, existing, publish);
    text_replace(&active->file_target, link_text_follow(active->file_target));
    AUTO_FREE char *parent = path_parent(active->file_target);
    AUTO_FREE char *existing_parent = NULL;
    free(path_resolve(parent, &existing_parent));
    mkdirs_trust(&landing->directories, existing_parent);
    return landing;
}

void atomic_write_expect_directory(struct atomic_writer *landing, const char *name,
                                   const struct stat *model)
{
    AUTO_FREE char *path = path_join(landing->active->directory_target, name);
    mkdirs_model(&landing->directories, path, model);
}

void atomic_write_expect_link_replaced(struct atomic_writer *landing, const char *name)
{
    AUTO_FREE char *path = path_join(landing->active->directory_target, name);
    if (!rule_option(landing->active->route->rule, OPTION_NO_CLOBBER))
        mkdirs_replace_link(&landing->directories, path);
}

bool atomic_write_expects_directory(struct atomic_writer *landing, const char *name)
{
    AUTO_FREE char *path = path_join(landing->active->directory_target, name);
    return mkdirs_have_model(&landing->directories, path);
}

void atomic_write_doubt_directory(struct atomic_writer *landing, const char *path)
{
    mkdirs_doubt(&landing->directories, path);
}

bool atomic_write_is_local(const struct atomic_writer *landing)
{
    return landing->batch.disk >= 0 || landing->active->transfer->scratch;
}

bool atomic_write_is_temporary(const char *name)
{
    return text_starts(name, TEMPORARY_PREFIX) && text_ends(name, TEMPORARY_SUFFIX) &&
           strlen(name) == strlen(TEMPORARY_PREFIX TEMPORARY_SUFFIX) + TEMPORARY_DIGITS;
}

int atomic_write_enter(const struct item *item, struct error *error)
{
    AUTO_FREE char *parent = path_parent(item->entry.target);
    return mkdirs_ensure(&item->active->landing->directories, parent, error);
}

/* The same for each try of one writer, so that a later try replaces what a killed one left. */
static char *prepare_name(struct item *item, struct error *error)
{
    struct atomic_writer *landing = item->active->landing;
    const char *target = item->entry.target;
    if (atomic_write_enter(item, error) < 0)
        return NULL;
    if (item->active->transfer->scratch)
        return text_copy(target);
    struct stat existing;
    if (!*item->entry.name && lstat(target, &existing) == 0 && !S_ISREG(existing.st_mode)) {
        error_set(error, "cannot replace %s: it is %s", target,
                  S_ISLNK(existing.st_mode) ? "a link that cannot be followed to a file"
                                            : "not a regular file");
        return NULL;
    }
    AUTO_FREE char *parent = path_parent(target);
    item->may_find_file = !mkdirs_were_created(&landing->directories, parent);
    item->has_default_acl = mkdirs_have_default_acl(&landing->directories, parent);
    return text_format("%s/" TEMPORARY_PREFIX "%0*" PRIx64 TEMPORARY_SUFFIX, parent,
                       TEMPORARY_DIGITS, text_hash(target, strlen(target), landing->salt));
}

static int create(const char *path, const char *link_text, mode_t mode)
{
    return link_text ? symlink(link_text, path)
                     : open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, mode);
}

/* Makes the item's file, or its link. */
static int create_temporary(struct item *item, const char *link_text, struct error *error)
{
    const struct entry *entry = &item->entry;
    AUTO_FREE char *path = prepare_name(item, error);
    if (!path)
        return -1;
    mode_t mode = modes_at_first(item);
    int result = create(path, link_text, mode);
    if (result < 0 && errno == EEXIST && item->active->transfer->scratch) {
        AUTO_FREE char *source = location_url(&item->active->route->source, entry->source);
        return error_set(error, "%s and %s would both land on %s; give one its own to=", source,
                         path_is_directory(path) ? "a directory" : "another input", path);
    }
    if (result < 0 && errno == EEXIST && unlink(path) == 0)
        result = create(path, link_text, mode);
    if (result < 0)
        return error_system(error, "cannot write %s", entry->target);
    text_replace(&item->temporary, text_copy(path));
    return result;
}

int atomic_write_open(struct item *item, bool resume, struct error *error)
{
    if (!resume)
        return create_temporary(item, NULL, error);
    text_replace(&item->temporary, prepare_name(item, error));
    if (!item->temporary)
        return -1;
    struct stat status;
    int fd = open(item->temporary, O_RDWR | O_NOFOLLOW | O_CLOEXEC);
    if (fd >= 0 && fstat(fd, &status) == 0 && (uint64_t)status.st_size == item->entry.size)
        return fd;
    io_close(&fd);
    return error_set_kind(error, ERROR_CHANGED, "the unfinished copy of %s is gone",
                          item->entry.target);
}

void atomic_write_discard(struct item *item)
{
    if (item->temporary)
        unlink(item->temporary);
    text_replace(&item->temporary, NULL);
}

/* A process that was killed just after the rename leaves a copy that its journal does not know. */
static bool is_own_copy(const struct item *item)
{
    return item->active->transfer->hooks && same_file_is_at(item->entry.target, item->temporary);
}

static int give_new_name(const struct item *item)
{
    const char *target = item->entry.target;
    int result = renameat2(AT_FDCWD, item->temporary, AT_FDCWD, target, RENAME_NOREPLACE);
    /* NFS has no such rename. */
    if (result < 0 && errno == EINVAL && (result = link(item->temporary, target)) == 0)
        unlink(item->temporary);
    return result;
}

static int give_name(const struct item *item, struct error *error)
{
    const char *target = item->entry.target;
    if (item->is_shared || !item_may_replace(item)) {
        if (give_new_name(item) == 0)
            return 0;
        /* Some file systems can neither link nor rename on a condition. */
        if (errno != EEXIST && !item->is_shared)
            return error_system(error, "cannot write %s", target);
        if (item->is_shared && item_check_target(item, error) < 0)
            return -1;
        if (!item->is_shared && !is_own_copy(item))
            return error_set(error, "%s exists, and no-clobber forbids replacing it", target);
    }
    return rename(item->temporary, target) < 0 ? error_system(error, "cannot write %s", target) : 0;
}

static void publish(struct item *item, int result)
{
    struct error error;
    if (result < 0)
        error_system(&error, "cannot write %s", item->entry.target);
    else if (!item->active->transfer->scratch)
        result = give_name(item, &error);
    if (result < 0)
        item_failed(item, &error);
    else
        item_landed(item);
}

/* Some file systems keep no modes or times, or cannot sync a directory. */
static int unless_unsupported(int result)
{
    return result < 0 && (errno == EPERM || errno == ENOTSUP || errno == ENOSYS || errno == EINVAL)
               ? 0
               : result;
}

static int check_digest(const struct item *item, int fd, struct error *error)
{
    struct checksum actual;
    if (item->is_member || !rule_option(item->active->route->rule, OPTION_SHA256))
        return 0;
    if (checksum_of_file(CHECKSUM_SHA256, fd, &actual) < 0)
        return error_system(error, "cannot read back %s", item->entry.target);
    return item_check_sha256(item, &actual, error);
}

static int set_attributes(struct item *item, int fd, const struct timespec *times,
                          struct stat *status)
{
    const char *writer = item->active->transfer->writer;
    if (item->is_shared)
        fsetxattr(fd, WRITER_ATTRIBUTE, writer, strlen(writer), 0);
    if (unless_unsupported(futimens(fd, times)) < 0 || fstat(fd, status) < 0)
        return -1;
    int changed = unless_unsupported(modes_settle(item, fd, status));
    if (changed < 0)
        return -1;
    struct space_hooks *space_hooks = item->active->transfer->space_hooks;
    if (item_is_cached(item))
        space_hooks->keep(space_hooks, &item->entry, fd, item->temporary);
    return changed || item_is_cached(item) ? fstat(fd, status) : 0;
}

void atomic_write_commit(struct item *item, int fd, const struct timespec *times)
{
    struct error error;
    if (check_digest(item, fd, &error) < 0) {
        close(fd);
        item_failed(item, &error);
        return;
    }
    struct active_transfer *active = item->active;
    bool in_scratch = active->transfer->scratch != NULL;
    struct stat status;
    int result = set_attributes(item, fd, times, &status);
    if (result == 0 && in_scratch)
        item->entry.status = status;
    bool batched = result == 0 && sync_batch_takes(&active->landing->batch, item, status.st_dev);
    if (result == 0 && !in_scratch && !batched)
        result = unless_unsupported(fsync(fd));
    if (result < 0)
        io_close(&fd);
    else
        result = close(fd);
    if (result == 0 && batched)
        sync_batch_add(&active->landing->batch, item);
    else
        publish(item, result);
}

int atomic_write_take_cached(struct item *item, struct error *error)
{
    struct transfer *transfer = item->active->transfer;
    AUTO_FREE char *path = prepare_name(item, error);
    if (!path)
        return -1;
    io_close(&item->cache_lock);
    enum lookup found = transfer->space_hooks->look_up(transfer->space_hooks, &item->entry, path,
                                                       &item->cache_lock);
    if (found == LOOKUP_ELSEWHERE)
        return error_set(error,
                         "%s is not on the cache's mount; with 'cache', copy into $STAGE_DIR",
                         item->entry.target);
    if (found != LOOKUP_HIT)
        return (int)found;
    text_replace(&item->temporary, text_copy(path));
    AUTO_CLOSE int fd =
        rule_option(transfer->route->rule, OPTION_SHA256) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (check_digest(item, fd, error) < 0)
        return -1;
    item->entry.from_cache = true;
    transfer->tally.cache_hits++;
    transfer->tally.cache_bytes += item->entry.size;
    publish(item, 0);
    /* A rename between two links to one file leaves both. */
    if (!transfer->scratch)
        unlink(path);
    return LOOKUP_HIT;
}

static int make_link(struct item *item, struct error *error)
{
    struct entry *entry = &item->entry;
    if (create_temporary(item, entry->link_text, error) < 0)
        return -1;
    utimensat(AT_FDCWD, item->temporary,
              (struct timespec[]){entry->status.st_atim, entry->status.st_mtim},
              AT_SYMLINK_NOFOLLOW);
    if (item->active->transfer->scratch)
        lstat(item->temporary, &entry->status);
    return 0;
}

int atomic_write_link(struct item *item, const char *existing, struct error *error)
{
    AUTO_FREE char *path = prepare_name(item, error);
    if (!path)
        return -1;
    if (linkat(AT_FDCWD, existing, AT_FDCWD, path, 0) < 0 || lstat(path, &item->entry.status) < 0)
        return error_system(error, "cannot write %s", path);
    item_landed(item);
    return 0;
}

void atomic_write_make_special(struct item *item)
{
    struct error error;
    bool is_link = item->entry.kind == ENTRY_LINK;
    struct mkdirs *directories = &item->active->landing->directories;
    if ((is_link ? make_link(item, &error)
                 : mkdirs_ensure(directories, item->entry.target, &error)) < 0)
        item_failed(item, &error);
    else if (is_link)
        publish(item, 0);
    else
        item_landed(item);
}

static int settle_directory(const struct active_transfer *active, const struct directory *directory)
{
    bool in_scratch = active->transfer->scratch != NULL;
    AUTO_CLOSE int fd = open(directory->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct stat status;
    /* A drop box that we may write to but not read cannot be synced. */
    if (fd < 0 || fstat(fd, &status) < 0)
        return errno == EACCES ? 0 : -1;
    if (directory->created && directory->has_model) {
        mode_t mode =
            directory->mode | (in_scratch ? S_IRWXU : S_IXUSR) | (status.st_mode & S_ISGID);
        bool needs_mode = !directory->mode_is_from_acl && mode != (status.st_mode & ALLPERMS);
        if ((needs_mode && unless_unsupported(fchmod(fd, mode)) < 0) ||
            unless_unsupported(futimens(fd, directory->times)) < 0)
            return -1;
    }
    bool synced_already = sync_batch_covers(&active->landing->batch, status.st_dev);
    return in_scratch || synced_already ? 0 : unless_unsupported(fsync(fd));
}

static uint64_t run_directory_task(struct task *task)
{
    const struct directory *directory = ((struct directory_task *)task)->directory;
    struct error error;
    if (settle_directory(task->owner, directory) < 0) {
        error_system(&error, "cannot sync %s", directory->path);
        active_fail(task->owner, &error);
    }
    free(task);
    return 0;
}

void atomic_write_finish(struct atomic_writer *landing)
{
    struct active_transfer *active = landing->active;
    struct error error;
    mkdirs_drop_doubted(&landing->directories);
    if (sync_batch_finish(&landing->batch) < 0) {
        error_system(&error, "cannot sync %s", active->directory_target);
        active_fail(active, &error);
    }
    for (size_t i = 0; i < landing->directories.count; i++) {
        const struct directory *directory = landing->directories.all[i];
        bool modelled = directory->created && directory->has_model;
        if (!modelled && (active->transfer->scratch || !directory->verified || !directory->touched))
            continue;
        struct directory_task *task = memory_new(sizeof(*task));
        *task = (struct directory_task){{.run = run_directory_task}, directory};
        active_submit(active, &task->task, PRIORITY_FILE);
    }
}

void atomic_write_free(struct atomic_writer *landing)
{
    if (!landing)
        return;
    sync_batch_free(&landing->batch);
    mkdirs_free(&landing->directories);
    free(landing);
}
