#include "fs/tree.h"

#include "common/io.h"
#include "common/path.h"
#include "common/text.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

/* Each level holds a descriptor. */
#define DEEPEST 256

struct walk {
    int root;
    dev_t device;
    struct buffer path;
    tree_visitor *visit;
    void *context;
    bool complete;
    bool stopped;
    bool lifted; /* a deep directory was moved up to the root */
    int failure;
};

static DIR *open_directory(const struct walk *walk, int parent, const char *name, bool may_unlock)
{
    struct stat status;
    if (fstatat(parent, name, &status, AT_SYMLINK_NOFOLLOW) < 0 || !S_ISDIR(status.st_mode) ||
        status.st_dev != walk->device)
        return NULL;
    if (may_unlock && (status.st_mode & S_IRWXU) != S_IRWXU &&
        fchmodat(parent, name, status.st_mode | S_IRWXU, AT_SYMLINK_NOFOLLOW) < 0)
        return NULL;
    int fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    return fd < 0 ? NULL : fdopendir(fd);
}

static const struct dirent *next_child(DIR *listing)
{
    const struct dirent *child;
    while ((child = readdir(listing)) &&
           (text_equal(child->d_name, ".") || text_equal(child->d_name, "..")))
        continue;
    return child;
}

static void remove_entry(struct walk *walk, int parent, const char *name, int depth)
{
    if (unlinkat(parent, name, 0) == 0 || errno == ENOENT)
        return;
    DIR *listing = open_directory(walk, parent, name, true);
    if (listing && depth >= DEEPEST) {
        char shallow[17];
        text_random(shallow, sizeof(shallow));
        closedir(listing);
        walk->lifted |= renameat(parent, name, walk->root, shallow) == 0;
        return;
    }
    for (const struct dirent *child; listing && (child = next_child(listing));)
        remove_entry(walk, dirfd(listing), child->d_name, depth + 1);
    if (listing)
        closedir(listing);
    if (unlinkat(parent, name, AT_REMOVEDIR) < 0)
        walk->failure = errno;
}

/* The directory stays, so it gets its mode back. */
static void remove_child(struct walk *walk, int parent, const char *name)
{
    struct stat status;
    if (unlinkat(parent, name, 0) == 0)
        return;
    bool unlocked = fstat(parent, &status) == 0 && !(status.st_mode & S_IWUSR) &&
                    fchmod(parent, status.st_mode | S_IWUSR) == 0;
    remove_entry(walk, parent, name, 0);
    if (unlocked)
        fchmod(parent, status.st_mode);
}

static void visit_children(struct walk *walk, int parent, const char *name, int depth, bool skims)
{
    DIR *listing = depth < DEEPEST ? open_directory(walk, parent, name, false) : NULL;
    if (!listing) {
        walk->complete = false;
        return;
    }
    size_t length = walk->path.length;
    for (const struct dirent *child; !walk->stopped && (child = next_child(listing));) {
        if (skims && child->d_type == DT_REG)
            continue;
        struct stat status;
        buffer_add_char(&walk->path, '/');
        buffer_add_text(&walk->path, child->d_name);
        enum tree_action action = TREE_LEAVE;
        if (fstatat(dirfd(listing), child->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0)
            action = walk->visit(walk->context, walk->path.data, &status);
        else
            walk->complete = false;
        if (action == TREE_STOP)
            walk->stopped = true;
        else if (action == TREE_REMOVE)
            remove_child(walk, dirfd(listing), child->d_name);
        else if (action != TREE_LEAVE && S_ISDIR(status.st_mode))
            visit_children(walk, dirfd(listing), child->d_name, depth + 1,
                           skims || action == TREE_SKIM);
        buffer_truncate(&walk->path, length);
    }
    closedir(listing);
}

static int open_root(const char *path, struct walk *walk)
{
    struct stat status;
    walk->root = open(path, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (walk->root >= 0 && fstat(walk->root, &status) == 0)
        walk->device = status.st_dev;
    return walk->root;
}

bool tree_visit(const char *root, tree_visitor *visit, void *context)
{
    struct walk walk = {.visit = visit, .context = context, .complete = true};
    AUTO_CLOSE int fd = open_root(root, &walk);
    if (fd < 0)
        return errno == ENOENT;
    buffer_add_text(&walk.path, root);
    visit_children(&walk, fd, ".", 0, false);
    buffer_free(&walk.path);
    return walk.complete;
}

static enum tree_action find_file(void *found, const char *path, const struct stat *status)
{
    (void)path;
    *(bool *)found |= !S_ISDIR(status->st_mode);
    return *(bool *)found ? TREE_STOP : TREE_ENTER;
}

bool tree_has_files(const char *root)
{
    bool found = false;
    AUTO_FREE char *inside = text_format("%s/.", root);
    return path_is_directory(root) && (!tree_visit(inside, find_file, &found) || found);
}

int tree_empty(const char *path, struct error *error)
{
    struct walk walk = {.lifted = true};
    AUTO_CLOSE int fd = open_root(path, &walk);
    if (fd < 0)
        return errno == ENOENT ? 0 : error_system(error, "cannot remove %s", path);
    while (walk.lifted) {
        DIR *listing = open_directory(&walk, AT_FDCWD, path, true);
        walk.lifted = false;
        walk.failure = listing ? 0 : errno;
        for (const struct dirent *child; listing && (child = next_child(listing));)
            remove_entry(&walk, dirfd(listing), child->d_name, 0);
        if (listing)
            closedir(listing);
    }
    errno = walk.failure;
    return walk.failure ? error_system(error, "cannot remove all of %s", path) : 0;
}
