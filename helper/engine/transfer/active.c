#include "engine/transfer/active.h"

unsigned active_connections(const struct active_transfer *active)
{
    const char *option = rule_option(active->route->rule, OPTION_CONNECTIONS);
    return option ? (unsigned)strtoul(option, NULL, 10) : active->engine->settings->connections;
}

bool active_needs_match(const struct active_transfer *active)
{
    return selection_picks(&active->route->selection);
}

void active_submit(struct active_transfer *active, struct task *task, enum priority priority)
{
    task->owner = active;
    active->tasks++;
    pool_submit(active->pool, task, priority);
}

void active_hold(struct active_transfer *active)
{
    active->tasks++;
}

static uint64_t do_nothing(struct task *task)
{
    free(task);
    return TASK_UNMEASURED;
}

/* The hold becomes a task, since only the end of one can end a transfer. */
void active_let_go(struct active_transfer *active)
{
    struct task *task = memory_new(sizeof(*task));
    *task = (struct task){do_nothing, active};
    pool_submit(active->pool, task, PRIORITY_AWAITED);
}

void active_retry_init(struct retry *retry, struct active_transfer *active, const char *verb,
                       const char *key)
{
    retry_init(retry, active->engine, verb, route_remote(active->route), key);
    retry->call.cancelled = &active->run->cancelled;
    retry->pool = active->pool;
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
    pthread_mutex_lock(&active->run->lock);
    if (!active->transfer->failed)
        active->transfer->error = *error;
    active->transfer->failed = true;
    if (error->kind != ERROR_CANCELLED)
        active->run->cancelled = true;
    pthread_mutex_unlock(&active->run->lock);
}

void active_release_space(struct active_transfer *active, struct disk_usage amount)
{
    struct space_hooks *hooks = active->transfer->space_hooks;
    struct error error;
    if (hooks && hooks->release(hooks, amount, &error) < 0)
        active_fail(active, &error);
}

void active_absent(struct active_transfer *active, const struct error *error)
{
    active->transfer->absent = true;
    if (rule_option(active->route->rule, OPTION_OPTIONAL))
        active->transfer->error = *error;
    else
        active_fail(active, error);
}
