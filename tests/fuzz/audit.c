/* The target for the audit token. The input is a line that holds a comment, and then a token. */
#include "common/audit.h"

#include "fuzz.h"

static char *without_token(const char *comment)
{
    AUTO_FREE char *token = audit_find(comment);
    const char *last = NULL;
    for (const char *at = comment; token && (at = strstr(at, token)); at++)
        last = at;
    return last ? text_format("%.*s%s", (int)(last - comment), comment, last + strlen(token))
                : text_format("%s%s", comment, *comment ? " " : "");
}

/* The user's own text survives byte for byte, and the token can be found again. */
static void check_merge(const char *comment, const char *token)
{
    REQUIRE(!strpbrk(token, " \t\n\"'\\|;" UPPER_LETTERS));
    AUTO_FREE char *merged = audit_merge(comment, token);
    if (!merged)
        return;
    AUTO_FREE char *before = without_token(comment);
    AUTO_FREE char *after = without_token(merged);
    AUTO_FREE char *again = audit_merge(merged, token);
    AUTO_FREE char *state = audit_field(token, "in");
    AUTO_FREE char *shown_state = audit_field(merged, "in");
    REQUIRE(strlen(merged) <= AUDIT_COMMENT_LIMIT && text_equal(before, after));
    REQUIRE(text_equal(merged, again) && state && text_equal(state, shown_state));
}

void fuzz_audit(const struct buffer *input)
{
    AUTO_FREE char *comment = NULL;
    const char *text = fuzz_split_line(input, &comment).data;
    if (audit_is_token(text))
        check_merge(comment, text);
    /* Any names of nodes and stores make a token that root accepts. */
    struct audit audit = {
        .in = {AUDIT_OK, UINT64_MAX, UINT64_MAX}, .out = {AUDIT_KEPT}, .kept = text};
    strings_split(&audit.from, text, " ");
    AUTO_FREE char *token = audit_format(&audit);
    strings_free(&audit.from);
    REQUIRE(audit_is_token(token));
    check_merge(comment, token);
}
