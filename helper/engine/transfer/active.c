#include "engine/transfer/active.h"

#include "common/clock.h"
#include "common/path.h"
#include "engine/archive/pack.h"
#include "engine/source/links.h"
#include "engine/source/listing.h"
#include "engine/source/vanished.h"
#include "engine/source/walk.h"
#include "engine/target/atomic_write.h"
#include "engine/target_ops.h"
#include "engine/transfer/manifest.h"

#include <stdlib.h>

static bool reads_source(const struct active_transfer *active)
{
    return active->transfer->mode == TRANSFER_MOVE || active->transfer->mode == TRANSFER_LIST;
}

void active_aim(struct active_transfer *active)
{
    const struct location *target = &active->route->target;
    active->directory_target = text_copy(target->path);
    active->file_target = route_file_target(active->route);
    if (target->scheme == SCHEME_FILE && reads_source(active))
        active->landing = atomic_write_new(active);
    if (rule_option(active->route->rule, OPTION_PACK) && reads_source(active))
        active->packing = packing_new();
    if (active->route->source.scheme == SCHEME_FILE && reads_source(active))
        active->links = links_new(active);
}

unsigned active_connections(const struct active_transfer *active)
{
    const char *option = rule_option(active->route->rule, OPTION_CONNECTIONS);
    return option ? (unsigned)strtoul(option, NULL, 10) : active->engine->settings->connections;
}

bool active_needs_match(const struct active_transfer *active)
{
    return selection_is_glob(&active->route->selection) ||
           active->route->selection.include.count > 0;
}

struct indexed_task {
    struct task task;
    size_t index;
};

static uint64_t run_indexed(struct task *task)
{
    struct active_transfer *active = task->owner;
    const struct transfer *transfer = active->transfer;
    size_t index = ((struct indexed_task *)task)->index;
    struct error error;
    free(task);
    if (!active->cancelled && transfer->work(transfer->context, index, &error) < 0)
        active_fail(active, &error);
    return 0;
}

static void submit_each(struct active_transfer *active)
{
    for (size_t i = 0; i < active->transfer->work_count && !active->cancelled; i++) {
        struct indexed_task *task = memory_new(sizeof(*task));
        *task = (struct indexed_task){{.run = run_indexed}, i};
        active_submit(active, &task->task, PRIORITY_FILE);
        pool_keep_up(active->pool);
    }
}

static uint64_t begin(struct task *task)
{
    struct active_transfer *active = task->owner;
    struct error error;
    if (route_check_archive_name(active->route, &error) < 0) {
        active_fail(active, &error);
    } else if (active->transfer->mode == TRANSFER_EACH) {
        submit_each(active);
    } else if (!reads_source(active)) {
        if (active->transfer->mode == TRANSFER_CHECK && target_writable(active, &error) < 0)
            active_fail(active, &error);
    } else if (active->transfer->manifest) {
        manifest_feed(active);
    } else if (active->route->source.scheme == SCHEME_FILE) {
        walk_source(active);
    } else {
        listing_source(active);
    }
    return TASK_UNMEASURED;
}

void active_start(struct active_transfer *active)
{
    active->started = clock_monotonic();
    active->first_task.run = begin;
    active_submit(active, &active->first_task, PRIORITY_LISTING);
}

void active_submit(struct active_transfer *active, struct task *task, enum priority priority)
{
    task->owner = active;
    active->tasks++;
    pool_submit(active->pool, task, priority);
}

void active_note_once(struct active_transfer *active, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    AUTO_FREE char *text = text_vformat(format, arguments);
    va_end(arguments);
    struct engine *engine = active->engine;
    pthread_mutex_lock(&engine->lock);
    bool is_new = text_set_add(&engine->noted, text);
    pthread_mutex_unlock(&engine->lock);
    if (is_new)
        engine->note("%s", text);
}

void active_fail(struct active_transfer *active, const struct error *error)
{
    struct engine *engine = active->engine;
    pthread_mutex_lock(&engine->lock);
    if (!active->transfer->failed)
        active->transfer->error = *error;
    active->transfer->failed = true;
    for (size_t i = 0; i < engine->active_count && error->kind != ERROR_CANCELLED; i++)
        engine->actives[i].cancelled = true;
    pthread_mutex_unlock(&engine->lock);
}

void active_absent(struct active_transfer *active, const struct error *error)
{
    active->transfer->absent = true;
    if (rule_option(active->route->rule, OPTION_OPTIONAL))
        active->transfer->error = *error;
    else
        active_fail(active, error);
}

static void close_flow(struct active_transfer *active)
{
    struct transfer *transfer = active->transfer;
    struct error error;
    if (active->cancelled) {
        error_set_kind(&error, ERROR_CANCELLED, "interrupted");
        active_fail(active, &error);
    } else if (!active->packed && walk_check_whole(active, &error) < 0) {
        active_fail(active, &error);
    } else if (reads_source(active) && !active->source_exists && !transfer->absent) {
        AUTO_FREE char *root = location_url(&active->route->source, active->route->source.path);
        if (active->route->selection.include.count > 0)
            error_set_kind(&error, ERROR_ABSENT,
                           "nothing in %s matches include=", active->route->rule->path);
        else if (active_needs_match(active))
            error_set_kind(&error, ERROR_ABSENT, "nothing in %s matches %s", root,
                           active->route->rule->path);
        else
            error_set_kind(&error, ERROR_ABSENT, "%s: no such key or prefix (NoSuchKey)", root);
        active_absent(active, &error);
    }
    if (active->landing && transfer->mode == TRANSFER_MOVE)
        atomic_write_finish(active->landing);
}

/* When the tasks run out, closing may add a last round of them. */
void active_task_finished(void *owner)
{
    struct active_transfer *active = owner;
    if (--active->tasks > 0)
        return;
    if (active->packing && !active->packed && active->source_exists) {
        active->packed = true;
        packing_submit(active);
        return;
    }
    if (!active->closing) {
        active->closing = true;
        active->tasks++;
        close_flow(active);
        if (--active->tasks > 0)
            return;
    }
    struct engine *engine = active->engine;
    active->transfer->seconds = clock_monotonic() - active->started;
    pthread_mutex_lock(&engine->lock);
    if (--engine->unfinished == 0)
        pthread_cond_signal(&engine->finished);
    pthread_mutex_unlock(&engine->lock);
}

void active_free(struct active_transfer *active)
{
    atomic_write_free(active->landing);
    packing_free(active->packing);
    links_free(active->links);
    vanished_free(active->vanished);
    free(active->own_target);
    free(active->directory_target);
    free(active->file_target);
}
