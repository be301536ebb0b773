#include "auth/shared_key.h"

#include "auth/signing.h"
#include "net/base64.h"
#include "plan/url.h"

#include <inttypes.h>
#include <string.h>

static const char *const STANDARD_HEADERS[] = {"content-encoding:",
                                               "content-language:",
                                               "content-length:",
                                               "content-md5:",
                                               "content-type:",
                                               "date:",
                                               "if-modified-since:",
                                               "if-match:",
                                               "if-none-match:",
                                               "if-unmodified-since:",
                                               "range:"};

static void add_line(struct buffer *text, const char *line)
{
    buffer_add_text(text, line);
    buffer_add_char(text, '\n');
}

static void add_resource(struct buffer *text, const char *account, const char *target)
{
    const char *query = strchrnul(target, '?');
    buffer_add_char(text, '/');
    buffer_add_text(text, account);
    buffer_add(text, target, (size_t)(query - target));
    AUTO_STRINGS struct strings parameters = {0};
    strings_split(&parameters, query, "?&");
    for (size_t i = 0; i < parameters.count; i++) {
        AUTO_FREE char *pair = url_decode(parameters.items[i]);
        pair[strcspn(pair, "=")] = ':';
        buffer_add_format(text, "\n%s", pair);
    }
}

int shared_key_sign(const struct credentials *credentials, const char *method, const char *target,
                    uint64_t content_length, struct header_list *headers, struct error *error)
{
    const char *account = credentials->fields[CREDENTIAL_ID];
    const char *encoded_key = credentials->fields[CREDENTIAL_SECRET];
    AUTO_BUFFER struct buffer key = {0};
    if (!base64_decode(encoded_key, strlen(encoded_key), &key))
        return error_set(error, "the key of the Azure account %s is not base64", account);

    AUTO_BUFFER struct buffer text = {0};
    add_line(&text, method);
    for (size_t i = 0; i < COUNT_OF(STANDARD_HEADERS); i++) {
        if (content_length > 0 && text_equal(STANDARD_HEADERS[i], "content-length:"))
            buffer_add_format(&text, "%" PRIu64, content_length);
        add_line(&text, header_list_find(headers, STANDARD_HEADERS[i]) ?: "");
    }
    /* Azure's order is not that of bytes, but the two agree on all the names that we send. */
    signing_sort(headers->lines, headers->count);
    for (size_t i = 0; i < headers->count; i++)
        if (text_starts(headers->lines[i], "x-ms-"))
            add_line(&text, headers->lines[i]);
    add_resource(&text, account, target);

    unsigned char signature[SIGNATURE_SIZE];
    signing_hmac(key.data, key.length, text.data, text.length, signature);
    AUTO_FREE char *encoded = base64_encode(signature, sizeof(signature));
    HEADER_LIST_JOIN(headers, "authorization:SharedKey ", account, ":", encoded);
    return 0;
}
