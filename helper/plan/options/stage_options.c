#include "plan/options/stage_options.h"

#include "common/path.h"
#include "common/plugin_protocol.h"
#include "common/spelling.h"
#include "plan/location.h"
#include "plan/options/stage_file.h"
#include "plan/rule_text.h"
#include "plan/tasks/tasks.h"

#include <string.h>

static const struct {
    const char *name;
    const char *placeholder;
} OPTIONS[] = {
#define LIST_OPTION(name, placeholder, help) {name, placeholder},
    STAGE_OPTIONS(LIST_OPTION)};

static int refuse_unknown(const char *name, struct error *error)
{
    struct spelling spelling = {.typed = name};
    for (size_t i = 0; i < COUNT_OF(OPTIONS); i++)
        spelling_offer(&spelling, OPTIONS[i].name);
    error_set(error, "unknown option --%s", name);
    return spelling_hint(&spelling, error);
}

static int set_report(struct plan *plan, const char *path, struct error *error)
{
    AUTO_FREE char *sample =
        pattern_expand(path, &(struct pattern_values){.placeholders = true}, false, error);
    if (!sample)
        return error_prefix(error, "--stage-report");
    if (!*sample || location_scheme_length(sample))
        return error_set(error, "--stage-report takes the path of a file");
    text_replace(&plan->report, text_copy(path));
    return 0;
}

int stage_options_add(struct plan *plan, const char *option, struct error *error)
{
    const char *equals = strchr(option, '=');
    AUTO_FREE char *name = text_slice(option + 2, strcspn(option + 2, "="));
    size_t index = 0;
    while (index < COUNT_OF(OPTIONS) && !text_equal(name, OPTIONS[index].name))
        index++;
    if (index == COUNT_OF(OPTIONS))
        return refuse_unknown(name, error);
    bool takes_value = OPTIONS[index].placeholder != NULL;
    if (takes_value != (equals != NULL))
        return error_set(error, "--%s %s value", name, takes_value ? "needs a" : "takes no");
    if (equals && text_equal(name, "stage-file")) {
        AUTO_FREE char *path = path_expand_home(equals + 1);
        return stage_file_add(plan, path, stage_options_add, error);
    }
    if (equals && text_equal(name, "stage-tasks"))
        return tasks_declare(plan, equals + 1, error);
    if (equals && text_equal(name, "stage-report"))
        return set_report(plan, equals + 1, error);
    plan->skip_done |= text_equal(name, "stage-skip-done");
    plan->chdir |= text_equal(name, "stage-chdir");
    for (enum rule_kind kind = 0; equals && kind < RULE_KIND_COUNT; kind++) {
        struct rule rule;
        if (text_equal(name, RULE_KIND_NAMES[kind]) &&
            (rule_parse(kind, equals + 1, &rule, error) < 0 ||
             plan_add_rule(plan, &rule, error) < 0))
            return -1;
    }
    return 0;
}
