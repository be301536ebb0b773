#include "plan/rule_text.h"

#include "plan/glob.h"
#include "plan/location.h"
#include "plan/route.h"

#include <stdlib.h>
#include <string.h>

/* Commas part options, except "%," and those within a glob's braces. */
static void split_options(const char *text, struct strings *pieces)
{
    const char *start = text;
    for (const char *at = text;; at++) {
        if (*at == '%' && (at[1] == '%' || at[1] == ',')) {
            at++;
        } else if (*at == '{' && glob_closing_brace(at)) {
            at = glob_closing_brace(at);
        } else if (*at == ',' || !*at) {
            strings_take(pieces, text_slice(start, (size_t)(at - start)));
            if (!*at)
                return;
            start = at + 1;
        }
    }
}

int rule_refuse_signature(const char *text, struct error *error)
{
    static const char *const MARKS[] = {"signature=", "?sig=", "&sig=", "token="};
    const char *url = strstr(text, "://");
    const char *query = url ? strchr(url, '?') : NULL;
    bool is_secret = false;
    for (size_t i = 0; query && i < COUNT_OF(MARKS); i++) {
        const char *mark = strcasestr(query, MARKS[i]);
        is_secret |= mark && mark[strlen(MARKS[i])] != '$';
    }
    AUTO_FREE char *host = url ? text_slice(url + 3, strcspn(url + 3, "/,")) : text_copy("");
    const char *colon = strchr(host, ':');
    is_secret |= colon && strchr(colon, '@') && colon[1] != '$';
    return is_secret ? error_set(error, "a signed URL or a password would be visible to other "
                                        "users; export the URL and write '$URL', in single quotes")
                     : 0;
}

/* Shows our spelling for "LOCAL:URL", "NAME=URL" and a bare URL as an output. */
static int refuse_other_habits(enum rule_kind kind, const char *path, struct error *error)
{
    if (location_scheme_length(path) > 0)
        return kind == RULE_OUT ? error_set(error,
                                            "name the local path first: "
                                            "--stage-out=PATH,to=%s",
                                            path)
                                : 0;
    if (kind != RULE_IN && kind != RULE_OUT)
        return 0;
    for (const char *at = path; *(at += strcspn(at, ":=@> ")); at++) {
        const char *remote = at + 1;
        bool first_component = !memchr(path, '/', (size_t)(at - path));
        if (!location_scheme_length(remote) && !(*remote == '/' && *at != '@' && first_component))
            continue;
        AUTO_FREE char *local = text_slice(path, (size_t)(at - path));
        /* PBS writes LOCAL@HOST:PATH. */
        if (*at == ':')
            local[strcspn(local, "@")] = '\0';
        const char *key = *at == '=' ? "env" : "to";
        if (kind == RULE_IN)
            return error_set(error, "write --stage-in=%s,%s=%s", remote, key, local);
        if (*at == '=' && !text_equal(local, "to"))
            return error_set(error, "write --stage-out=PATH,to=%s,env=%s", remote, local);
        return error_set(error, "write --stage-out=%s,to=%s", *at == '=' ? "PATH" : local, remote);
    }
    return 0;
}

/* Local paths are relative to $STAGE_DIR already; people write it out all the same. */
static void drop_stage_dir(char **text)
{
    static const char *const SPELLINGS[] = {"$STAGE_DIR", "${STAGE_DIR}"};
    for (size_t i = 0; i < COUNT_OF(SPELLINGS); i++) {
        size_t length = strlen(SPELLINGS[i]);
        if (text_starts(*text, SPELLINGS[i]) && strchr("/", (*text)[length]))
            text_replace(text, text_format(".%s", *text + length));
    }
}

static int parse_pieces(const char *text, struct rule *rule, struct error *error)
{
    AUTO_STRINGS struct strings pieces = {0};
    split_options(text, &pieces);
    rule->path = text_copy(pieces.items[0]);
    if (!*rule->path)
        return error_set(error, "the path is empty; if it was a $VARIABLE for the job to expand, "
                                "put it in single quotes");

    for (size_t i = 1; i < pieces.count; i++) {
        char *value = strchr(pieces.items[i], '=');
        if (value)
            *value++ = '\0';
        const char *key = text_trim(pieces.items[i]);
        if (rule->kind == RULE_OUT && !value && (location_scheme_length(key) || *key == '/'))
            return error_set(error, "write --stage-out=%s,to=%s", rule->path, key);
        if ((*key || value) && rule_set_option(rule, key, value, error) < 0)
            return -1;
    }
    return rule_finish(rule, error);
}

int rule_finish(struct rule *rule, struct error *error)
{
    if (!*rule->path)
        return error_set(error, "the path is empty");
    if (refuse_other_habits(rule->kind, rule->path, error) < 0)
        return -1;
    if (rule->kind == RULE_OUT)
        drop_stage_dir(&rule->path);
    if (rule->kind == RULE_OUT && rule_option(rule, OPTION_FILES))
        drop_stage_dir(&rule->values[OPTION_FILES].items[0]);
    if (rule->kind == RULE_IN && rule_option(rule, OPTION_TO))
        drop_stage_dir(&rule->values[OPTION_TO].items[0]);
    return route_check(rule, error);
}

int rule_parse(enum rule_kind kind, const char *text, struct rule *rule, struct error *error)
{
    *rule = (struct rule){.kind = kind};
    if (strlen(text) > LONGEST_RULE)
        return error_set(error, "a %s rule is too long: the limit is %d bytes",
                         RULE_KIND_NAMES[kind], LONGEST_RULE);
    if (glob_check_braces(text, error) < 0)
        return error_prefix(error, "a %s rule", RULE_KIND_NAMES[kind]);
    if (parse_pieces(text, rule, error) == 0)
        return 0;
    rule_blame(rule, error);
    rule_free(rule);
    return -1;
}
