#include "engine/transfer/active.h"

#include "common/clock.h"
#include "common/path.h"
#include "engine/target/atomic_write.h"
#include "engine/source/links.h"
#include "engine/source/listing.h"
#include "engine/source/vanished.h"
#include "engine/archive/pack.h"
#include "engine/target_ops.h"
#include "engine/transfer/manifest.h"
#include "engine/source/walk.h"

#include <stdlib.h>

static bool reads_source(const struct flow *flow)
{
    return flow->transfer->mode == TRANSFER_MOVE || flow->transfer->mode == TRANSFER_LIST;
}

void flow_aim(struct flow *flow)
{
    const struct location *target = &flow->route->target;
    flow->directory_target = text_copy(target->path);
    flow->file_target = route_file_target(flow->route);
    if (target->scheme == SCHEME_FILE && reads_source(flow))
        flow->landing = landing_new(flow);
    if (rule_option(flow->route->rule, OPTION_PACK) && reads_source(flow))
        flow->packing = packing_new();
    if (flow->route->source.scheme == SCHEME_FILE && reads_source(flow))
        flow->links = links_new(flow);
}

unsigned flow_connections(const struct flow *flow)
{
    const char *option = rule_option(flow->route->rule, OPTION_CONNECTIONS);
    return option ? (unsigned)strtoul(option, NULL, 10) : flow->engine->settings->connections;
}

bool flow_needs_match(const struct flow *flow)
{
    return selection_is_glob(&flow->route->selection) || flow->route->selection.include.count > 0;
}

struct indexed_task {
    struct task task;
    size_t index;
};

static uint64_t run_indexed(struct task *task)
{
    struct flow *flow = task->owner;
    const struct transfer *transfer = flow->transfer;
    size_t index = ((struct indexed_task *)task)->index;
    struct error error;
    free(task);
    if (!flow->cancelled && transfer->work(transfer->context, index, &error) < 0)
        flow_fail(flow, &error);
    return 0;
}

static void submit_each(struct flow *flow)
{
    for (size_t i = 0; i < flow->transfer->work_count && !flow->cancelled; i++) {
        struct indexed_task *task = memory_new(sizeof(*task));
        *task = (struct indexed_task){{.run = run_indexed}, i};
        flow_submit(flow, &task->task, LANE_FILE);
        pool_keep_up(flow->pool);
    }
}

static uint64_t begin(struct task *task)
{
    struct flow *flow = task->owner;
    struct error error;
    if (route_check_archive_name(flow->route, &error) < 0) {
        flow_fail(flow, &error);
    } else if (flow->transfer->mode == TRANSFER_EACH) {
        submit_each(flow);
    } else if (!reads_source(flow)) {
        if (flow->transfer->mode == TRANSFER_CHECK && probe_writable(flow, &error) < 0)
            flow_fail(flow, &error);
    } else if (flow->transfer->roster) {
        roster_feed(flow);
    } else if (flow->route->source.scheme == SCHEME_FILE) {
        walk_source(flow);
    } else {
        listing_source(flow);
    }
    return TASK_UNMEASURED;
}

void flow_start(struct flow *flow)
{
    flow->started = clock_monotonic();
    flow->first_task.run = begin;
    flow_submit(flow, &flow->first_task, LANE_LISTING);
}

void flow_submit(struct flow *flow, struct task *task, enum lane lane)
{
    task->owner = flow;
    flow->tasks++;
    pool_submit(flow->pool, task, lane);
}

void flow_note_once(struct flow *flow, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    AUTO_FREE char *text = text_vformat(format, arguments);
    va_end(arguments);
    struct engine *engine = flow->engine;
    pthread_mutex_lock(&engine->lock);
    bool is_new = text_set_add(&engine->noted, text);
    pthread_mutex_unlock(&engine->lock);
    if (is_new)
        engine->note("%s", text);
}

void flow_fail(struct flow *flow, const struct error *error)
{
    struct engine *engine = flow->engine;
    pthread_mutex_lock(&engine->lock);
    if (!flow->transfer->failed)
        flow->transfer->error = *error;
    flow->transfer->failed = true;
    for (size_t i = 0; i < engine->flow_count && error->kind != ERROR_CANCELLED; i++)
        engine->flows[i].cancelled = true;
    pthread_mutex_unlock(&engine->lock);
}

void flow_absent(struct flow *flow, const struct error *error)
{
    flow->transfer->absent = true;
    if (rule_option(flow->route->rule, OPTION_OPTIONAL))
        flow->transfer->error = *error;
    else
        flow_fail(flow, error);
}

static void close_flow(struct flow *flow)
{
    struct transfer *transfer = flow->transfer;
    struct error error;
    if (flow->cancelled) {
        error_set_kind(&error, ERROR_CANCELLED, "interrupted");
        flow_fail(flow, &error);
    } else if (!flow->packed && walk_check_whole(flow, &error) < 0) {
        flow_fail(flow, &error);
    } else if (reads_source(flow) && !flow->source_exists && !transfer->absent) {
        AUTO_FREE char *root = location_url(&flow->route->source, flow->route->source.path);
        if (flow->route->selection.include.count > 0)
            error_set_kind(&error, ERROR_ABSENT,
                           "nothing in %s matches include=", flow->route->rule->path);
        else if (flow_needs_match(flow))
            error_set_kind(&error, ERROR_ABSENT, "nothing in %s matches %s", root,
                           flow->route->rule->path);
        else
            error_set_kind(&error, ERROR_ABSENT, "%s: no such key or prefix (NoSuchKey)", root);
        flow_absent(flow, &error);
    }
    if (flow->landing && transfer->mode == TRANSFER_MOVE)
        landing_finish(flow->landing);
}

/* When the tasks run out, closing may add a last round of them. */
void flow_task_finished(void *owner)
{
    struct flow *flow = owner;
    if (--flow->tasks > 0)
        return;
    if (flow->packing && !flow->packed && flow->source_exists) {
        flow->packed = true;
        packing_submit(flow);
        return;
    }
    if (!flow->closing) {
        flow->closing = true;
        flow->tasks++;
        close_flow(flow);
        if (--flow->tasks > 0)
            return;
    }
    struct engine *engine = flow->engine;
    flow->transfer->seconds = clock_monotonic() - flow->started;
    pthread_mutex_lock(&engine->lock);
    if (--engine->unfinished == 0)
        pthread_cond_signal(&engine->finished);
    pthread_mutex_unlock(&engine->lock);
}

void flow_free(struct flow *flow)
{
    landing_free(flow->landing);
    packing_free(flow->packing);
    links_free(flow->links);
    losses_free(flow->losses);
    free(flow->own_target);
    free(flow->directory_target);
    free(flow->file_target);
}
