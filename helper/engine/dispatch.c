#include "engine/dispatch.h"

#include "common/clock.h"
#include "common/io.h"
#include "engine/archive/extract.h"
#include "engine/archive/pack.h"
#include "engine/target/atomic_write.h"
#include "engine/transfer/item_space.h"
#include "engine/transfer/parts.h"

#define BUSY_PAUSE 0.01

/* Returns whether the item must be fetched; if not, it has been ended or queued again. */
static bool misses_cache(struct item *item)
{
    struct error error;
    int found = atomic_write_take_cached(item, &error);
    if (found == LOOKUP_BUSY && item->peer_copy)
        return true;
    /* Our peers must not wait with us: the other job may be waiting for one of them. */
    if (found == LOOKUP_BUSY && item->peers)
        item->peers->withdraw(item);
    if (found < 0) {
        item_failed(item, &error);
    } else if (found == LOOKUP_BUSY ||
               (found == LOOKUP_MISS && item->is_remembered && item->active->source->inspect)) {
        /* Waiting in the queue leaves the worker free for the parts that others wait for. */
        clock_sleep(found == LOOKUP_BUSY ? BUSY_PAUSE : 0);
        io_close(&item->cache_lock);
        item->is_remembered &= found == LOOKUP_BUSY;
        item_submit(item);
    } else if (found == LOOKUP_MISS) {
        return true;
    }
    return false;
}

/* Returns whether the item goes on; if not, it has been ended. */
static bool clear_to_move(struct item *item)
{
    struct error error;
    const struct source_operations *source = item->active->source;
    bool is_known = item->active->packing || item->entry.saved || item->peer_copy ||
                    (item->is_remembered && item_is_cached(item));
    enum admission admission =
        source->inspect && !is_known ? source->inspect(item, &error) : ADMIT_MOVE;
    /* An object named by itself is admitted once its size has arrived. */
    if (admission == ADMIT_MOVE &&
        (source->inspect || (*item->entry.name && !item->is_unseen) || item->entry.version))
        admission = item_admit(item, &error);
    if (admission == ADMIT_FAIL)
        item_failed(item, &error);
    else if (admission == ADMIT_SKIP)
        item_free(item);
    return admission == ADMIT_MOVE;
}

uint64_t dispatch_item(struct task *task)
{
    struct item *item = (struct item *)task;
    struct active_transfer *active = item->active;
    if (active->run->cancelled) {
        item_free(item);
        return TASK_UNMEASURED;
    }
    item->entry.is_archive |=
        item->entry.kind != ENTRY_DIRECTORY && rule_option(active->route->rule, OPTION_EXTRACT);
    if (!clear_to_move(item))
        return 0;
    /* It may have been replaced since it was admitted. */
    if (active->transfer->lane == LANE_AHEAD && item->entry.size < SMALLEST_AHEAD) {
        item_free(item);
        return TASK_UNMEASURED;
    }
    if (item->entry.is_archive) {
        if (!active->packing)
            extract_item(item);
        else if (item_reserve_whole(item))
            pack_item(item);
        return TASK_UNMEASURED;
    }
    uint64_t size = item->entry.size;
    /* What is cached takes no more space, so only the process that fetches it reserves any. */
    bool asks_cache = item_is_cached(item) && item->entry.version;
    if (!item_is_cached(item) && !item_reserve_whole(item))
        return TASK_UNMEASURED;
    if (size > LARGE_FILE && !item->is_large) {
        item_submit_as_large(item);
        return TASK_UNMEASURED;
    }
    if (asks_cache && (!misses_cache(item) || !item_reserve_whole(item)))
        return TASK_UNMEASURED;
    if (item->is_large || !*item->entry.name)
        size = TASK_UNMEASURED;
    active->sink->write(item);
    return size;
}
