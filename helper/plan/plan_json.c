#include "plan/plan_json.h"

static struct json_object *rule_to_json(const struct rule *rule)
{
    struct json_object *json = json_object_new_object();
    json_set_text(json, RULE_KIND_NAMES[rule->kind], rule->path);
    for (enum rule_option_id id = 0; id < OPTION_COUNT; id++) {
        const struct rule_option *option = &RULE_OPTIONS[id];
        if (rule->values[id].count == 0)
            continue;
        if (!option->placeholder)
            json_set_flag(json, option->key, true);
        else if (option->traits & TRAIT_REPEATS)
            json_set_strings(json, option->key, &rule->values[id]);
        else
            json_set_text(json, option->key, rule_option(rule, id));
    }
    return json;
}

struct json_object *plan_to_json(const struct plan *plan)
{
    struct json_object *json = json_object_new_object();
    struct json_object *rules = json_object_new_array();
    json_set_number(json, "format", PLAN_FORMAT);
    json_set_flag(json, "skip-done", plan->skip_done);
    json_set_flag(json, "chdir", plan->chdir);
    json_set_text(json, "report", plan->report);
    json_set_text(json, "spool", plan->spool);
    json_set_number(json, "submitted", plan->submitted);
    if (plan->env_lines.count > 0)
        json_set_strings(json, "env-lines", &plan->env_lines);
    if (plan->tasks.path) {
        struct json_object *tasks = json_object_new_object();
        json_set_text(tasks, "path", plan->tasks.path);
        json_set_text(tasks, "group", plan->tasks.group);
        json_set_number(tasks, "offset", plan->tasks.offset);
        json_set_number(tasks, "fingerprint", plan->tasks.fingerprint);
        json_set_number(tasks, "position", plan->tasks.position);
        json_set_flag(tasks, "shares-directories", plan->tasks.shares_directories);
        json_set_flag(tasks, "rows-compared", plan->tasks.rows_compared);
        json_object_object_add(json, "tasks", tasks);
    }
    json_object_object_add(json, "rules", rules);
    for (size_t i = 0; i < plan->count; i++)
        json_object_array_add(rules, rule_to_json(&plan->rules[i]));
    return json;
}

static int pair_from_json(struct json_object *json, const char *key, struct rule *rule,
                          struct error *error)
{
    if (text_equal(key, RULE_KIND_NAMES[rule->kind]))
        return 0;
    if (json_flag(json, key))
        return rule_set_option(rule, key, NULL, error);
    AUTO_STRINGS struct strings values = {0};
    json_strings(json, key, &values);
    for (size_t i = 0; i < values.count; i++)
        if (rule_set_option(rule, key, values.items[i], error) < 0)
            return -1;
    return 0;
}

static int rule_from_json(struct json_object *json, struct rule *rule, struct error *error)
{
    for (enum rule_kind kind = 0; kind <= RULE_DONE && !rule->path; kind++)
        *rule = (struct rule){kind, text_copy(json_text(json, RULE_KIND_NAMES[kind])), {{0}}};
    if (!rule->path)
        return error_set(error, "a rule has no path");
    struct json_object_iter pair;
    json_object_object_foreachC (json, pair)
        if (pair_from_json(json, pair.key, rule, error) < 0)
            return -1;
    return 0;
}

int plan_from_json(struct json_object *json, struct plan *plan, struct error *error)
{
    *plan =
        (struct plan){.skip_done = json_flag(json, "skip-done"), .chdir = json_flag(json, "chdir")};
    struct json_object *rules = json_member(json, "rules", json_type_array);
    struct json_object *tasks = json_member(json, "tasks", json_type_object);
    plan->report = text_copy(json_text(json, "report"));
    plan->spool = text_copy(json_text(json, "spool"));
    plan->tasks =
        (struct tasks){text_copy(json_text(tasks, "path")),    json_number(tasks, "offset"),
                       json_number(tasks, "fingerprint"),      json_number(tasks, "position"),
                       json_flag(tasks, "shares-directories"), json_flag(tasks, "rows-compared"),
                       text_copy(json_text(tasks, "group"))};
    json_strings(json, "env-lines", &plan->env_lines);
    plan->submitted = json_number(json, "submitted");
    if (json_number(json, "format") > PLAN_FORMAT)
        return error_set(error, "the plan was written by a newer sstage; upgrade this one");
    if (json_number(json, "format") == 0 || !rules ||
        json_object_array_length(rules) > MOST_RULES ||
        plan->tasks.position > json_object_array_length(rules))
        return error_set(error, "the plan is damaged");
    for (size_t i = 0; i < json_object_array_length(rules); i++)
        if (rule_from_json(json_object_array_get_idx(rules, i),
                           ARRAY_APPEND(plan->rules, plan->count), error) < 0)
            return error_prefix(error, "the plan is damaged");
    return 0;
}
