#include "plan/options/stage_file.h"

#include "common/plugin_protocol.h"
#include "common/spelling.h"
#include "config/yaml_file.h"
#include "plan/rule_text.h"

#include <string.h>
#include <strings.h>

#define PREFIX "stage-"
#define MOST_VALUES 256
/* A key has many spellings, and some keys read a file. */
#define MOST_KEYS 64

static const struct {
    const char *name;
    const char *placeholder;
} OPTIONS[] = {
#define LIST_OPTION(name, placeholder, help) {name, placeholder},
    STAGE_OPTIONS(LIST_OPTION)};

/* Taken as text, YAML's two ways to write nothing would name a file "null" and the user's home. */
static bool is_null(const yaml_node_t *node)
{
    const char *text = yaml_node_text(node);
    return text && node->data.scalar.style == YAML_PLAIN_SCALAR_STYLE &&
           (text_equal(text, "~") || strcasecmp(text, "null") == 0);
}

static const char *read_text(const yaml_node_t *node, struct error *error)
{
    const char *text = yaml_node_text(node);
    if (is_null(node)) {
        error_set(error, "in YAML, %s means no value; leave the key out, or quote it", text);
        return NULL;
    }
    if (!text)
        error_set(error, "expected one value; quote one that starts with '[' or '{'");
    else if (strlen(text) > LONGEST_RULE)
        error_set(error, "the value is too long: the limit is %d bytes", LONGEST_RULE);
    else
        return text;
    return NULL;
}

static int read_option(struct yaml_file *file, const char *key, const yaml_node_t *node,
                       struct rule *rule, struct error *error)
{
    const struct rule_option *option = rule_find_option(key);
    bool flag;
    if (!option)
        return rule_set_option(rule, key, "", error);
    if ((!option->placeholder || (option->traits & TRAIT_VALUE_IS_OPTIONAL)) &&
        yaml_node_flag(node, &flag, error) == 0) {
        /* For 'delete', to say no is not the same as to say nothing. */
        bool takes_no = option == &RULE_OPTIONS[OPTION_DELETE];
        return flag || takes_no ? rule_set_option(rule, key, flag ? NULL : "no", error) : 0;
    }
    if (!option->placeholder)
        return error_prefix(error, "%s", key);
    bool is_list = node->type == YAML_SEQUENCE_NODE && (option->traits & TRAIT_REPEATS);
    if (yaml_node_length(node) > MOST_VALUES)
        return error_set(error, "'%s' has more than %d values", key, MOST_VALUES);
    for (size_t i = 0; i < (is_list ? yaml_node_length(node) : 1); i++) {
        const char *text = read_text(is_list ? yaml_file_item(file, node, i) : node, error);
        if (!text || rule_refuse_signature(text, error) < 0 ||
            rule_set_option(rule, key, text, error) < 0)
            return -1;
    }
    return 0;
}

static int read_path(const yaml_node_t *node, struct rule *rule, struct error *error)
{
    const char *text = read_text(node, error);
    if (!text || rule_refuse_signature(text, error) < 0)
        return -1;
    if (rule->path)
        return error_set(error, "the rule has two paths; start each rule with '- '");
    if (strstr(text, ",to=") || strstr(text, ",env=") || strstr(text, ",when="))
        return error_set(
            error,
            "here a comma is part of the path; write 'path:' and each option on a line of its own");
    rule->path = text_copy(text);
    return 0;
}

static int read_fields(struct yaml_file *file, const yaml_node_t *node, struct rule *rule,
                       struct error *error)
{
    if (node->type == YAML_SCALAR_NODE)
        return read_path(node, rule, error) < 0 ? yaml_file_locate(file, node, error) : 0;
    if (yaml_file_expect_mapping(file, node, "a path, or 'path' and its options", error) < 0)
        return -1;
    for (size_t i = 0; i < yaml_node_length(node); i++) {
        struct yaml_pair pair = yaml_file_pair(file, node, i);
        AUTO_FREE char *key = yaml_node_key(pair.key);
        bool is_path =
            text_equal(key, "path") || (rule->kind == RULE_IN && text_equal(key, "source"));
        if ((is_path ? read_path(pair.value, rule, error)
                     : read_option(file, key, pair.value, rule, error)) == 0)
            continue;
        struct spelling spelling = {.typed = key};
        spelling_offer(&spelling, "path");
        if (!is_path && !rule_find_option(key) && !strstr(error->text, "did you mean"))
            spelling_hint(&spelling, error);
        return yaml_file_locate(file, pair.key, error);
    }
    return 0;
}

