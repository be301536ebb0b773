#include "mount/root.h"

#include "common/clock.h"
#include "mount/names.h"
#include "mount/source.h"

#include <sys/param.h>

#define POLL_INTERVAL 0.001

static int absent(const struct mount *mount, struct error *error)
{
    const struct route *route = mount->active->route;
    AUTO_FREE char *url = location_url(&route->source, route->source.path);
    if (active_needs_match(mount->active))
        return error_set_kind(error, ERROR_ABSENT, "nothing in %s matches the rule", url);
    return error_set_kind(error, ERROR_ABSENT, "%s: no such file or directory", url);
}

/* Lists until there is a name to show. Returns 1 if there is. */
static int has_names(struct mount *mount, struct error *error)
{
    struct node *root = mount->tree.root;
    pthread_mutex_lock(mount->lock);
    const struct folder *folder = node_folder(root);
    while (folder->count == 0 && !folder->is_complete && !root->has_failed) {
        names_load_page(mount, root, PRIORITY_AWAITED);
        pthread_mutex_unlock(mount->lock);
        clock_sleep(POLL_INTERVAL);
        pthread_mutex_lock(mount->lock);
    }
    int result = root->has_failed ? -1 : folder->count > 0;
    if (result < 0)
        *error = mount->last_failure;
    pthread_mutex_unlock(mount->lock);
    return result;
}

static int add_root(struct mount *mount, struct directory_entry *entry, struct error *error)
{
    const struct route *route = mount->active->route;
    AUTO_FREE char *name = location_name(&route->source);
    if (!entry->mode ||
        (S_ISREG(entry->mode) &&
         (route->selection.must_be_directory || !selection_wants(&route->selection, name, false))))
        return absent(mount, error);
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
