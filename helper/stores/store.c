#include "stores/store.h"

#include "auth/header_list.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

/* Clocks that differ by no more than this cannot be told apart by a Date header. */
#define CLOCK_NOISE 2

void store_free(struct store *store)
{
    if (!store)
        return;
    if (store->operations)
        store->operations->free(store);
    http_client_free(store->http);
    strings_free(&store->headers);
    strings_free(&store->creation_headers);
    free(store->endpoint);
    free(store->account);
    free(store);
}

int store_credentials(struct store *store, const struct credentials **credentials,
                      struct call *call)
{
    *credentials = store->identity ? identity_get(store->identity, call) : NULL;
    return store->identity && !*credentials ? -1 : 0;
}

bool store_renew(struct store *store, const struct credentials *credentials, struct call *call)
{
    return credentials_exist(credentials) &&
           identity_reject(store->identity, credentials_fingerprint(credentials), call);
}

/* Object stores use this one form, which is far cheaper to read than any date that a server may. */
static int64_t read_date(const struct http_response *response, const char *name)
{
    const char *text = http_header(response, name);
    struct tm fields = {0};
    return text && strlen(text) > 3 && strptime(text + 3, ", %d %b %Y %T GMT", &fields)
               ? timegm(&fields)
               : http_date_header(response, name);
}

int store_read_object(const struct http_response *response, const char *writer_header,
                      const char *part_size_header, struct object *object, struct error *error)
{
    const char *etag = http_header(response, "etag");
    *object = (struct object){.modified = read_date(response, "last-modified")};
    if (!text_to_number(http_header(response, "content-length"), &object->size) || !etag ||
        strlen(etag) >= sizeof(object->version))
        return error_set(
            error, "the reply has no Content-Length or ETag; is the endpoint an object store?");
    text_fit(object->version, sizeof(object->version), etag);
    text_fit(object->writer, sizeof(object->writer),
             FIRST_OF(http_header(response, writer_header), ""));
    text_to_number(http_header(response, part_size_header), &object->part_size);
    int64_t server_time = read_date(response, "date");
    if (server_time && labs(time(NULL) - server_time) > CLOCK_NOISE)
        object->modified += time(NULL) - server_time;
    return 0;
}

void store_describe_upload(const struct store *store, const struct upload *upload,
                           const char *writer_header, const char *part_size_header,
                           struct header_list *headers)
{
    header_list_append(headers, store->creation_headers.items, store->creation_headers.count);
    if (upload->writer)
        HEADER_LIST_JOIN(headers, writer_header, ":", upload->writer);
    if (upload->part_size)
        header_list_take(headers, text_format("%s:%" PRIu64, part_size_header, upload->part_size));
}

bool store_read_digest(const struct http_response *response, const char *name, const char *label,
                       enum checksum_algorithm algorithm, struct checksum *checksum)
{
    for (const char *value = NULL; (value = http_header_after(response, name, value));) {
        const char *found = strcasestr(value, label);
        if (found &&
            checksum_from_base64(algorithm, found + strlen(label),
                                 strspn(found + strlen(label), ALPHANUMERICS "+/="), checksum))
            return true;
    }
    return false;
}

void page_clear(struct page *page)
{
    for (size_t i = 0; i < page->count; i++) {
        free(page->entries[i].key);
        free(page->entries[i].version);
    }
    free(page->entries);
    strings_free(&page->directories);
    page->entries = NULL;
    page->count = 0;
}

void page_free(struct page *page)
{
    page_clear(page);
    text_replace(&page->cursor, NULL);
}