static int add_rule(struct plan *plan, struct yaml_file *file, enum rule_kind kind,
                    const yaml_node_t *node, struct error *error)
{
    struct rule rule = {.kind = kind};
    if (read_fields(file, node, &rule, error) < 0) {
        rule_free(&rule);
        return -1;
    }
    int result = rule.path ? rule_finish(&rule, error) : error_set(error, "the rule has no 'path'");
    if (result < 0)
        rule_free(&rule);
    return result < 0 || plan_add_rule(plan, &rule, error) < 0 ? yaml_file_locate(file, node, error)
                                                               : 0;
}

static int add_rules(struct plan *plan, struct yaml_file *file, enum rule_kind kind,
                     const yaml_node_t *node, struct error *error)
{
    if (node->type != YAML_SEQUENCE_NODE)
        return text_equal(yaml_node_text(node), "") ? 0 : add_rule(plan, file, kind, node, error);
    if (kind == RULE_DONE && yaml_node_length(node) > 1) {
        error_set(error, "a job has one marker");
        return yaml_file_locate(file, node, error);
    }
    for (size_t i = 0; i < yaml_node_length(node); i++)
        if (add_rule(plan, file, kind, yaml_file_item(file, node, i), error) < 0)
            return -1;
    return 0;
}

static int add_plain_option(struct plan *plan, const char *typed, const char *name,
                            const yaml_node_t *node, option_adder *add_option, struct error *error)
{
    if (text_equal(name, "stage-file"))
        return error_set(error, "a stage file cannot name another; give --stage-file twice");
    size_t index = 0;
    while (index < COUNT_OF(OPTIONS) && !text_equal(name, OPTIONS[index].name))
        index++;
    if (index == COUNT_OF(OPTIONS)) {
        struct spelling spelling = {.typed = typed};
        for (size_t i = 0; i < COUNT_OF(OPTIONS); i++)
            spelling_offer(&spelling,
                           OPTIONS[i].name + (text_starts(typed, "stage") ? 0 : strlen(PREFIX)));
        error_set(error, "unknown key '%s'", typed);
        return spelling.nearest
                   ? spelling_hint(&spelling, error)
                   : error_append(error, "; rules go under 'stage-in' and 'stage-out'");
    }
    bool takes_value = OPTIONS[index].placeholder != NULL;
    bool flag = true;
    const char *value = takes_value ? read_text(node, error) : "";
    if (!value || (!takes_value && yaml_node_flag(node, &flag, error) < 0))
        return -1;
    AUTO_FREE char *option = text_format("--%s%s%s", name, takes_value ? "=" : "", value);
    return flag ? add_option(plan, option, error) : 0;
}

int stage_file_add(struct plan *plan, const char *path, option_adder *add_option,
                   struct error *error)
{
    AUTO_YAML struct yaml_file file = {0};
    if (yaml_file_load(&file, path, error) < 0)
        return -1;
    const yaml_node_t *root = yaml_file_root(&file);
    if (yaml_file_expect_mapping(&file, root, "'stage-in', 'stage-out' and other options", error) <
        0)
        return -1;
    if (yaml_node_length(root) == 0)
        return error_set(error, "%s holds no stage options", path);
    for (size_t i = 0; i < yaml_node_length(root); i++) {
        struct yaml_pair pair = yaml_file_pair(&file, root, i);
        if (i == MOST_KEYS)
            return error_set(error, "%s has more than %d options; list rules under one key", path,
                             MOST_KEYS);
        AUTO_FREE char *key = yaml_node_key(pair.key);
        AUTO_FREE char *name = text_format("%s%s", text_starts(key, PREFIX) ? "" : PREFIX, key);
        enum rule_kind kind = RULE_IN;
        while (kind <= RULE_DONE && !text_equal(name, RULE_KIND_NAMES[kind]))
            kind++;
        if (kind <= RULE_DONE && add_rules(plan, &file, kind, pair.value, error) < 0)
            return -1;
        if (kind > RULE_DONE &&
            add_plain_option(plan, key, name, pair.value, add_option, error) < 0)
            return yaml_file_locate(&file, pair.key, error);
    }
    return 0;
}
