#include "plan/pattern.h"

#include "common/path.h"
#include "plan/glob.h"
#include "plan/location.h"
#include "plan/substitution.h"

#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define WIDEST_PADDING 10
#define LONGEST_RESULT 65536

static const struct {
    const char *variable;
    const char *fallback;
    const char *needs;
    char letter;
} FIELDS[] = {
    {"SLURM_JOB_ID", NULL, "a Slurm job", 'j'},
    {"SLURM_ARRAY_JOB_ID", "SLURM_JOB_ID", "a Slurm job", 'A'},
    {"SLURM_ARRAY_TASK_ID", NULL, "a job array (--array)", 'a'},
    {"SLURM_JOB_NAME", NULL, "a Slurm job", 'x'},
    {"SLURM_JOB_USER", "USER", "a user name", 'u'},
    {"SLURMD_NODENAME", NULL, "a compute node", 'N'},
};

struct expansion {
    const struct pattern_values *values;
    bool as_glob;
    bool is_escaping; /* the result ends in a backslash that the rule itself holds */
    bool is_in_braces;
    const char *at;
    struct buffer result;
};

const char *pattern_variable(const struct pattern_values *values, const char *name)
{
    if (values->placeholders)
        return "1";
    size_t length = strlen(name);
    for (size_t i = 0; i < values->overrides.count; i++) {
        const char *pair = values->overrides.items[i];
        if (strncmp(pair, name, length) == 0 && pair[length] == '=')
            return pair + length + 1;
    }
    return getenv(name);
}

bool pattern_varies(const char *text)
{
    return strpbrk(text, "%$") != NULL;
}

static void add_value(struct expansion *expansion, const char *value)
{
    /* That backslash would cancel the one that keeps the value literal. */
    if (expansion->as_glob && expansion->is_escaping)
        buffer_truncate(&expansion->result, expansion->result.length - 1);
    expansion->is_escaping = false;
    if (!expansion->as_glob)
        buffer_add_text(&expansion->result, value);
    for (; expansion->as_glob && *value; value++) {
        /* Within the rule's own braces, "1..9" would be a range. */
        if (*value == '.' && expansion->is_in_braces)
            buffer_add_char(&expansion->result, '\\');
        glob_add_escaped(&expansion->result, (char[]){*value, '\0'});
    }
}

static int expand_home(struct expansion *expansion, struct error *error)
{
    AUTO_FREE char *user = text_slice(expansion->at + 1, strcspn(expansion->at + 1, "/"));
    const struct passwd *account = *user ? getpwnam(user) : NULL;
    if (*user && !account)
        return 0;
    const char *home = account ? account->pw_dir : path_home();
    if (!home)
        return error_set(error, "'~' needs a home directory, and $HOME is not set");
    add_value(expansion, home);
    expansion->at += strlen(user) + 1;
    return 0;
}

static int expand_field(struct expansion *expansion, struct error *error)
{
    const char *start = expansion->at;
    bool braced = start[1] == '{';
    char *end = NULL;
    const char *digits = start + 1 + braced;
    unsigned long width = strspn(digits, DIGITS) ? strtoul(digits, &end, 10) : 0;
    const char *letter = end ? end : digits;
    for (size_t i = 0; i < COUNT_OF(FIELDS); i++) {
        if (*letter != FIELDS[i].letter || (braced && letter[1] != '}'))
            continue;
        const char *value = pattern_variable(expansion->values, FIELDS[i].variable);
        if (!value && FIELDS[i].fallback)
            value = pattern_variable(expansion->values, FIELDS[i].fallback);
        if (!value)
            return error_set(error, "%%%c needs %s", *letter, FIELDS[i].needs);
        width = width < WIDEST_PADDING ? width : WIDEST_PADDING;
        for (size_t length = strlen(value); length < width && text_made_of(value, DIGITS); length++)
            add_value(expansion, "0");
        add_value(expansion, value);
        expansion->at = letter + 1 + braced;
        return 0;
    }
    return error_set(
        error, "'%.*s' is no pattern; use %%j %%A %%a %%x %%u %%N, or %%%% for a percent sign",
        (int)(letter - start) + 1, start);
}

const char *pattern_column_name(const char *variable)
{
    size_t length = strlen(COLUMN_PREFIX);
    return strncasecmp(variable, COLUMN_PREFIX, length) == 0 ? variable + length : variable;
}

const char *pattern_without_row(const char *variable)
{
    const char *row = text_starts(variable, ROW_PREFIX) ? variable + strlen(ROW_PREFIX) : "";
    size_t digits = strspn(row, DIGITS);
    return digits > 0 && row[digits] == '_' ? row + digits + 1 : variable;
}

