#include "plan/checks/store_use.h"

#include "plan/spooled_rules.h"
#include "plan/tasks/array.h"

#include <sys/param.h>

static uint64_t task_at(const struct array *array, size_t index)
{
    return array->count ? array->tasks[index] : 1;
}

static bool may_be_store(const struct prediction *prediction, size_t rule, uint64_t task)
{
    const struct rule *declared = prediction->rules[rule].declared;
    struct predicted_route predicted;
    bool is_known = prediction_route(prediction, rule, task, &predicted);
    const char *remote = !declared ? ""
                         : declared->kind == RULE_OUT
                             ? FIRST_OF(rule_option(declared, OPTION_TO), "")
                             : declared->path;
    bool may_be = is_known && (route_remote(&predicted.route)->scheme != SCHEME_FILE ||
                               (predicted.is_vague && *remote == '$'));
    predicted_route_free(&predicted);
    return may_be;
}

bool store_use_is_likely(const struct plan *plan, const struct known_context *known_context,
                         const char *array)
{
    struct array tasks;
    struct prediction prediction;
    array_parse(&tasks, array);
    bool is_readable = prediction_init(&prediction, plan, known_context, &(struct error){0}) == 0;
    bool is_likely = false;
    for (size_t rule = 0; is_readable && !is_likely && rule < prediction.count; rule++) {
        size_t count = prediction.rules[rule].reads_row ? MAX(tasks.count, 1) : 1;
        for (size_t i = 0; !is_likely && i < count; i++)
            is_likely = may_be_store(&prediction, rule, task_at(&tasks, i));
    }
    prediction_free(&prediction);
    array_free(&tasks);
    return is_likely;
}

static int check_task(const struct prediction *prediction, uint64_t task, struct error *error)
{
    AUTO_PREDICTED_TASK struct predicted_task all = prediction_task(prediction, task);
    AUTO_FREE struct route *routes = memory_new(all.count * sizeof(*routes));
    size_t count = 0;
    for (size_t i = 0; i < all.count; i++) {
        const struct predicted_route *predicted = &all.routes[i];
        const struct route *route = &predicted->route;
        if (!predicted->origin->declared)
            continue;
        AUTO_FREE char *variable = prediction_job_variable(prediction, predicted->number);
        if (variable || (route->rule->kind == RULE_IN && route->source.scheme != SCHEME_FILE &&
                         prediction_names_node(predicted->rule.path))) {
            error_set(error, "with --via it is needed before the job has nodes, so %s%s is unknown",
                      variable ? "$" : "%N", FIRST_OF(variable, ""));
            return prediction_blame(prediction, predicted->number, error);
        }
        if (!predicted->is_vague)
            routes[count++] = *route;
    }
    AUTO_FREE bool *is_spooled = memory_new(count);
    return spooled_rules_find(routes, count, is_spooled, error);
}

/* The job that fetches checks each other task, still before it has a node. */
int store_use_check_spool(const struct plan *plan, const struct known_context *known_context,
                          const char *array, struct error *error)
{
    struct array tasks;
    struct prediction prediction;
    array_parse(&tasks, array);
    int result = prediction_init(&prediction, plan, known_context, error) < 0
                     ? -1
                     : check_task(&prediction, task_at(&tasks, 0), error);
    prediction_free(&prediction);
    array_free(&tasks);
    return result;
}
