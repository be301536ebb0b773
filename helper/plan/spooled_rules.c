#include "plan/spooled_rules.h"

#include "common/path.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define CURE "put this rule before the first --stage-out to a store"

uint64_t spooled_rules_selection(const struct rule *input)
{
    AUTO_FREE char *selection = rule_option(input, OPTION_EXTRACT) ? text_copy(input->path)
                                                                   : rule_describe_selection(input);
    return text_hash(selection, strlen(selection), 0);
}

static bool overlap(const struct location *left, const struct location *right)
{
    return left->scheme == SCHEME_FILE && right->scheme == SCHEME_FILE &&
           (path_below(left->path, right->path) || path_below(right->path, left->path));
}

/* The spool passes files on, and knows nothing of what the job has seen on a file system. */
static int check_waiting(const struct route *routes, size_t count, const struct route *route,
                         struct error *error)
{
    if (rule_deletion(route->rule) >= DELETE_REMOVED)
        return error_set(error,
                         "with --via it would wait in the spool, where 'delete' cannot; " CURE);
    for (const struct route *other = routes; other < routes + count; other++) {
        if (other->rule->kind == RULE_IN && overlap(&other->source, &route->target))
            return error_set(
                error,
                "with --via it would wait in the spool, and could not be compared with "
                "the input %s that it goes back to; " CURE,
                other->source.path);
        if (other != route && other->rule->kind == RULE_OUT &&
            overlap(&other->source, &route->source) && overlap(&other->target, &route->target))
            return error_set(error,
                             "with --via it would wait in the spool, apart from the rule for %s "
                             "with which it shares files; " CURE,
                             other->rule->path);
    }
    return 0;
}

int spooled_rules_find(const struct route *routes, size_t count, bool *is_spooled,
                       struct error *error)
{
    bool follows_store = false;
    for (size_t i = 0; i < count; i++) {
        const struct rule *rule = routes[i].rule;
        bool is_store = route_remote(&routes[i])->scheme != SCHEME_FILE;
        is_spooled[i] =
            is_store || (rule->kind == RULE_OUT && follows_store) || rule->kind == RULE_DONE;
        follows_store |= is_store && rule->kind == RULE_OUT;
        if (is_spooled[i] && !is_store && rule->kind == RULE_OUT &&
            check_waiting(routes, count, &routes[i], error) < 0)
            return rule_blame(rule, error);
    }
    return 0;
}

/* Names sort in the declared order. Nodes differ in them if %N makes their rules differ. */
static char *name_rule(const struct rule *rule, size_t position)
{
    const char *to = FIRST_OF(rule_option(rule, OPTION_TO), "");
    return text_format("%05zu.%016" PRIx64, position,
                       text_hash(rule->path, strlen(rule->path), text_hash(to, strlen(to), 0)));
}

char *spooled_rules_path(const char *task, const char *name, const struct route *route)
{
    bool is_made = route->rule->kind == RULE_DONE || rule_option(route->rule, OPTION_PACK);
    return text_format("%s/" SPOOL_FILES "/%s/%s", task, name,
                       path_name(is_made ? route->target.path : route->source.path));
}

int spooled_rules_apply(struct rule *rules, struct route *routes, size_t count, const char *task,
                        struct error *error)
{
    AUTO_FREE bool *is_spooled = memory_new(count);
    if (spooled_rules_find(routes, count, is_spooled, error) < 0)
        return -1;
    for (size_t i = 0; i < count; i++) {
        if (!is_spooled[i])
            continue;
        text_replace(&rules[i].spool, text_copy(task));
        text_replace(&rules[i].spool_name, name_rule(&rules[i], i));
        if (rules[i].kind != RULE_OUT || routes[i].target.scheme != SCHEME_FILE)
            continue;
        text_replace(&routes[i].final_path, text_copy(routes[i].target.path));
        text_replace(&routes[i].target.path,
                     spooled_rules_path(task, rules[i].spool_name, &routes[i]));
        routes[i].into_target = false;
    }
    return 0;
}
