#include "auth/sigv4.h"

#include "auth/signing.h"
#include "net/checksum.h"

#include <string.h>

#define ALGORITHM "AWS4-HMAC-SHA256"
#define DAY_LENGTH 8

struct hex {
    char text[2 * SIGNATURE_SIZE + 1];
};

static struct hex in_hex(const unsigned char *bytes)
{
    struct hex hex = {{0}};
    for (size_t i = 0; i < SIGNATURE_SIZE; i++) {
        hex.text[2 * i] = (DIGITS "abcdef")[bytes[i] >> 4];
        hex.text[2 * i + 1] = (DIGITS "abcdef")[bytes[i] & 15];
    }
    return hex;
}

/* The key changes once a day, and deriving it would cost more than the signature. */
static const unsigned char *signing_key(const char *secret, const char *scope)
{
    static _Thread_local uint64_t derived_from;
    static _Thread_local unsigned char key[SIGNATURE_SIZE];
    uint64_t inputs = text_hash(scope, strlen(scope), text_hash(secret, strlen(secret), 0));
    if (inputs != derived_from) {
        AUTO_FREE char *root = text_format("AWS4%s", secret);
        AUTO_STRINGS struct strings steps = {0};
        strings_split(&steps, scope, "/");
        signing_hmac(root, strlen(root), steps.items[0], strlen(steps.items[0]), key);
        for (size_t i = 1; i < steps.count; i++)
            signing_hmac(key, sizeof(key), steps.items[i], strlen(steps.items[i]), key);
        derived_from = inputs;
    }
    return key;
}

static void add_all(struct buffer *text, const char *const *pieces, char after_each)
{
    for (; *pieces; pieces++) {
        buffer_add(text, *pieces, strlen(*pieces) + 1);
        text->data[text->length - 1] = after_each;
    }
}

/* `text` is a buffer to work in. */
static struct hex digest_request(const struct sigv4_request *request,
                                 const struct header_list *headers, const char *names,
                                 struct buffer *text)
{
    const char *mark = strchrnul(request->target, '?');
    add_all(text, (const char *[]){request->method, NULL}, '\n');
    buffer_add(text, request->target, (size_t)(mark - request->target));
    add_all(text, (const char *[]){"", *mark ? mark + 1 : "", NULL}, '\n');
    add_all(text, (const char *const *)headers->lines, '\n');
    add_all(text, (const char *[]){"", names, NULL}, '\n');
    buffer_add_text(text, request->payload_hash);
    return in_hex(checksum_of(CHECKSUM_SHA256, text->data, text->length).bytes);
}

void sigv4_sign(const struct sigv4_request *request, const struct credentials *credentials,
                struct header_list *headers)
{
    char *const *fields = credentials->fields;
    const char *date = signing_date(request->now)->compact;
    HEADER_LIST_JOIN(headers, "x-amz-date:", date);
    if (fields[CREDENTIAL_TOKEN])
        HEADER_LIST_JOIN(headers, "x-amz-security-token:", fields[CREDENTIAL_TOKEN]);
    signing_sort(headers->lines, headers->count);

    AUTO_BUFFER struct buffer names = {0};
    for (size_t i = 0; i < headers->count; i++) {
        const char *line = headers->lines[i];
        buffer_add(&names, line, (size_t)(strchr(line, ':') + 1 - line));
        names.data[names.length - 1] = i + 1 < headers->count ? ';' : '\0';
    }
    AUTO_BUFFER struct buffer scope = {0};
    buffer_add(&scope, date, DAY_LENGTH);
    add_all(&scope, (const char *[]){"", request->region, request->service, NULL}, '/');
    buffer_add_text(&scope, "aws4_request");

    AUTO_BUFFER struct buffer text = {0};
    struct hex digest = digest_request(request, headers, buffer_text(&names), &text);
    buffer_truncate(&text, 0);
    add_all(&text, (const char *[]){ALGORITHM, date, scope.data, NULL}, '\n');
    buffer_add_text(&text, digest.text);
    unsigned char signature[SIGNATURE_SIZE];
    signing_hmac(signing_key(fields[CREDENTIAL_SECRET], scope.data), SIGNATURE_SIZE, text.data,
                 text.length, signature);
    struct hex signed_as = in_hex(signature);
    HEADER_LIST_JOIN(headers, "authorization: ", ALGORITHM, " Credential=", fields[CREDENTIAL_ID],
                     "/", scope.data, ", SignedHeaders=", buffer_text(&names),
                     ", Signature=", signed_as.text);
}
