#include "stores/hub/hub_reply.h"

#include <stdlib.h>
#include <string.h>

#define BAD_TOKEN "Invalid credentials in Authorization header"

bool hub_read_digest(const char *version, struct checksum *digest)
{
    return checksum_from_hex(CHECKSUM_SHA256, version, strlen(version), digest) ||
           checksum_from_hex(CHECKSUM_SHA1, version, strlen(version), digest);
}

/* Only the query is kept: mirrors pass on links that lead to the hub itself. */
static char *next_query(const struct http_response *response)
{
    for (const char *value = NULL; (value = http_header_after(response, "link", value));) {
        for (const char *link = value, *end;
             (link = strchr(link, '<')) && (end = strchr(link, '>')); link = end) {
            AUTO_FREE char *parameters = text_slice(end, strcspn(end, "<"));
            if (!strstr(parameters, "rel=\"next\"") && !strstr(parameters, "rel=next"))
                continue;
            const char *query = memchr(link, '?', (size_t)(end - link));
            return query ? text_slice(query + 1, (size_t)(end - query - 1)) : text_copy("");
        }
    }
    return NULL;
}

static int add_entry(struct json_object *entry, const char *prefix, struct page *page,
                     struct error *error)
{
    const char *path = json_text(entry, "path");
    bool is_file = text_equal(json_text(entry, "type"), "file");
    bool is_directory = text_equal(json_text(entry, "type"), "directory");
    if (!path || !(is_directory || (is_file && json_member(entry, "size", json_type_int))))
        return error_set(error, "the listing has an entry that is neither a file nor a directory");
    if (!text_starts(path, prefix))
        return 0;
    if (is_directory && page->stops_at_directories)
        strings_take(&page->directories, text_format("%s/", path));
    if (is_directory)
        return 0;
    /* A large file's own "oid" is that of the pointer that git holds in its place. */
    struct json_object *large = json_member(entry, "lfs", json_type_object);
    const char *version = FIRST_OF(json_text(large ? large : entry, "oid"), "");
    *ARRAY_APPEND(page->entries, page->count) =
        (struct listed){text_copy(path), json_number(entry, "size"),
                        text_copy(hub_read_digest(version, &(struct checksum){0}) ? version : ""),
                        .only_whole = !large};
    return 0;
}

int hub_read_page(const struct http_response *response, const char *prefix, struct page *page,
                  struct error *error)
{
    page_clear(page);
    AUTO_JSON struct json_object *entries = json_tokener_parse(buffer_text(&response->body));
    if (!json_object_is_type(entries, json_type_array))
        return error_set(error, "the reply is not a listing; is the endpoint a Hugging Face hub?");
    for (size_t i = 0; i < json_object_array_length(entries); i++)
        if (add_entry(json_object_array_get_idx(entries, i), prefix, page, error) < 0)
            return -1;
    AUTO_FREE char *next = next_query(response);
    if (next && (!*next || text_equal(next, page->cursor)))
        return error_set(error, "the listing's link to its next page leads no further");
    text_replace(&page->cursor, text_copy(next));
    return 0;
}

bool hub_read_file(const struct http_response *response, struct object *object)
{
    bool is_file = response->status == 200;
    const char *size = FIRST_OF(http_header(response, "x-linked-size"),
                                is_file ? http_header(response, "content-length") : NULL);
    const char *etag = FIRST_OF(http_header(response, "x-linked-etag"),
                                is_file ? http_header(response, "etag") : NULL, "");
    etag += strspn(etag, "W/\"");
    AUTO_FREE char *version = text_slice(etag, strcspn(etag, "\""));
    *object = (struct object){0};
    text_fit(object->version, sizeof(object->version), version);
    return response->status < 400 && text_to_number(size, &object->size) &&
           hub_read_digest(version, &(struct checksum){0});
}

int hub_explain(const struct http_response *response, const struct credentials *credentials,
                struct error *error)
{
    const char *code = http_header(response, "x-error-code");
    const char *reason = http_header(response, "x-error-message");
    long status = response->status;
    bool has_token = credentials_exist(credentials);
    if (response->other_host && !code)
        return error_set_kind(error, http_classify(status), "HTTP %ld from %s", status,
                              response->other_host);
    if (text_equal(code, "EntryNotFound"))
        return error_set_kind(error, ERROR_ABSENT, "the repository has no such file");
    if (text_equal(code, "RevisionNotFound"))
        return error_set(error, "the repository has no such branch, tag or commit");
    if (text_equal(code, "GatedRepo"))
        error_set_kind(error, ERROR_DENIED,
                       "the repository is gated; ask for access on its page, and use a token of "
                       "that account that may read gated repositories");
    else if (status == 401 && text_equal(reason, BAD_TOKEN))
        error_set_kind(error, ERROR_DENIED, "the hub does not accept the token; %s",
                       text_from_environment("HF_TOKEN") ? "correct HF_TOKEN, or unset it"
                                                         : "renew it with 'hf auth login'");
    /* The hub does not tell a stranger which of the two it is. */
    else if (text_equal(code, "RepoNotFound") || status == 401)
        error_set_kind(error, ERROR_DENIED, "the repository does not exist, or is private%s%s",
                       has_token ? " and the token may not read it" : " and needs a token",
                       "; a dataset's URL starts with hf://datasets/");
    else
        error_set_kind(error, http_classify(status), "HTTP %ld%s%.300s", status, reason ? ": " : "",
                       FIRST_OF(reason, ""));
    if (error->kind == ERROR_DENIED)
        credentials_explain(credentials, error);
    return -1;
}
