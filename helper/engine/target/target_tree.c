#include "engine/target/target_tree.h"

#include "common/io.h"
#include "common/path.h"
#include "fs/link_text.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

struct directory_task {
    struct task task;
    const struct directory *directory;
};

void target_tree_open(struct active_transfer *active)
{
    const struct transfer *transfer = active->transfer;
    struct target_tree *tree = active->tree = memory_new(sizeof(*tree));
    mkdirs_init(&tree->directories);
    if (transfer->scratch) {
        mkdirs_trust(&tree->directories, transfer->scratch);
        sync_batch_init(&tree->batch, NULL);
        return;
    }
    tree->directories.heeds_acls = true;
    char random_part[17];
    text_random(random_part, sizeof(random_part));
    const char *attempt_id = transfer->attempt_id ? transfer->attempt_id : random_part;
    tree->salt = transfer->temporary_key ?: text_hash(attempt_id, strlen(attempt_id), 0);

    AUTO_FREE char *existing = NULL;
    text_replace(&active->directory_target, path_resolve(active->directory_target, &existing));
    mkdirs_trust(&tree->directories, existing);
    sync_batch_init(&tree->batch, existing);
    text_replace(&active->file_target, link_text_follow(active->file_target));
    AUTO_FREE char *parent = path_parent(active->file_target);
    AUTO_FREE char *existing_parent = NULL;
    free(path_resolve(parent, &existing_parent));
    mkdirs_trust(&tree->directories, existing_parent);
}

void target_tree_expect_directory(struct active_transfer *active, const char *name,
                                  const struct stat *source)
{
    AUTO_FREE char *path = path_join(active->directory_target, name);
    mkdirs_set_source_attributes(&active->tree->directories, path, source);
    /* Its copy is then read-only too, even if an earlier transfer did not finish it. */
    if (!(source->st_mode & S_IWUSR) && active->transfer->mode == TRANSFER_MOVE &&
        !active->transfer->scratch)
        mkdirs_make_writable(&active->tree->directories, path);
}

void target_tree_expect_link_replaced(struct active_transfer *active, const char *name)
{
    AUTO_FREE char *path = path_join(active->directory_target, name);
    if (!rule_option(active->route->rule, OPTION_NO_CLOBBER))
        mkdirs_replace_link(&active->tree->directories, path);
}

bool target_tree_expects_directory(struct active_transfer *active, const char *name)
{
    AUTO_FREE char *path = path_join(active->directory_target, name);
    return mkdirs_have_source_attributes(&active->tree->directories, path);
}

bool target_tree_is_local(const struct active_transfer *active)
{
    return active->tree->batch.disk >= 0 || active->transfer->scratch;
}

int target_tree_enter(const struct item *item, struct error *error)
{
    AUTO_FREE char *parent = path_parent(item->entry.target);
    return mkdirs_ensure(&item->active->tree->directories, parent, error);
}

static int settle_directory(const struct active_transfer *active, const struct directory *directory)
{
    bool in_scratch = active->transfer->scratch != NULL;
    AUTO_CLOSE int fd = open(directory->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct stat status;
    /* A drop box that we may write to but not read cannot be synced. */
    if (fd < 0 || fstat(fd, &status) < 0)
        return errno == EACCES ? 0 : -1;
    if (directory->was_read_only && fchmod(fd, status.st_mode & ALLPERMS & ~(mode_t)S_IWUSR) < 0)
        return -1;
    if (directory->created && directory->has_source_attributes) {
        mode_t mode =
            directory->mode | (in_scratch ? S_IRWXU : S_IXUSR) | (status.st_mode & S_ISGID);
        bool needs_mode = !directory->mode_is_from_acl && mode != (status.st_mode & ALLPERMS);
        if ((needs_mode && unless_unsupported(fchmod(fd, mode)) < 0) ||
            unless_unsupported(futimens(fd, directory->times)) < 0)
            return -1;
    }
    bool synced_already = sync_batch_covers(&active->tree->batch, status.st_dev);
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

void target_tree_finish(struct active_transfer *active)
{
    struct target_tree *tree = active->tree;
    struct error error;
    mkdirs_remove_provisional(&tree->directories);
    if (sync_batch_finish(&tree->batch) < 0) {
        error_system(&error, "cannot sync %s", active->directory_target);
        active_fail(active, &error);
    }
    for (size_t i = 0; i < tree->directories.count; i++) {
        const struct directory *directory = tree->directories.all[i];
        bool copies_attributes = directory->created && directory->has_source_attributes;
        if (!copies_attributes && !directory->was_read_only &&
            (active->transfer->scratch || !directory->verified || !directory->touched))
            continue;
        struct directory_task *task = memory_new(sizeof(*task));
        *task = (struct directory_task){{.run = run_directory_task}, directory};
        active_submit(active, &task->task, PRIORITY_FILE);
    }
}

void target_tree_free(struct target_tree *tree)
{
    if (!tree)
        return;
    sync_batch_free(&tree->batch);
    mkdirs_free(&tree->directories);
    free(tree);
}