/* What follows the column's name in its pair, or NULL. */
static const char *find_column(const struct pattern_values *values, const char *name)
{
    const char *bare = pattern_column_name(name);
    for (size_t i = 0; i < values->columns.count; i++) {
        const char *pair = values->columns.items[i];
        size_t length = strcspn(pair, "=");
        if ((strncasecmp(pair, name, length) == 0 && !name[length]) ||
            (strncasecmp(pair, bare, length) == 0 && !bare[length]))
            return values->for_another_row ? "=" UNKNOWN_MARK : pair + length;
    }
    return NULL;
}

static char *find_value(const struct pattern_values *values, const char *name,
                        const char *operation, struct error *error)
{
    const char *column =
        find_column(values, name) ?: find_column(values, pattern_without_row(name));
    const char *value = column ? column + (*column == '=') : pattern_variable(values, name);
    if (column && !*value) {
        error_set(error,
                  *column ? "the column %s is empty in this task's row"
                          : "the column %s differs among this task's rows",
                  name);
        return NULL;
    }
    if (!value) {
        error_set(error, "$%s is not set in the job's environment", name);
        return NULL;
    }
    bool is_unknown = text_starts(value, UNKNOWN_MARK) || (!column && values->placeholders);
    char *changed = substitution_apply(is_unknown ? "" : operation, value, error);
    /* An empty cell would give several tasks one name. */
    if (column && changed && !*changed) {
        error_set(error, "'%s' leaves nothing of the column %s", operation, name);
        text_replace(&changed, NULL);
    }
    return changed;
}

static int expand_variable(struct expansion *expansion, struct error *error)
{
    bool braced = expansion->at[1] == '{';
    const char *start = expansion->at + 1 + braced;
    AUTO_FREE char *name = text_slice(start, strspn(start, ALPHANUMERICS "_"));
    const char *end = start + strlen(name);
    AUTO_FREE char *operation = text_slice(end, braced ? strcspn(end, "}") : 0);
    end += strlen(operation);
    if (!text_is_variable_name(name) || (braced && *end++ != '}'))
        return error_set(
            error, "expected $NAME or ${NAME} at '%.20s'; write $$ for a dollar sign%s",
            expansion->at, braced ? ", and quote a rule with # or a space in an #SBATCH line" : "");
    if (substitution_check(operation, error) < 0)
        return -1;
    if (expansion->values->mentioned)
        strings_add(expansion->values->mentioned, name);
    AUTO_FREE char *value = find_value(expansion->values, name, operation, error);
    if (!value)
        return -1;
    /* "$EMPTY/" must not turn into the root directory. */
    if (!*value && expansion->result.length == 0 && (*end == '/' || !*end))
        return error_set(error, "%.*s is empty", (int)(end - expansion->at), expansion->at);
    add_value(expansion, value);
    expansion->at = end;
    return 0;
}

char *pattern_rename(const char *text, const struct strings *names, const char *prefix)
{
    struct buffer renamed = {0};
    while (*text) {
        size_t length = text_starts(text, "$$") || text_starts(text, "${") ? 2 : 1;
        bool opens_name = *text == '$' && text[1] != '$';
        buffer_add(&renamed, text, length);
        text += length;
        AUTO_FREE char *name =
            opens_name ? text_slice(text, strspn(text, ALPHANUMERICS "_")) : NULL;
        if (name && strings_contain(names, name))
            buffer_add_text(&renamed, prefix);
    }
    return buffer_take(&renamed);
}

char *pattern_expand(const char *text, const struct pattern_values *values, bool as_glob,
                     struct error *error)
{
    struct expansion expansion = {.values = values, .as_glob = as_glob, .at = text};
    int result = *text == '~' ? expand_home(&expansion, error) : 0;
    /* In a web address, "%20" and "?" mean what they always do. */
    bool is_web = location_is_web(text);
    /* So does "%2F" where it may be the slash in a branch's name. */
    bool has_revision = location_text_can(text, SCHEME_HAS_REVISIONS);
    while (result == 0 && *expansion.at) {
        const char *at = expansion.at;
        if ((is_web && *at != '$' && !text_starts(at, "%{") && !text_starts(at, "%,")) ||
            (has_revision && strncasecmp(at, "%2F", strlen("%2F")) == 0)) {
            add_value(&expansion, (char[]){*expansion.at++, '\0'});
        } else if (text_starts(at, "%%") || text_starts(at, "%,") || text_starts(at, "$$")) {
            add_value(&expansion, (char[]){at[1], '\0'});
            expansion.at += 2;
        } else if (*at == '%') {
            result = expand_field(&expansion, error);
        } else if (*at == '$') {
            result = expand_variable(&expansion, error);
        } else {
            expansion.is_escaping = *at == '\\' && !expansion.is_escaping;
            expansion.is_in_braces = *at == '{' || (expansion.is_in_braces && *at != '}');
            buffer_add_char(&expansion.result, *expansion.at++);
        }
        if (expansion.result.length > LONGEST_RESULT)
            result =
                error_set(error, "with its variables, it is longer than %d bytes", LONGEST_RESULT);
    }
    if (result == 0)
        return buffer_take(&expansion.result);
    buffer_free(&expansion.result);
    return NULL;
}
