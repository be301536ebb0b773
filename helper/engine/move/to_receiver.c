#include "engine/move/to_receiver.h"

#include "engine/move/stream_reader.h"
#include "engine/source/listing.h"

#include <string.h>

/* What has been given cannot be taken back, so a file is read again only if none of it was. */
static int pass_on(struct item *item, struct stream *stream, struct error *error)
{
    const struct receiver *receiver = item->active->transfer->receiver;
    AUTO_BUFFER struct buffer held = {0};
    uint64_t given = 0;
    const char *bytes;
    ssize_t count;
    while ((count = stream_reader_read(stream, given + held.length, &bytes, error)) > 0) {
        if (receiver->write(receiver->context, held.data, held.length, error) < 0)
            return -1;
        given += held.length;
        buffer_truncate(&held, 0);
        buffer_add(&held, bytes, (size_t)count);
    }
    if (count == 0 && stream_reader_conclude(stream, error) == 0) {
        item->entry.size = given + held.length;
        return receiver->write(receiver->context, held.data, held.length, error);
    }
    AUTO_FREE char *url = location_url(&item->active->route->source, item->entry.source);
    if (!strstr(error->text, url))
        error_prefix(error, "cannot read %s", url);
    if (given > 0 && error->kind != ERROR_CANCELLED) {
        error->kind = ERROR_FAILED;
        error_append(error, "; do not use the %s already written", units_size(given).text);
    }
    return -1;
}

void to_receiver_item(struct item *item)
{
    struct error error;
    struct object object;
    const struct source_operations *source = item->active->source;
    enum admission admission = ADMIT_FAIL;
    if (*item->entry.name || item->entry.kind != ENTRY_FILE)
        error_set(&error, "only one file can be written to standard output, and this is a "
                          "directory or a glob; `sstage ls` shows its files");
    else if (!source->describe || source->describe(item, &object, &error) == 0)
        admission = item_admit(item, &error);
    struct stream *stream =
        admission == ADMIT_MOVE
            ? stream_reader_open(item, source->describe ? &object : NULL, &error)
            : NULL;
    bool is_given = stream && pass_on(item, stream, &error) == 0;
    stream_reader_free(stream);
    if (is_given)
        item_landed(item);
    else if (admission == ADMIT_SKIP)
        item_free(item);
    else
        listing_item_failed(item, &error);
}
