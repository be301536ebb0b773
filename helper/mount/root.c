#include "mount/root.h"

#include "common/clock.h"
#include "mount/names.h"
#include "mount/source.h"

#include <sys/param.h>

#define POLL_INTERVAL 0.001
/* A filter that has matched nothing in this many listings does not hold up the script further. */
#define MOST_PAGES 64

static int absent(const struct mount *mount, struct error *error)
{
    const struct route *route = mount->active->route;
    AUTO_FREE char *url = location_url(&route->source, route->source.path);
    if (active_needs_match(mount->active))
        return error_set_kind(error, ERROR_ABSENT, "nothing in %s matches the rule", url);
    return error_set_kind(error, ERROR_ABSENT, "%s: no such file or directory", url);
}

static bool is_chosen(const struct mount *mount, const struct node *directory)
{
    AUTO_FREE char *name = node_path(directory);
    return selection_wants(&mount->active->route->selection, name, true);
}

/* Called with the lock held. */
static void wait_for_page(struct mount *mount, struct node *directory)
{
    const struct folder *folder = node_folder(directory);
    for (uint32_t pages = folder->pages; folder->pages == pages && !directory->has_failed;) {
        names_load_page(mount, directory, PRIORITY_AWAITED);
        pthread_mutex_unlock(mount->lock);
        clock_sleep(POLL_INTERVAL);
        pthread_mutex_lock(mount->lock);
    }
}

/* Whether there is a name that counts, or may be: past `pages_left` we stop looking. */
static bool search(struct mount *mount, struct node *directory, int *pages_left)
{
    const struct folder *folder = node_folder(directory);
    for (uint32_t seen = 0; !directory->has_failed;) {
        for (uint32_t i = seen; i < folder->count; i++)
            if (!S_ISDIR(folder->children[i]->mode) || !active_needs_match(mount->active))
                return true;
        for (; seen < folder->count; seen++)
            if (is_chosen(mount, folder->children[seen]) ||
                search(mount, folder->children[seen], pages_left))
                return true;
        if (folder->is_complete)
            return false;
        if ((*pages_left)-- <= 0)
            return true;
        wait_for_page(mount, directory);
    }
    return true;
}

/* Lists until there is something to show. Returns 1 if there is. */
static int has_names(struct mount *mount, struct error *error)
{
    struct node *root = mount->tree.root;
    int pages_left = MOST_PAGES;
    pthread_mutex_lock(mount->lock);
    int result = search(mount, root, &pages_left);
    if (root->has_failed) {
        *error = mount->last_failure;
        result = -1;
    }
    pthread_mutex_unlock(mount->lock);
    return result;
}

static int add_root(struct mount *mount, struct directory_entry *entry, struct error *error)
{
    const struct route *route = mount->active->route;
    AUTO_FREE char *name = location_name(&route->source);
    if (!entry->mode || (S_ISREG(entry->mode) && route->selection.must_be_directory))
        return absent(mount, error);
    if (S_ISREG(entry->mode) && !selection_wants(&route->selection, name, false))
        return error_set_kind(error, ERROR_ABSENT, "the rule's filters leave out %s", name);
    if (!S_ISREG(entry->mode) && !S_ISDIR(entry->mode))
        return error_set(error, "%s is a socket, a pipe or a device", route->source.path);
    tree_add(&mount->tree, NULL, entry);
    bool must_list = S_ISDIR(entry->mode) && active_needs_match(mount->active);
    int found = must_list ? has_names(mount, error) : 1;
    return found == 0 ? absent(mount, error) : MIN(found, 0);
}

int root_find(struct mount *mount, struct error *error)
{
    const struct active_transfer *active = mount->active;
    const struct route *route = active->route;
    struct directory_entry entry = {"", S_IFDIR, .modified = {time(NULL)}};
    /* The first page of a prefix is needed anyway, and shows whether there is one. */
    if (active->store && active->store->operations->list &&
        (route->selection.must_be_directory || !*route->source.path)) {
        source_complete_object(&entry);
        tree_add(&mount->tree, NULL, &entry);
        int found = has_names(mount, error);
        if (found != 0 || (!*route->source.path && !active_needs_match(active)))
            return found < 0 ? -1 : 0;
        if (active_needs_match(active))
            return absent(mount, error);
    }
    int result =
        source_describe(mount, "", &entry, error) < 0 ? -1 : add_root(mount, &entry, error);
    free(entry.version);
    return result;
}
