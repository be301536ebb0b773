#include "stores/azure/blob_protocol.h"

#include "auth/shared_key.h"
#include "auth/signing.h"

#define API_VERSION "x-ms-version:2023-11-03"

static void address(struct store *store, struct request *request, struct buffer *url)
{
    buffer_add_text(url, ((struct blob_store *)store)->container_url
                             ?: request->credentials->fields[CREDENTIAL_URL]
                             ?: "https://unknown.invalid");
}

static int authorize(struct store *store, const struct request *request, struct buffer *url,
                     struct header_list *headers, struct error *error)
{
    (void)store;
    header_list_add(headers, API_VERSION);
    HEADER_LIST_JOIN(headers, "x-ms-date:", signing_date(request->time)->http);
    if (!credentials_exist(request->credentials))
        return 0;
    char *const *fields = request->credentials->fields;
    if (fields[CREDENTIAL_SECRET])
        return shared_key_sign(request->credentials, request->method, request_target(url),
                               request->payload ? request->payload->length : 0, headers, error);
    const char *signature = fields[CREDENTIAL_QUERY];
    if (signature) {
        buffer_add_char(url, request->query.count > 0 ? '&' : '?');
        buffer_add_text(url, signature + (*signature == '?'));
    } else {
        HEADER_LIST_JOIN(headers, "authorization:Bearer ", fields[CREDENTIAL_TOKEN]);
    }
    return 0;
}

const struct protocol BLOB_PROTOCOL = {address, authorize};
