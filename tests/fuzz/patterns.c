/* Targets for patterns and globs. Each input is a line that holds one, and then a value or a path.
 */
#include "common/path.h"
#include "fuzz.h"
#include "plan/pattern.h"
#include "plan/selection.h"

static char *expand(const char *text, const char *value, bool as_glob)
{
    struct pattern_values values = {0};
    struct error error;
    strings_add(&values.overrides, "SLURM_JOB_ID=12");
    strings_take(&values.overrides, text_format("V=%s", value));
    strings_take(&values.overrides, text_format("SLURM_JOB_NAME=%s", value));
    char *expanded = pattern_expand(text, &values, as_glob, &error);
    strings_free(&values.overrides);
    return expanded;
}

/* A value is text: it adds no wildcard, and arrives as it is. */
void fuzz_pattern(const struct buffer *input)
{
    AUTO_FREE char *text = NULL;
    const char *value = fuzz_split_line(input, &text).data;
    AUTO_FREE char *harmless = expand(text, "x", true);
    AUTO_FREE char *pattern = expand(text, value, true);
    AUTO_FREE char *plain = expand(text, value, false);
    if (!harmless || !pattern || !plain)
        return;
    REQUIRE(glob_first_wildcard(harmless) || !glob_first_wildcard(pattern) || !*value ||
            strstr(text, "..") || strstr(text, "${"));
    AUTO_FREE char *unescaped = glob_unescape(pattern, strlen(pattern));
    REQUIRE(strchr(text, '\\') || text_equal(unescaped, plain));
}

static void require_matches_itself(const char *path)
{
    AUTO_BUFFER struct buffer pattern = {0};
    struct glob glob = {0};
    struct error error;
    glob_add_escaped(&pattern, path);
    REQUIRE(!glob_first_wildcard(pattern.data));
    AUTO_FREE char *other = text_format("%sx", path);
    if (glob_add(&glob, pattern.data, &error) == 0)
        REQUIRE(glob_match(&glob, path, false) == GLOB_YES &&
                glob_match(&glob, other, false) == GLOB_NO);
    glob_free(&glob);
}

/* A walk and a listing take short cuts, which must lose nothing that is wanted. */
static void require_reachable(const struct selection *selection, const char *path)
{
    REQUIRE(text_starts(path, selection->name_prefix));
    for (const char *slash = path; (slash = strchr(slash, '/')); slash++) {
        AUTO_FREE char *directory = text_slice(path, (size_t)(slash - path));
        REQUIRE(selection_enters(selection, directory));
    }
}

void fuzz_glob(const struct buffer *input)
{
    AUTO_FREE char *pattern = NULL;
    const char *typed = fuzz_split_line(input, &pattern).data;
    AUTO_FREE char *path = path_clean(typed + strspn(typed, "/"));
    if (!*path)
        return;
    require_matches_itself(path);
    AUTO_FREE char *root = NULL;
    struct selection selection = {0};
    struct strings none = {0};
    struct error error;
    if (selection_init(&selection, pattern, &none, &none, &root, &error) == 0 &&
        selection_wants(&selection, path, false))
        require_reachable(&selection, path);
    selection_free(&selection);
}
