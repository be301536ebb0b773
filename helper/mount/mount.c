#include "mount/mount.h"

#include "cache/cache_dir.h"
#include "common/path.h"

#include <errno.h>
#include <fuse_lowlevel.h>

#define MOST_NOTES 10

void mount_wait(struct request *request)
{
    request->is_woken = false;
    request->next = request->mount->waiting;
    request->mount->waiting = request;
}

/* Oldest first. */
static struct request *take_waiting(struct mount *mount, const struct node *node)
{
    struct request *taken = NULL;
    for (struct request **link = &mount->waiting, *request; (request = *link);) {
        if (node && request->node != node) {
            link = &request->next;
            continue;
        }
        *link = request->next;
        request->next = taken;
        taken = request;
    }
    return taken;
}

/* Takes the oldest that has this task or, without one, the oldest that is woken. */
struct request *mount_claim(struct mount *mount, const struct task *task)
{
    struct request **found = NULL;
    for (struct request **link = &mount->waiting; *link; link = &(*link)->next)
        if (task ? (*link)->task == task : (*link)->is_woken)
            found = link;
    struct request *request = found ? *found : NULL;
    if (request)
        *found = request->next;
    return request;
}

/* An attempt may release the lock, so the others stay in the list, where a failure finds them. */
void mount_wake(struct mount *mount, const struct node *node)
{
    for (struct request *request = mount->waiting; request; request = request->next)
        request->is_woken |= request->node == node && !request->task;
    for (struct request *request; (request = mount_claim(mount, NULL));)
        request->attempt(request);
}

void mount_refuse(struct request *request, const struct error *error)
{
    struct active_transfer *active = request->mount->active;
    /* The original would refuse the script too, which may well cope. */
    if (!active->store && error->kind == ERROR_DENIED) {
        fuse_reply_err(request->kernel, EACCES);
        free(request);
        return;
    }
    if (!active->transfer->failed)
        active->transfer->error = *error;
    /* The agent must find the failure even if we are killed as soon as the reader has heard. */
    atomic_thread_fence(memory_order_release);
    active->transfer->failed = true;
    static unsigned notes;
    if (notes++ < MOST_NOTES)
        active_note_once(active, "a read from a mount failed: %s", error->text);
    fuse_reply_err(request->kernel, EIO);
    free(request);
}

void mount_fail(struct mount *mount, const struct node *node, const struct error *error)
{
    mount->last_failure = *error;
    for (struct request *request = take_waiting(mount, node), *next; request; request = next) {
        next = request->next;
        mount_refuse(request, error);
    }
}

struct item *mount_new_item(const struct mount *mount, const struct node *node)
{
    AUTO_FREE char *name = node_path(node);
    struct item *item = item_new(mount->active, name);
    item->entry.size = node->size;
    item->entry.version = text_copy(node_version(node));
    item->is_pinned = true;
    return item;
}

char *mount_entry_path(const struct mount *mount, const char *cache_dir, const struct node *node,
                       const char *what)
{
    const struct active_transfer *active = mount->active;
    AUTO_FREE char *name = node_path(node);
    AUTO_FREE char *path = path_join(active->route->source.path, name);
    AUTO_FREE char *suffix = cache_dir_suffix(what, mount->owner);
    return cache_dir_locate(cache_dir, active->store, &active->route->source, path,
                            S_ISDIR(node->mode) ? "" : node_version(node), suffix);
}
