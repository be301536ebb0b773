#include "cache/tree_seal.h"

#include "common/clock.h"
#include "common/path.h"
#include "common/text.h"
#include "fs/link_text.h"
#include "fs/tree.h"

#include <string.h>

struct reading {
    struct cached_tree *tree;
    uint64_t seal;
};

static enum tree_action protect(void *has_failed, const char *path, const struct stat *status)
{
    mode_t mode = (status->st_mode & ACCESSPERMS & ~(mode_t)(S_IWUSR | S_IWGRP | S_IWOTH)) |
                  (S_ISDIR(status->st_mode) ? S_IRUSR | S_IXUSR : S_IRUSR);
    if (!S_ISLNK(status->st_mode) && chmod(path, mode) < 0)
        *(bool *)has_failed = true;
    return TREE_ENTER;
}

static bool visit_with_root(const char *root, tree_visitor *visit, void *context)
{
    struct stat status;
    return lstat(root, &status) == 0 && visit(context, root, &status) == TREE_ENTER &&
           tree_visit(root, visit, context);
}

bool tree_seal_protect(const char *path)
{
    bool has_failed = false;
    return visit_with_root(path, protect, &has_failed) && !has_failed;
}

static bool leads_above(const char *link, const char *name)
{
    AUTO_FREE char *text = link_text_read(link);
    AUTO_FREE char *parent = path_parent(name);
    AUTO_FREE char *inside = text ? link_text_apply(parent, text) : NULL;
    return !inside && !(text && *text == '/');
}

/* Not the change time, which each job's hard links set. */
static enum tree_action add_to_seal(void *context, const char *path, const struct stat *status)
{
    struct reading *reading = context;
    struct cached_tree *tree = reading->tree;
    const char *name = path_below(tree->path, path);
    uint64_t traits[] = {status->st_ino, status->st_mode, (uint64_t)status->st_size,
                         clock_to_nanoseconds(status->st_mtim)};
    /* A sum, since directories are read in no set order. */
    reading->seal += text_hash(traits, sizeof(traits), text_hash(name, strlen(name), 0));
    tree->has_entries |= *name != '\0';
    tree->files += !S_ISDIR(status->st_mode);
    tree->bytes += S_ISREG(status->st_mode) ? (uint64_t)status->st_size : 0;
    tree->has_link_above |= S_ISLNK(status->st_mode) && leads_above(path, name);
    return TREE_ENTER;
}

bool tree_seal_read(struct cached_tree *tree, uint64_t *seal)
{
    struct reading reading = {tree};
    bool is_complete = visit_with_root(tree->path, add_to_seal, &reading);
    *seal = reading.seal;
    return is_complete;
}
