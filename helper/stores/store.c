#include "stores/store.h"

#include "auth/header_list.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <time.h>

/* Clocks that differ by no more than this cannot be told apart by a Date header. */
#define CLOCK_NOISE 2
#define EXECUTE_BITS (S_IXUSR | S_IXGRP | S_IXOTH)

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

/* Most web servers make an ETag of the size and time, as we do in brackets where there is none. */
bool store_version_is_exact(const struct location *location, const char *version)
{
    if (!version || !*version || *version == '(')
        return false;
    if (location->scheme != SCHEME_HTTP)
        return true;
    for (; *version; version++)
        if (strspn(version, DIGITS "abcdefABCDEF") >= 2 * checksum_size(CHECKSUM_MD5))
            return true;
    return false;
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

static int64_t read_digits(const char *text, size_t count)
{
    int64_t number = 0;
    for (size_t i = 0; i < count; i++)
        number = number * 10 + (text[i] - '0');
    return number;
}

/* Stores use this one form. With libcurl or strptime(), two dates are a tenth of a small GET. */
static int64_t read_date(const struct http_response *response, const char *name)
{
    static const char FORM[] = "..., 00 ... 0000 00:00:00 GMT";
    /* A year that starts in March has its leap day last. */
    static const char MONTHS[] = "MarAprMayJunJulAugSepOctNovDecJanFeb";
    static const int64_t DAYS_BEFORE_1970 = 719468;
    const char *text = http_header(response, name);
    bool fits = text && strlen(text) == strlen(FORM);
    for (size_t i = 0; fits && FORM[i]; i++)
        fits =
            FORM[i] == '0' ? isdigit((unsigned char)text[i]) : FORM[i] == '.' || FORM[i] == text[i];
    const char *found = fits ? memmem(MONTHS, strlen(MONTHS), text + 8, 3) : NULL;
    if (!found)
        return http_date_header(response, name);
    int64_t month = (found - MONTHS) / 3;
    int64_t year = read_digits(text + 12, 4) - (month >= 10);
    int64_t days = year * 365 + year / 4 - year / 100 + year / 400 + (month * 153 + 2) / 5 +
                   read_digits(text + 5, 2) - 1 - DAYS_BEFORE_1970;
    int64_t minutes = (days * 24 + read_digits(text + 17, 2)) * 60 + read_digits(text + 20, 2);
    return MAX(minutes * 60 + read_digits(text + 23, 2), 0);
}

static unsigned read_mode(const char *text)
{
    return text && text_made_of(text, "01234567") && strlen(text) <= strlen("7777")
               ? (unsigned)strtoul(text, NULL, 8)
               : 0;
}

int store_read_object(const struct http_response *response, const struct metadata_headers *names,
                      struct object *object, struct error *error)
{
    return store_read_object_as(response, http_header(response, "etag"), names, object, error);
}

int store_read_object_as(const struct http_response *response, const char *version,
                         const struct metadata_headers *names, struct object *object,
                         struct error *error)
{
    *object = (struct object){.modified = read_date(response, "last-modified")};
    if (!text_to_number(http_header(response, "content-length"), &object->size) || !version ||
        strlen(version) >= sizeof(object->version))
        return error_set(
            error, "the reply has no Content-Length or ETag; is the endpoint an object store?");
    text_fit(object->version, sizeof(object->version), version);
    text_fit(object->attempt_id, sizeof(object->attempt_id),
             FIRST_OF(http_header(response, names->attempt_id), ""));
    text_to_number(http_header(response, names->part_size), &object->part_size);
    object->mode = read_mode(http_header(response, names->mode));
    object->uploaded = object->modified;
    int64_t server_time = read_date(response, "date");
    if (server_time && labs(time(NULL) - server_time) > CLOCK_NOISE)
        object->modified += time(NULL) - server_time;
    return 0;
}

void store_describe_upload(const struct store *store, const struct upload *upload,
                           const struct metadata_headers *names, struct header_list *headers)
{
    header_list_append(headers, store->creation_headers.items, store->creation_headers.count);
    if (upload->attempt_id)
        HEADER_LIST_JOIN(headers, names->attempt_id, ":", upload->attempt_id);
    if (upload->part_size)
        header_list_take(headers, text_format("%s:%" PRIu64, names->part_size, upload->part_size));
    if (upload->mode & EXECUTE_BITS)
        header_list_take(headers, text_format("%s:%03o", names->mode, upload->mode & ACCESSPERMS));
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
