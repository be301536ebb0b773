#include "engine/archive/extract_cached.h"

#include "common/clock.h"
#include "common/io.h"
#include "engine/archive/setup_program.h"
#include "engine/archive/tree_links.h"
#include "engine/archive/unpack.h"
#include "engine/target/target_tree.h"

#include <fcntl.h>

#define BUSY_PAUSE 0.01

static void set_directory_attributes(const struct mkdirs *directories)
{
    for (size_t i = 0; i < directories->count; i++) {
        const struct directory *directory = directories->all[i];
        if (directory->created && directory->has_source_attributes &&
            chmod(directory->path, directory->mode | S_IRWXU) == 0)
            utimensat(AT_FDCWD, directory->path, directory->times, 0);
    }
}

/* As a transfer of its own, so that the job does not count or record what lands in the cache. */
static int unpack_into(struct item *item, const struct object *object, char *path,
                       struct error *error)
{
    const struct active_transfer *outer = item->active;
    struct transfer transfer = {
        .route = outer->route, .scratch = path, .space_hooks = outer->transfer->space_hooks};
    struct active_transfer inner = {.engine = outer->engine,
                                    .run = outer->run,
                                    .transfer = &transfer,
                                    .route = outer->route,
                                    .source = outer->source,
                                    .sink = outer->sink,
                                    .directory_target = path};
    target_tree_open(&inner);
    int result = unpack_archive(item, object, &inner, error);
    if (transfer.failed) {
        *error = transfer.error;
        result = -1;
    }
    if (result == 0)
        set_directory_attributes(&inner.tree->directories);
    target_tree_free(inner.tree);
    return result;
}

static int fill(struct item *item, const struct object *object, struct cached_tree *tree,
                struct error *error)
{
    struct space_hooks *hooks = item->active->transfer->space_hooks;
    if (hooks->trees->create(hooks, &item->entry, tree, error) < 0 ||
        unpack_into(item, object, tree->path, error) < 0 ||
        setup_program_run(item, tree->path, error) < 0)
        return -1;
    return hooks->trees->add(hooks, &item->entry, tree, error);
}

/* Returns as extract_cached(). With 0, `tree` is set unless the archive is skipped. */
static int obtain(struct item *item, struct cached_tree *tree, struct error *error)
{
    const struct source_operations *source = item->active->source;
    struct space_hooks *hooks = item->active->transfer->space_hooks;
    struct object object;
    bool was_listed = item->entry.version != NULL;
    if (!was_listed && source->describe(item, &object, error) < 0)
        return -1;
    enum admission admission = item_admit(item, error);
    if (admission <= ADMIT_SKIP)
        return admission;
    enum lookup found = hooks->trees->look_up(hooks, &item->entry, tree, &item->cache_lock);
    if (found == LOOKUP_HIT) {
        tree->was_found = true;
        return 0;
    }
    if (found == LOOKUP_BUSY) {
        /* Our peers must not wait with us: the other job may be waiting for one of them. */
        if (item->peers)
            item->peers->withdraw(item);
        clock_sleep(BUSY_PAUSE);
        return 1;
    }
    /* The lock is for one version, and the source may have another by now. */
    if (item->is_remembered && source->inspect) {
        item->is_remembered = false;
        return 1;
    }
    AUTO_FREE char *version = text_copy(item->entry.version);
    if (was_listed && source->describe && source->describe(item, &object, error) < 0)
        return -1;
    if (!text_equal(version, item->entry.version))
        return 1;
    return fill(item, source->describe ? &object : NULL, tree, error);
}

int extract_cached(struct item *item, struct error *error)
{
    struct space_hooks *hooks = item->active->transfer->space_hooks;
    struct cached_tree tree = {0};
    int result = obtain(item, &tree, error);
    io_close(&item->cache_lock);
    if (result == 0 && tree.path) {
        result = tree_links_make(item, &tree, error);
        hooks->landed(hooks, &item->entry);
    }
    hooks->trees->end(hooks, &tree, result == 0 && tree.path);
    return result;
}
