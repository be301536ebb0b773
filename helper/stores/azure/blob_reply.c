#include "stores/azure/blob_reply.h"

#include "net/xml.h"
#include "plan/url.h"

#include <curl/curl.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/param.h>

struct page_reader {
    struct page *page;
    struct listed entry;
    char *marker;
    bool is_folder;
    bool is_listing;
};

static void read_element(void *context, const char *path, const char *text)
{
    static const char BLOB[] = "EnumerationResults/Blobs/Blob";
    struct page_reader *reader = context;
    reader->is_listing |= text_equal(path, "EnumerationResults");
    if (text_equal(path, "EnumerationResults/NextMarker") && *text)
        text_replace(&reader->marker, url_parameter("marker", text));
    if (!text_starts(path, BLOB))
        return;
    path += strlen(BLOB);
    if (text_equal(path, "Prefix/Name")) {
        strings_add(&reader->page->directories, text);
    } else if (text_equal(path, "Prefix/Name[Encoded]")) {
        strings_take(&reader->page->directories, url_decode(text) ?: text_copy(""));
    } else if (text_equal(path, "/Properties/Last-Modified") &&
               reader->page->stops_at_directories) {
        reader->entry.modified = MAX(curl_getdate(text, NULL), 0);
    } else if (text_equal(path, "/Name")) {
        text_replace(&reader->entry.key, text_copy(text));
    } else if (text_equal(path, "/Name[Encoded]")) {
        text_replace(&reader->entry.key, url_decode(text));
    } else if (text_equal(path, "/Properties/Etag")) {
        text_replace(&reader->entry.version, text_format(*text == '"' ? "%s" : "\"%s\"", text));
    } else if (text_equal(path, "/Properties/Content-Length")) {
        text_to_number(text, &reader->entry.size);
    } else if (strcasecmp(path, "/Metadata/" BLOB_FOLDER) == 0 ||
               text_equal(path, "/Properties/ResourceType")) {
        reader->is_folder |= text_is_true(text) || text_equal(text, "directory");
    } else if (!*path) {
        if (reader->is_folder && reader->entry.key && !text_ends(reader->entry.key, "/"))
            text_replace(&reader->entry.key, text_format("%s/", reader->entry.key));
        *ARRAY_APPEND(reader->page->entries, reader->page->count) = reader->entry;
        reader->entry = (struct listed){0};
        reader->is_folder = false;
    }
}

int blob_read_page(const struct buffer *document, struct page *page, struct error *error)
{
    struct page_reader reader = {page};
    page_clear(page);
    int result = xml_visit(document, read_element, &reader, error);
    for (size_t i = 0; i < page->count; i++)
        reader.is_listing &= page->entries[i].key != NULL;
    if (result == 0 &&
        (!reader.is_listing || (reader.marker && text_equal(reader.marker, page->cursor))))
        result =
            error_set(error, "the reply is no listing that can be used; is the endpoint Azure's?");
    if (result == 0)
        text_replace(&page->cursor, text_copy(reader.marker));
    free(reader.marker);
    free(reader.entry.key);
    free(reader.entry.version);
    return result;
}
