#include "job/state/job_plan.h"

#include "common/path.h"
#include "job/state/mount_record.h"
#include "plan/spooled_rules.h"

#include <stdlib.h>

static void free_routes(struct job_plan *plan)
{
    while (plan->count > 0)
        route_free(&plan->routes[--plan->count]);
    free(plan->routes);
    plan->routes = NULL;
}

/* A tree that is copied leaves out a part of it that another rule mounts in the same place. */
static void spare_mounted_sources(struct job_plan *plan)
{
    for (const struct route *mount = plan->routes; mount < plan->routes + plan->count; mount++)
        for (struct route *copy = plan->routes;
             rule_option(mount->rule, OPTION_MOUNT) && copy < plan->routes + plan->count; copy++) {
            const char *name = copy->rule->kind == RULE_IN
                                   ? path_below(copy->target.path, mount->target.path)
                                   : NULL;
            if (name && *name && copy->source.scheme == mount->source.scheme &&
                text_equal(copy->source.bucket ?: "", mount->source.bucket ?: "") &&
                text_equal(name, path_below(copy->source.path, mount->source.path)))
                strings_add(&copy->selection.spared, name);
        }
}

int job_find_routes(const struct job_identity *identity, struct job_plan *plan, struct error *error)
{
    struct places places = job_places(identity);
    free_routes(plan);
    for (size_t i = 0; i < plan->expanded.count; i++) {
        const struct rule *rule = &plan->expanded.rules[i];
        if (route_init(ARRAY_APPEND(plan->routes, plan->count), rule, &places, error) < 0)
            return rule_blame(rule, error);
    }
    if (plan_has_option(&plan->expanded, OPTION_MOUNT)) {
        spare_mounted_sources(plan);
        mount_record_apply(identity, plan->routes, plan->count);
    }
    return plan->expanded.spool ? spooled_rules_apply(plan->expanded.rules, plan->routes,
                                                      plan->count, plan->expanded.spool, error)
                                : 0;
}

struct pattern_values job_values_with(const struct job_plan *plan, const char *assignments)
{
    struct pattern_values values = {.columns = plan->values.columns};
    strings_split(&values.overrides, assignments, " ");
    for (size_t i = 0; i < plan->values.overrides.count; i++)
        strings_add(&values.overrides, plan->values.overrides.items[i]);
    return values;
}

int job_expand_for(const struct job_plan *plan, const char *node, struct plan *for_node,
                   struct error *error)
{
    AUTO_FREE char *assignment = text_format("SLURMD_NODENAME=%s", node);
    struct pattern_values values = job_values_with(plan, assignment);
    int result = plan_expand(&plan->declared, &values, for_node, error);
    strings_free(&values.overrides);
    return result;
}

bool job_source_depends_on_node(const struct job_plan *plan, size_t rule)
{
    struct pattern_values values = job_values_with(plan, "SLURMD_NODENAME=*");
    const struct rule *own = &plan->expanded.rules[rule];
    struct rule other;
    struct error ignored;
    bool same = rule_expand(&plan->declared.rules[rule], &values, &other, &ignored) == 0 &&
                text_equal(own->path, other.path);
    for (size_t id = 0; same && id < OPTION_COUNT; id++)
        for (size_t i = 0; id != OPTION_TO && i < other.values[id].count; i++)
            same &= text_equal(own->values[id].items[i], other.values[id].items[i]);
    rule_free(&other);
    strings_free(&values.overrides);
    return !same;
}

const struct route *job_marker(const struct job_plan *plan)
{
    const struct rule *marker = plan_marker(&plan->expanded);
    return marker ? &plan->routes[marker - plan->expanded.rules] : NULL;
}

bool job_shares_target(const struct job_plan *plan, size_t rule)
{
    return rule < plan->shared_rules.length && plan->shared_rules.data[rule] == '1';
}

void job_plan_free(struct job_plan *plan)
{
    free_routes(plan);
    plan_free(&plan->declared);
    plan_free(&plan->expanded);
    settings_free(&plan->settings);
    strings_free(&plan->values.overrides);
    strings_free(&plan->values.columns);
    strings_free(&plan->variables);
    strings_free(&plan->path_variables);
    strings_free(&plan->shared_targets);
    buffer_free(&plan->shared_rules);
}
