#include "engine/archive/tree_links.h"

#include "common/path.h"
#include "engine/target/atomic_write.h"
#include "engine/target/target_tree.h"
#include "engine/transfer/item_space.h"
#include "fs/link_text.h"
#include "fs/tree.h"

#include <errno.h>

struct linking {
    const struct item *archive;
    const struct cached_tree *tree;
    struct error *error;
    int result;
};

static struct item *new_member(const struct linking *linking, const char *name)
{
    struct item *item = item_new_directory(linking->archive->active, name);
    text_replace(&item->entry.source, text_copy(linking->archive->entry.source));
    item->is_from_archive = true;
    item->entry.from_cache = linking->tree->was_found;
    return item;
}

static int link_file(struct item *item, const char *path, struct error *error)
{
    if (atomic_write_link(item, path, error) == 0)
        return 0;
    if (errno == EEXIST && !path_is_directory(item->entry.target)) {
        AUTO_FREE char *url = location_url(&item->active->route->source, item->entry.source);
        error_set(error, "%s and another input would both land on %s; give one its own to=", url,
                  item->entry.target);
    }
    return -1;
}

/* Ends the item, unless it fails. */
static int make_special(struct item *item, struct error *error)
{
    if (item_reserve(item, 0, error) < 0)
        return -1;
    atomic_write_make_special(item);
    return 0;
}

static enum tree_action link_member(void *context, const char *path, const struct stat *status)
{
    struct linking *linking = context;
    struct active_transfer *active = linking->archive->active;
    struct item *item = new_member(linking, path_below(linking->tree->path, path));
    struct entry *entry = &item->entry;
    entry->status = *status;
    if (S_ISDIR(status->st_mode)) {
        target_tree_expect_directory(active, entry->name, status);
    } else if (S_ISLNK(status->st_mode)) {
        entry->kind = ENTRY_LINK;
        entry->link_text = link_text_read(path) ?: text_copy("");
    } else {
        entry->kind = ENTRY_FILE;
        entry->size = (uint64_t)status->st_size;
    }
    linking->result = entry->kind == ENTRY_FILE ? link_file(item, path, linking->error)
                                                : make_special(item, linking->error);
    if (linking->result < 0)
        item_free(item);
    return linking->result < 0 || active->run->cancelled ? TREE_STOP : TREE_ENTER;
}

static int link_whole(const struct linking *linking)
{
    struct tally *tally = &linking->archive->active->transfer->tally;
    struct item *item = new_member(linking, "");
    item->entry.kind = ENTRY_LINK;
    item->entry.link_text = text_copy(linking->tree->path);
    item->entry.status.st_atim.tv_nsec = item->entry.status.st_mtim.tv_nsec = UTIME_OMIT;
    if (make_special(item, linking->error) < 0) {
        item_free(item);
        return -1;
    }
    /* The link, which has been counted as one file, stands for all. */
    tally->files += linking->tree->files - 1;
    tally->bytes += linking->tree->bytes;
    return 0;
}

/* From the cache, a relative link that leaves the tree would lead elsewhere. */
static bool one_link_will_do(const struct item *archive, const struct cached_tree *tree)
{
    struct stat status;
    return archive->active->transfer->has_target_alone && !*archive->entry.name &&
           tree->files > 0 && !tree->has_link_above &&
           lstat(archive->active->directory_target, &status) < 0;
}

int tree_links_make(const struct item *archive, const struct cached_tree *tree, struct error *error)
{
    struct tally *tally = &archive->active->transfer->tally;
    struct linking linking = {archive, tree, error};
    if (tree->has_entries)
        archive->active->has_chosen_entry = true;
    tally->files_found += tree->files;
    tally->bytes_found += tree->bytes;
    tally->cache_hits += tree->was_found ? tree->files : 0;
    tally->cache_bytes += tree->was_found ? tree->bytes : 0;
    if (one_link_will_do(archive, tree))
        return link_whole(&linking);
    if (!tree_visit(tree->path, link_member, &linking) && linking.result == 0)
        return error_set(error, "cannot read all of %s", tree->path);
    return linking.result;
}
