/*
 * The target for an FTP server's replies. The input is a line that holds a length to read, and then
 * lines that are commands (">"), replies ("<") or data. It takes in the source for its callbacks.
 */
#include "stores/web/ftp.c" // NOLINT(bugprone-suspicious-include)

#include "fuzz.h"

static int count_bytes(void *total, const char *bytes, size_t length, struct error *error)
{
    (void)bytes, (void)error;
    *(uint64_t *)total += length;
    return 0;
}

/* No more is passed on than was asked for, and only a reply to SIZE gives the size. */
void fuzz_ftp(const struct buffer *input)
{
    AUTO_FREE char *first = NULL;
    AUTO_STRINGS struct strings lines = {0};
    strings_split(&lines, fuzz_split_line(input, &first).data, "\n");
    struct read_request read = {"key", .length = strtoull(first, NULL, 10)};
    struct site_limits limits;
    site_limits_init(&limits, &(struct settings){0});
    uint64_t total = 0;
    struct exchange exchange = {&(struct ftp_store){.site_limits = &limits}, &read,
                                &(struct receiver){NULL, count_bytes, &total}, &(struct call){0},
                                .object.size_is_unknown = true};
    for (size_t i = 0; i < lines.count && exchange.outcome == 0; i++) {
        char *line = lines.items[i];
        if (*line == '>' || *line == '<')
            on_dialogue(NULL, *line == '>' ? CURLINFO_HEADER_OUT : CURLINFO_HEADER_IN, line + 1,
                        strlen(line + 1), &exchange);
        else
            on_body(line, 1, strlen(line), &exchange);
    }
    REQUIRE(total == exchange.received && (read.length == 0 || total <= read.length));
    REQUIRE(exchange.object.size_is_unknown || memmem(input->data, input->length, ">SIZE ", 6));
    explain(&exchange, CURLE_REMOTE_FILE_NOT_FOUND, "");
    REQUIRE(exchange.call->error.kind != ERROR_ABSENT || exchange.object.size_is_unknown);
}
