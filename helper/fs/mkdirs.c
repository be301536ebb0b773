#include "fs/mkdirs.h"

#include "common/path.h"
#include "common/text.h"
#include "fs/acl.h"

#include <errno.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int compare(const void *left, const void *right)
{
    return strcmp(((const struct directory *)left)->path, ((const struct directory *)right)->path);
}

/* Takes the lock, and leaves it held. */
static struct directory *lock_entry(struct mkdirs *directories, const char *path)
{
    pthread_mutex_lock(&directories->lock);
    struct directory **found =
        tfind(&(struct directory){.path = (char *)path}, &directories->tree, compare);
    if (found)
        return *found;
    struct directory *directory = memory_new(sizeof(*directory));
    directory->path = text_copy(path);
    memory_checked(tsearch(directory, &directories->tree, compare));
    *ARRAY_APPEND(directories->all, directories->count) = directory;
    return directory;
}

void mkdirs_init(struct mkdirs *directories)
{
    *directories = (struct mkdirs){0};
    pthread_mutex_init(&directories->lock, NULL);
}

void mkdirs_trust(struct mkdirs *directories, const char *path)
{
    lock_entry(directories, path)->verified = true;
    pthread_mutex_unlock(&directories->lock);
}

void mkdirs_set_source_attributes(struct mkdirs *directories, const char *path,
                                  const struct stat *source)
{
    struct directory *directory = lock_entry(directories, path);
    directory->has_source_attributes = true;
    directory->mode = source->st_mode & (ACCESSPERMS | S_ISVTX);
    directory->times[0] = source->st_atim;
    directory->times[1] = source->st_mtim;
    pthread_mutex_unlock(&directories->lock);
}

void mkdirs_make_writable(struct mkdirs *directories, const char *path)
{
    struct stat status;
    if (lstat(path, &status) < 0 || !S_ISDIR(status.st_mode) || (status.st_mode & S_IWUSR) ||
        chmod(path, (status.st_mode & ALLPERMS) | S_IWUSR) < 0)
        return;
    lock_entry(directories, path)->was_read_only = true;
    pthread_mutex_unlock(&directories->lock);
}

bool mkdirs_were_created(struct mkdirs *directories, const char *path)
{
    bool created = lock_entry(directories, path)->created;
    pthread_mutex_unlock(&directories->lock);
    return created;
}

bool mkdirs_have_source_attributes(struct mkdirs *directories, const char *path)
{
    bool has_source_attributes = lock_entry(directories, path)->has_source_attributes;
    pthread_mutex_unlock(&directories->lock);
    return has_source_attributes;
}

void mkdirs_replace_link(struct mkdirs *directories, const char *path)
{
    lock_entry(directories, path)->replaces_link = true;
    pthread_mutex_unlock(&directories->lock);
}

bool mkdirs_have_default_acl(struct mkdirs *directories, const char *path)
{
    if (!directories->heeds_acls)
        return false;
    struct directory *directory = lock_entry(directories, path);
    bool is_known = directory->knows_acl;
    bool has_one = directory->has_default_acl;
    pthread_mutex_unlock(&directories->lock);
    if (is_known)
        return has_one;
    has_one = acl_has_default(path);
    pthread_mutex_lock(&directories->lock);
    directory->knows_acl = true;
    directory->has_default_acl = has_one;
    pthread_mutex_unlock(&directories->lock);
    return has_one;
}

/* Another thread may be ahead of us, but unlink() removes no directory. */
static void remove_link(const char *path)
{
    struct stat status;
    if (lstat(path, &status) == 0 && S_ISLNK(status.st_mode))
        unlink(path);
}

static int check_existing(const char *path, struct error *error)
{
    int cause = errno;
    struct stat status;
    if (lstat(path, &status) < 0) {
        errno = cause;
        return error_system(error, "cannot create the directory %s", path);
    }
    if (S_ISLNK(status.st_mode))
        return error_set(error, "%s is a symbolic link, and nothing is written through one", path);
    if (!S_ISDIR(status.st_mode))
        return error_set(error, "%s is a file, where a directory is needed", path);
    return 0;
}

int mkdirs_ensure(struct mkdirs *directories, const char *path, struct error *error)
{
    struct directory *directory = lock_entry(directories, path);
    bool verified = directory->verified;
    bool replaces_link = directory->replaces_link;
    mode_t mode = directory->has_source_attributes ? directory->mode : ACCESSPERMS;
    directory->touched = true;
    directory->is_provisional = false;
    pthread_mutex_unlock(&directories->lock);
    if (verified)
        return 0;

    AUTO_FREE char *parent = path_parent(path);
    if (strlen(parent) < strlen(path) && mkdirs_ensure(directories, parent, error) < 0)
        return -1;
    if (replaces_link)
        remove_link(path);
    bool inherits_acl = mkdirs_have_default_acl(directories, parent);
    mode_t mode_for_acl = inherits_acl ? acl_directory_mode(mode) : 0;
    bool created = mkdir(path, (mode_for_acl ?: mode) | S_IRWXU) == 0;
    if (!created && check_existing(path, error) < 0)
        return -1;
    pthread_mutex_lock(&directories->lock);
    directory->verified = true;
    if (created) {
        directory->created = directory->knows_acl = true;
        directory->has_default_acl = inherits_acl;
        directory->mode_is_from_acl = mode_for_acl != 0;
    }
    pthread_mutex_unlock(&directories->lock);
    return 0;
}

void mkdirs_mark_provisional(struct mkdirs *directories, const char *path)
{
    struct directory *directory = lock_entry(directories, path);
    bool ours = directory->is_provisional = directory->created;
    pthread_mutex_unlock(&directories->lock);
    AUTO_FREE char *parent = path_parent(path);
    if (ours)
        mkdirs_mark_provisional(directories, parent);
}

void mkdirs_remove_provisional(struct mkdirs *directories)
{
    for (bool dropped = true; dropped;) {
        dropped = false;
        for (size_t i = 0; i < directories->count; i++) {
            struct directory *directory = directories->all[i];
            if (directory->is_provisional && rmdir(directory->path) == 0) {
                *directory = (struct directory){directory->path};
                dropped = true;
            }
        }
    }
}

static void free_directory(void *directory)
{
    free(((struct directory *)directory)->path);
    free(directory);
}

void mkdirs_free(struct mkdirs *directories)
{
    tdestroy(directories->tree, free_directory);
    free(directories->all);
    pthread_mutex_destroy(&directories->lock);
}
