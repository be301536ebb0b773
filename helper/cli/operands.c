#include "cli/operands.h"

#include "cli/arguments.h"
#include "config/site.h"
#include "plan/rule_text.h"

#include <string.h>
#include <unistd.h>

/* Some are settings too. */
static bool names_rule_option(const char *word)
{
    AUTO_FREE char *key = text_slice(word + strlen("--"), strcspn(word, "=") - strlen("--"));
    for (size_t id = 0; id < SETTING_COUNT; id++)
        if (text_equal(key, SETTINGS[id].key))
            return false;
    return rule_find_option(key);
}

int operands_read(char **words, const char *hint, struct settings *settings,
                  struct strings *operands, struct error *error)
{
    int result = site_load_settings(settings, error);
    struct arguments arguments = {words};
    for (int kind; result == 0 && (kind = arguments_next(&arguments)) != ARGUMENT_END;) {
        if (kind == ARGUMENT_OPERAND || text_equal(arguments.word, "-"))
            strings_add(operands, arguments.word);
        else if (text_starts(arguments.word, "--") && names_rule_option(arguments.word))
            result = error_set(error, "%s is written after the source, with a comma: SOURCE,%s",
                               arguments.word, arguments.word + strlen("--"));
        else if (text_equal(arguments.word, "--no-sign-request"))
            result = error_set(error, "to send no credentials, write SOURCE,anonymous");
        else if (text_starts(arguments.word, "--"))
            result = settings_apply_option(settings, arguments.word, REACH_TRANSFERS, error);
        else
            result = error_set(error, "unknown option %s; %s", arguments.word, hint);
    }
    while (*arguments.rest)
        strings_add(operands, *arguments.rest++);
    return result;
}

int operands_route(const char *source, const char *target, struct rule *rule, struct route *route,
                   struct error *error)
{
    struct rule typed;
    *rule = (struct rule){0};
    *route = (struct route){0};
    if (rule_parse(RULE_COPY, source, &typed, error) < 0)
        return -1;
    AUTO_FREE char *here = getcwd(NULL, 0);
    int result = rule_expand(&typed, &(struct pattern_values){0}, rule, error);
    rule_free(&typed);
    strings_add(&rule->values[OPTION_TO], target);
    if (result == 0)
        result = route_init(route, rule, &(struct places){NULL, here ? here : "/"}, error);
    return result < 0 ? -1 : route_refuse_idle_options(route, error);
}

int operands_refuse_landing(const struct rule *rule, const char *what, struct error *error)
{
    static const enum rule_option_id LANDING[] = {OPTION_NO_CLOBBER, OPTION_CACHE, OPTION_EXTRACT,
                                                  OPTION_PACK};
    for (size_t i = 0; i < COUNT_OF(LANDING); i++)
        if (rule_option(rule, LANDING[i]))
            return error_set(error, "'%s' does nothing for %s", RULE_OPTIONS[LANDING[i]].key, what);
    return 0;
}
