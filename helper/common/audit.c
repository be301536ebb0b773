#include "common/audit.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#define OPENING "stage{"
#define VALUE_ALPHABET LOWER_LETTERS DIGITS "_.:/+-"
#define TOKEN_ALPHABET VALUE_ALPHABET "=,"
#define LONGEST_LIST 200

static const char *const STATE_NAMES[] = {
    [AUDIT_RUNNING] = "running",   [AUDIT_OK] = "ok",     [AUDIT_FAILED] = "failed",
    [AUDIT_SKIPPED] = "skipped",   [AUDIT_KEPT] = "kept", [AUDIT_RESCUED] = "rescued",
    [AUDIT_REQUEUED] = "requeued",
};

static void add_phase(struct buffer *token, const char *name, const struct audit_phase *phase)
{
    bool has_ended = phase->state != AUDIT_NONE && phase->state != AUDIT_RUNNING &&
                     phase->state != AUDIT_SKIPPED;
    if (phase->state != AUDIT_NONE)
        buffer_add_format(token, "%s=%s,", name, STATE_NAMES[phase->state]);
    if (has_ended || phase->files > 0 || phase->bytes > 0)
        buffer_add_format(token, "%s_files=%" PRIu64 ",%s_bytes=%" PRIu64 ",%s_secs=%.1f,", name,
                          phase->files, name, phase->bytes, name, phase->seconds);
    if (phase->untimed_bytes > 0)
        buffer_add_format(token, "%s_untimed=%" PRIu64 ",", name, phase->untimed_bytes);
}

static void add_progress(struct buffer *token, const struct audit_progress *progress)
{
    if (progress->files_found > 0)
        buffer_add_format(
            token, "progress_files=%" PRIu64 "/%" PRIu64 ",progress_bytes=%" PRIu64 "/%" PRIu64 ",",
            progress->files, progress->files_found, progress->bytes, progress->bytes_found);
}

static void add_push(struct buffer *token, const struct audit_push *push)
{
    if (push->state != AUDIT_NONE)
        buffer_add_format(token, "push=%s,", STATE_NAMES[push->state]);
    if (push->last_success > 0)
        buffer_add_format(token, "pushed=%" PRIu64 ",", push->last_success);
}

/* A list too long to show ends in "+...". */
static void add_list(struct buffer *token, const char *key, const char *list)
{
    if (!list || !*list)
        return;
    size_t length = strlen(list);
    bool cut = length > LONGEST_LIST;
    for (length = cut ? LONGEST_LIST : length; cut && length > 0 && list[length] != '+';)
        length--;
    buffer_add_format(token, "%s=", key);
    for (size_t i = 0; i < length; i++) {
        char lower = (char)tolower((unsigned char)list[i]);
        buffer_add(token, strchr(VALUE_ALPHABET, lower) ? &lower : "_", 1);
    }
    buffer_add_text(token, cut ? "+...," : ",");
}

char *audit_format(const struct audit *audit)
{
    AUTO_FREE char *from = strings_join(&audit->from, "+");
    AUTO_FREE char *to = strings_join(&audit->to, "+");
    struct buffer token = {0};
    buffer_add_text(&token, OPENING);
    add_phase(&token, "in", &audit->in);
    if (audit->cache_hits > 0)
        buffer_add_format(&token, "cache_hits=%" PRIu64 ",cache_bytes=%" PRIu64 ",",
                          audit->cache_hits, audit->cache_bytes);
    add_phase(&token, "out", &audit->out);
    add_progress(&token, &audit->progress);
    add_push(&token, &audit->push);
    add_list(&token, "kept", audit->kept);
    add_list(&token, "from", from);
    add_list(&token, "to", to);
    if (text_ends(token.data, ","))
        buffer_truncate(&token, token.length - 1);
    buffer_add_char(&token, '}');
    return buffer_take(&token);
}

static size_t token_length(const char *text)
{
    if (!text_starts(text, OPENING "in="))
        return 0;
    size_t length = strlen(OPENING) + strspn(text + strlen(OPENING), TOKEN_ALPHABET);
    return text[length] == '}' ? length + 1 : 0;
}

static const char *find_token(const char *comment)
{
    const char *last = NULL;
    for (const char *at = comment; (at = strstr(at, OPENING)); at++)
        if (token_length(at) > 0)
            last = at;
    return last;
}

bool audit_is_token(const char *text)
{
    return *text && token_length(text) == strlen(text) && strlen(text) <= AUDIT_COMMENT_LIMIT;
}

/* Figures go first, then stores; the states and the nodes stay longest. */
static bool drop_a_field(char *token)
{
    static const char *const ORDER[] = {",progress_files=",
                                        ",progress_bytes=",
                                        ",cache_hits=",
                                        ",cache_bytes=",
                                        ",in_secs=",
                                        ",out_secs=",
                                        ",in_untimed=",
                                        ",out_untimed=",
                                        ",in_files=",
                                        ",out_files=",
                                        ",in_bytes=",
                                        ",out_bytes=",
                                        ",from=",
                                        ",to=",
                                        ",pushed=",
                                        ",push=",
                                        ",kept="};
    for (size_t i = 0; i < COUNT_OF(ORDER); i++) {
        char *field = strstr(token, ORDER[i]);
        if (field) {
            const char *rest = field + 1 + strcspn(field + 1, ",}");
            memmove(field, rest, strlen(rest) + 1);
            return true;
        }
    }
    return false;
}

char *audit_merge(const char *comment, const char *token)
{
    const char *old = find_token(comment);
    size_t before = old ? (size_t)(old - comment) : strlen(comment);
    const char *after = old ? old + token_length(old) : "";
    const char *gap = !old && *comment ? " " : "";
    AUTO_FREE char *fitted = text_copy(token);
    while (before + strlen(gap) + strlen(fitted) + strlen(after) > AUDIT_COMMENT_LIMIT)
        if (!drop_a_field(fitted))
            return NULL;
    return text_format("%.*s%s%s%s", (int)before, comment, gap, fitted, after);
}

char *audit_field(const char *comment, const char *key)
{
    const char *token = find_token(comment);
    if (!token)
        return NULL;
    for (const char *field = token + strlen(OPENING) - 1; *field != '}';) {
        size_t length = strcspn(++field, ",}");
        size_t key_length = strlen(key);
        if (text_starts(field, key) && field[key_length] == '=')
            return text_slice(field + key_length + 1, length - key_length - 1);
        field += length;
    }
    return NULL;
}

char *audit_find(const char *comment)
{
    const char *token = find_token(comment);
    return token ? text_slice(token, token_length(token)) : NULL;
}
