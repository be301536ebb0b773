#include "engine/target/atomic_write.h"

#include "common/clock.h"
#include "common/io.h"
#include "common/path.h"
#include "engine/target/modes.h"
#include "engine/target/publish.h"
#include "engine/target/target_tree.h"
#include "engine/transfer/item_space.h"
#include "fs/acl.h"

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

char *atomic_write_temporary_path(const char *directory, uint64_t number)
{
    return text_format("%s/" TEMPORARY_PREFIX "%0*" PRIx64 TEMPORARY_SUFFIX, directory,
                       TEMPORARY_DIGITS, number);
}

bool atomic_write_is_temporary(const char *name)
{
    return text_starts(name, TEMPORARY_PREFIX) && text_ends(name, TEMPORARY_SUFFIX) &&
           strlen(name) == strlen(TEMPORARY_PREFIX TEMPORARY_SUFFIX) + TEMPORARY_DIGITS;
}

/* No directory may appear yet. Those that will are to inherit group and ACL from this one too. */
char *atomic_write_name_ahead(struct item *item)
{
    const char *target = item->entry.target;
    AUTO_FREE char *parent = path_parent(target);
    AUTO_FREE char *existing = NULL;
    free(path_resolve(parent, &existing));
    item->has_default_acl = acl_has_default(existing);
    uint64_t salt = item->active->tree->salt ^ item->entry.status.st_ino ^
                    clock_to_nanoseconds(item->entry.status.st_ctim);
    return atomic_write_temporary_path(existing, text_hash(target, strlen(target), salt));
}

/* The same for each try of one attempt, so that a later try replaces what a killed one left. */
static char *prepare_name(struct item *item, struct error *error)
{
    struct target_tree *tree = item->active->tree;
    const char *target = item->entry.target;
    if (item->active->transfer->lane == LANE_AHEAD)
        return atomic_write_name_ahead(item);
    if (target_tree_enter(item, error) < 0)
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
    item->may_find_file = !mkdirs_were_created(&tree->directories, parent);
    item->has_default_acl = mkdirs_have_default_acl(&tree->directories, parent);
    return atomic_write_temporary_path(parent, text_hash(target, strlen(target), tree->salt));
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

int atomic_write_open(struct item *item, struct error *error)
{
    return create_temporary(item, NULL, error);
}

int atomic_write_resume(struct item *item, const char *begun, struct error *error)
{
    const struct transfer *transfer = item->active->transfer;
    bool is_ahead = begun && transfer->lane == LANE_AHEAD;
    text_replace(&item->temporary, is_ahead ? text_copy(begun) : prepare_name(item, error));
    if (!item->temporary)
        return -1;
    if (begun && transfer->may_be_rerun)
        text_replace(&item->temporary, text_copy(begun));
    /* If it is gone, what has our name may be of another version. */
    if (begun && !text_equal(begun, item->temporary) && rename(begun, item->temporary) < 0) {
        unlink(begun);
        unlink(item->temporary);
    }
    struct stat status;
    int fd = open(item->temporary, O_RDWR | O_NOFOLLOW | O_CLOEXEC);
    if (fd >= 0 && fstat(fd, &status) == 0 && (uint64_t)status.st_size == item->entry.size)
        return fd;
    io_close(&fd);
    return error_set_kind(error, ERROR_CHANGED, "the unfinished copy of %s is gone",
                          item->entry.target);
}

static int check_digest(const struct item *item, int fd, struct error *error)
{
    struct checksum actual;
    if (item->is_from_archive || !rule_option(item->active->route->rule, OPTION_SHA256))
        return 0;
    if (checksum_of_file(CHECKSUM_SHA256, fd, &actual) < 0)
        return error_system(error, "cannot read back %s", item->entry.target);
    return item_check_sha256(item, &actual, error);
}

static int set_attributes(struct item *item, int fd, const struct timespec *times,
                          struct stat *status)
{
    const char *attempt_id = item->active->transfer->attempt_id;
    if (item->is_shared)
        fsetxattr(fd, ATTEMPT_ID_ATTRIBUTE, attempt_id, strlen(attempt_id), 0);
    if (unless_unsupported(futimens(fd, times)) < 0 || fstat(fd, status) < 0)
        return -1;
    int changed = unless_unsupported(modes_settle(item, fd, status));
    if (changed < 0)
        return -1;
    struct space_hooks *space_hooks = item->active->transfer->space_hooks;
    if (item_is_cached(item))
        space_hooks->add_to_cache(space_hooks, &item->entry, fd, item->temporary);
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
    item->entry.written = result == 0 ? entry_hash_written(&status) : 0;
    bool batched = result == 0 && sync_batch_takes(&active->tree->batch, item, status.st_dev);
    if (result == 0 && !in_scratch && !batched)
        result = unless_unsupported(fsync(fd));
    if (result < 0)
        io_close(&fd);
    else
        result = close(fd);
    if (result == 0 && batched)
        sync_batch_add(&active->tree->batch, item);
    else
        publish_item(item, result);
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
    publish_item(item, 0);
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
    struct mkdirs *directories = &item->active->tree->directories;
    if ((is_link ? make_link(item, &error)
                 : mkdirs_ensure(directories, item->entry.target, &error)) < 0)
        item_failed(item, &error);
    else if (is_link)
        publish_item(item, 0);
    else
        item_landed(item);
}
