#include "mount/life.h"

#include "engine/engine.h"
#include "mount/fetch.h"
#include "mount/killed_readers.h"
#include "mount/prefetch.h"
#include "mount/root.h"
#include "mount/whole_check.h"

static void advance(struct mount *mount, struct node *node)
{
    if (S_ISREG(node->mode) && node_is_large(node))
        whole_check_advance(mount, node);
    prefetch_advance(mount, node);
}

int life_open(struct mount *mount, struct engine *engine, struct transfer *transfer,
              struct error *error)
{
    mount->will_fetch = whole_check_note_fetch;
    mount->has_advanced = advance;
    if (!(mount->active = engine_open(engine, transfer, error)))
        return -1;
    mount->active->source_exists = true;
    if (root_find(mount, error) < 0)
        return -1;
    pthread_mutex_lock(mount->lock);
    prefetch_start(mount);
    pthread_mutex_unlock(mount->lock);
    return 0;
}

void life_tick(struct mount *mount)
{
    struct error error;
    bool hangs = stall_watch_check(&mount->stall, mount->active, &error) < 0;
    pthread_mutex_lock(mount->lock);
    if (hangs)
        mount_fail(mount, NULL, &error);
    killed_readers_release(mount);
    fetch_resume_sweeps(mount);
    pthread_mutex_unlock(mount->lock);
}
