#include "engine/lifecycle.h"

#include "common/clock.h"
#include "common/path.h"
#include "engine/archive/libarchive.h"
#include "engine/archive/pack.h"
#include "engine/dispatch.h"
#include "engine/endpoint_kinds.h"
#include "engine/source/from_list.h"
#include "engine/source/from_manifest.h"
#include "engine/source/from_saved.h"
#include "engine/source/links.h"
#include "engine/source/vanished.h"
#include "engine/source/walk.h"
#include "engine/target/target_tree.h"

static bool reads_source(const struct active_transfer *active)
{
    return active->transfer->mode == TRANSFER_MOVE || active->transfer->mode == TRANSFER_LIST;
}

void lifecycle_prepare(struct active_transfer *active)
{
    const struct location *target = &active->route->target;
    active->source = source_for(&active->route->source);
    active->sink = sink_for(active->transfer);
    active->dispatch = dispatch_item;
    active->directory_target = text_copy(target->path);
    active->file_target = route_file_target(active->route);
    if (!reads_source(active))
        return;
    if (active->sink->open)
        active->sink->open(active);
    if (rule_option(active->route->rule, OPTION_PACK)) {
        active->packing = packing_new();
        active->add_to_archive = packing_add;
    }
    if (active->source->is_file_system)
        active->links = links_new(active);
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
    if (!active->run->cancelled && transfer->work(transfer->context, index, &error) < 0)
        active_fail(active, &error);
    return 0;
}

static void submit_each(struct active_transfer *active)
{
    for (size_t i = 0; i < active->transfer->work_count && !active->run->cancelled; i++) {
        struct indexed_task *task = memory_new(sizeof(*task));
        *task = (struct indexed_task){{.run = run_indexed}, i};
        active_submit(active, &task->task, PRIORITY_FILE);
        pool_keep_up(active->pool);
    }
}

static int check_writable(struct active_transfer *active, struct error *error)
{
    if (rule_option(active->route->rule, OPTION_PACK) && libarchive_load(error) < 0)
        return -1;
    return active->sink->check_writable(active, error);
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
        if (active->transfer->mode == TRANSFER_CHECK && check_writable(active, &error) < 0)
            active_fail(active, &error);
    } else if (active->transfer->saved) {
        from_saved_submit(active);
    } else if (active->transfer->manifest) {
        from_manifest_submit(active);
    } else if (active->route->selection.list) {
        from_list_submit(active);
    } else {
        active->source->list(active);
    }
    return TASK_UNMEASURED;
}

void lifecycle_start(struct active_transfer *active)
{
    active->started = clock_monotonic();
    active->first_task.run = begin;
    active_submit(active, &active->first_task, PRIORITY_LISTING);
}

static bool lacks_included_entries(const struct active_transfer *active)
{
    /* With split, another node may have the archive that holds them. */
    return active->route->entries.include.count > 0 && active->transfer->mode == TRANSFER_MOVE &&
           !rule_option(active->route->rule, OPTION_SPLIT) && !active->has_chosen_entry;
}

static void describe_absence(const struct active_transfer *active, struct error *error)
{
    const struct route *route = active->route;
    const char *path = route->source.path;
    AUTO_FREE char *root = location_url(&route->source, path);
    if (route->selection.list)
        error_set_kind(error, ERROR_ABSENT, "%s selects no file in %s",
                       file_list_path(route->selection.list), root);
    else if (route->selection.include.count > 0 || active->source_exists)
        error_set_kind(error, ERROR_ABSENT, "nothing in %s matches include=",
                       active->source_exists ? root : route->rule->path);
    else if (active_needs_match(active))
        error_set_kind(error, ERROR_ABSENT, "nothing in %s matches %s", root, route->rule->path);
    else if (location_can(&route->source, SCHEME_HAS_REVISIONS))
        error_set_kind(
            error, ERROR_ABSENT, "%s: the repository has no such file or directory%s", root,
            path_below("blob", path) || path_below("tree", path) || path_below("resolve", path)
                ? "; write hf://OWNER/NAME@REVISION/PATH, without blob/, tree/ or resolve/"
                : "");
    else
        error_set_kind(error, ERROR_ABSENT, "%s: no such key or prefix (NoSuchKey)", root);
}

static void close_transfer(struct active_transfer *active)
{
    struct transfer *transfer = active->transfer;
    struct error error;
    if (active->run->cancelled) {
        error_set_kind(&error, ERROR_CANCELLED, "interrupted");
        active_fail(active, &error);
    } else if ((!active->packed && walk_check_whole(active, &error) < 0) ||
               from_list_conclude(active, &error) < 0) {
        active_fail(active, &error);
    } else if (reads_source(active) && !transfer->absent &&
               (!active->source_exists || lacks_included_entries(active))) {
        describe_absence(active, &error);
        active_absent(active, &error);
    }
    if (active->sink->finish && transfer->mode == TRANSFER_MOVE && transfer->lane != LANE_AHEAD)
        active->sink->finish(active);
}

/* When the tasks run out, closing may add a last round of them. */
void lifecycle_task_finished(void *owner)
{
    struct active_transfer *active = owner;
    bool is_open = active->is_open;
    if (--active->tasks > 0 || is_open)
        return;
    if (active->packing && !active->packed && active->source_exists) {
        active->packed = true;
        packing_submit(active);
        return;
    }
    if (!active->closing) {
        active->closing = true;
        active->tasks++;
        close_transfer(active);
        if (--active->tasks > 0)
            return;
    }
    struct run *run = active->run;
    active->transfer->seconds = clock_monotonic() - active->started;
    pthread_mutex_lock(&run->lock);
    if (--run->unfinished == 0)
        pthread_cond_signal(&run->finished);
    pthread_mutex_unlock(&run->lock);
}

bool lifecycle_is_abandoned(void *owner)
{
    return ((struct active_transfer *)owner)->run->abandoned;
}

void lifecycle_free(struct active_transfer *active)
{
    target_tree_free(active->tree);
    packing_free(active->packing);
    links_free(active->links);
    vanished_free(active->vanished);
    free(active->first_missing);
    free(active->own_target);
    free(active->directory_target);
    free(active->file_target);
}
