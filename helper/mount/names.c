#include "mount/names.h"

#include "common/path.h"
#include "mount/saved_listing.h"
#include "mount/source.h"

#include <string.h>

/* A file system tells only names, and each must then be asked about. */
#define MOST_DESCRIBERS 32U

struct load {
    struct task task;
    struct mount *mount;
    struct node *directory;
    char *path; /* below the source */
    enum priority priority;
    struct directory page;
    bool is_last;
    bool was_saved;

    struct describer {
        struct task task;
        struct load *load;
    } describers[MOST_DESCRIBERS];
    atomic_size_t next_to_describe;
    atomic_uint describing;
    atomic_bool has_failed;
    struct error error;
};

static struct load *load_new(struct mount *mount, struct node *directory,
                             uint64_t (*run)(struct task *task))
{
    struct load *load = memory_new(sizeof(*load));
    *load = (struct load){{.run = run}, mount, directory, node_path(directory)};
    return load;
}

/* Called with the lock held, and releases it. */
static void load_end(struct load *load)
{
    struct mount *mount = load->mount;
    if (load->has_failed) {
        load->directory->has_failed = true;
        mount_fail(mount, load->directory, &load->error);
    }
    mount_wake(mount, load->directory);
    mount->has_advanced(mount, load->directory);
    pthread_mutex_unlock(mount->lock);
    directory_free(&load->page);
    free(load->path);
    free(load);
}

/* A name that the job has been told about stays as it was then. */
static uint64_t add_child(struct load *load, const struct directory_entry *entry)
{
    struct mount *mount = load->mount;
    struct folder *folder = load->directory->folder;
    struct node *node = tree_find(&mount->tree, load->directory, entry->name)
                            ?: tree_add(&mount->tree, load->directory, entry);
    if (node->position && (node->mode & S_IFMT) != (entry->mode & S_IFMT)) {
        AUTO_FREE char *name = path_join(load->path, entry->name);
        active_note_once(mount->active,
                         "%s is both an object and a directory, and the mount shows only the %s",
                         name, S_ISDIR(node->mode) ? "directory" : "object");
    }
    if (node->position || !node->mode)
        return 0;
    size_t count = folder->count;
    *ARRAY_APPEND(folder->children, count) = node;
    node->position = ++folder->count;
    return S_ISREG(node->mode) ? node->size + WEIGHT_OF_A_FILE : 0;
}

static void add_page(struct load *load)
{
    struct mount *mount = load->mount;
    struct folder *folder = load->directory->folder;
    struct directory_entry *entries = load->page.entries;
    for (size_t i = 0; !load->has_failed && i < load->page.count; i++)
        if (!source_shows(mount, load->path, &entries[i]))
            entries[i].mode = 0;
    pthread_mutex_lock(mount->lock);
    uint64_t weight = 0;
    for (size_t i = 0; !load->has_failed && i < load->page.count; i++)
        weight += entries[i].mode ? add_child(load, &entries[i]) : 0;
    folder->weight += weight;
    for (struct node *above = load->directory->parent; above; above = above->parent)
        above->folder->weight += weight;
    folder->pages += !load->has_failed;
    folder->is_loading = false;
    folder->is_complete = load->is_last && !load->has_failed;
    /* After a failure the listing starts again, and adds only what is new. */
    if (load->is_last || load->has_failed) {
        directory_cursor_free(folder->cursor);
        folder->cursor = NULL;
    }
    if (folder->is_complete && !load->was_saved)
        saved_listing_write(mount, load->directory);
    load_end(load);
}

static uint64_t describe_some(struct task *task)
{
    struct load *load = ((struct describer *)task)->load;
    struct error error;
    for (size_t i; (i = load->next_to_describe++) < load->page.count;)
        if (source_must_describe(load->mount, &load->page.entries[i]) &&
            source_describe(load->mount, load->path, &load->page.entries[i], &error) < 0 &&
            !atomic_exchange(&load->has_failed, true))
            load->error = error;
    if (--load->describing == 0)
        add_page(load);
    return TASK_UNMEASURED;
}

static void describe_all(struct load *load)
{
    unsigned count = 0;
    for (size_t i = 0; i < load->page.count && count < MOST_DESCRIBERS; i++)
        count += source_must_describe(load->mount, &load->page.entries[i]);
    load->describing = count = MAX(count, 1);
    for (unsigned i = 0; i < count; i++)
        load->describers[i] = (struct describer){{.run = describe_some}, load};
    /* The last is ours, so the load cannot end while we submit the others. */
    for (unsigned i = 1; i < count; i++)
        active_submit(load->mount->active, &load->describers[i].task, load->priority);
    describe_some(&load->describers[0].task);
}

static uint64_t read_page(struct task *task)
{
    struct load *load = (struct load *)task;
    struct active_transfer *active = load->mount->active;
    struct directory_cursor **cursor = &load->directory->folder->cursor;
    load->is_last = load->was_saved =
        !*cursor && saved_listing_read(load->mount, load->directory, &load->page);
    if (!load->was_saved) {
        int more = directory_read_page(active->engine, active->route, load->path, cursor,
                                       &load->page, &load->error);
        load->is_last = more == 0;
        load->has_failed = more < 0;
    }
    if (!load->was_saved && !active->store && load->directory->parent && !load->has_failed &&
        !load->page.exists) {
        AUTO_FREE char *path = path_join(active->route->source.path, load->path);
        load->has_failed = error_set(&load->error, "%s was removed while it was mounted", path);
    }
    for (size_t i = 0; active->store && i < load->page.count; i++)
        source_complete_object(&load->page.entries[i]);
    if (!load->was_saved && !load->has_failed)
        describe_all(load);
    else
        add_page(load);
    return TASK_UNMEASURED;
}

void names_load_page(struct mount *mount, struct node *directory, enum priority priority)
{
    struct folder *folder = node_folder(directory);
    if (folder->is_complete || folder->is_loading)
        return;
    folder->is_loading = true;
    struct load *load = load_new(mount, directory, read_page);
    load->priority = priority;
    active_submit(mount->active, &load->task, priority);
}

static uint64_t describe_one(struct task *task)
{
    struct load *load = (struct load *)task;
    struct mount *mount = load->mount;
    struct directory_entry *entry = load->page.entries;
    load->has_failed = source_describe(mount, load->path, entry, &load->error) < 0;
    if (!source_shows(mount, load->path, entry))
        entry->mode = 0;
    pthread_mutex_lock(mount->lock);
    if (!load->has_failed && !tree_find(&mount->tree, load->directory, entry->name))
        tree_add(&mount->tree, load->directory, entry);
    load_end(load);
    return TASK_UNMEASURED;
}

void names_look_up(struct mount *mount, struct node *directory, const char *name)
{
    struct load *load = load_new(mount, directory, describe_one);
    ARRAY_APPEND(load->page.entries, load->page.count)->name = text_copy(name);
    active_submit(mount->active, &load->task, PRIORITY_AWAITED);
}
