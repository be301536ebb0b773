#include "engine/archive/unpack.h"

#include "common/io.h"
#include "common/path.h"
#include "engine/archive/decompress.h"
#include "engine/archive/extract_entry.h"
#include "engine/archive/libarchive.h"
#include "engine/archive/zip_end.h"
#include "engine/move/stream_reader.h"
#include "engine/transfer/item_space.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#define NO_ARCHIVE "it is not a tar or zip archive, or its start is damaged"

struct extraction {
    struct item *item;
    char *url;
    struct stream *stream;
    uint64_t offset;
    uint64_t size;
    bool has_prefix; /* other bytes come before a zip */
    bool is_trimmed; /* `size` leaves out what follows a zip's last record */
    int spool;       /* a copy of a zip that cannot be read in ranges, or -1 */
    char *spool_block;
    struct decoder *decoder; /* NULL for a zip */
    struct archive *archive;
    bool stream_failed;
    struct error stream_error;
    struct entry_writer *entries;
};

static ssize_t read_spool(struct extraction *extraction, const void **bytes)
{
    *bytes = extraction->spool_block;
    ssize_t count =
        io_read_at(extraction->spool, extraction->spool_block, BLOCK_SIZE, extraction->offset);
    return count < 0 ? error_system(&extraction->stream_error, "cannot read the copy of %s",
                                    extraction->url)
                     : count;
}

static ssize_t read_source(void *context, const void **bytes)
{
    struct extraction *extraction = context;
    ssize_t count = extraction->spool >= 0
                        ? read_spool(extraction, bytes)
                        : stream_reader_read(extraction->stream, extraction->offset,
                                             (const char **)bytes, &extraction->stream_error);
    extraction->stream_failed |= count < 0;
    extraction->offset += (uint64_t)MAX(count, 0);
    return count;
}

static la_ssize_t read_block(struct archive *archive, void *context, const void **bytes)
{
    (void)archive;
    struct extraction *extraction = context;
    /* A few bytes of the source may expand to gigabytes that are only passed over. */
    if (extraction->item->active->run->cancelled) {
        extraction->stream_failed = true;
        return error_set_kind(&extraction->stream_error, ERROR_CANCELLED, "interrupted");
    }
    return extraction->decoder ? decompress_read(extraction->decoder, bytes)
                               : read_source(extraction, bytes);
}

/* Shows libarchive a file that ends with the zip's last record, or is empty if there is none. */
static int trim(struct extraction *extraction)
{
    uint64_t start = extraction->size - MIN(extraction->size, ZIP_TAIL_SIZE);
    AUTO_BUFFER struct buffer tail = {0};
    extraction->is_trimmed = true;
    for (extraction->offset = start; extraction->offset < extraction->size;) {
        const void *bytes;
        ssize_t count = read_source(extraction, &bytes);
        if (count <= 0)
            return (int)count;
        buffer_add(&tail, bytes, (size_t)count);
    }
    extraction->size = zip_end_find(&tail, start, extraction->has_prefix);
    return 0;
}

static la_int64_t jump(struct archive *archive, void *context, la_int64_t offset, int origin)
{
    (void)archive;
    struct extraction *extraction = context;
    if (origin == SEEK_END && !extraction->is_trimmed && trim(extraction) < 0)
        return ARCHIVE_FATAL;
    uint64_t base = origin == SEEK_END   ? extraction->size
                    : origin == SEEK_CUR ? extraction->offset
                                         : 0;
    return (la_int64_t)(extraction->offset = base + (uint64_t)offset);
}

static int refuse(const struct extraction *extraction, const char *reason, struct error *error)
{
    *error = extraction->stream_error;
    if (extraction->stream_failed)
        return -1;
    /* Bytes that were damaged on their way are fetched again. */
    if (stream_reader_conclude(extraction->stream, error) < 0)
        return -1;
    return error_set(error, "cannot extract %s: %s", extraction->url,
                     FIRST_OF(decompress_complaint(extraction->decoder), reason));
}

static int explain(const struct extraction *extraction, struct error *error)
{
    return refuse(extraction,
                  FIRST_OF(libarchive.error_string(extraction->archive), "it is damaged"), error);
}

/* Only a zip's index, at its end, has its modes and links and says which entries count. */
static int spool(struct extraction *extraction, struct error *error)
{
    struct item *item = extraction->item;
    AUTO_FREE char *path = path_join(item->active->transfer->scratch, ".sstage-zip-XXXXXX");
    if ((extraction->spool = mkostemp(path, O_CLOEXEC)) < 0 || unlink(path) < 0)
        return error_system(error, "cannot write a copy of %s", extraction->url);
    extraction->spool_block = memory_new(BLOCK_SIZE);
    extraction->size = 0;
    const char *bytes;
    ssize_t count;
    while ((count = stream_reader_read(extraction->stream, extraction->size, &bytes, error)) > 0) {
        if (item_reserve(item, extraction->size += (uint64_t)count, error) < 0)
            return -1;
        if (io_write(extraction->spool, bytes, (size_t)count) < 0)
            return error_system(error, "cannot write a copy of %s", extraction->url);
        item_filled(item, (uint64_t)count);
    }
    return (int)count;
}

/* libarchive takes a tar that stops between two entries for a whole one. */
static int conclude(struct extraction *extraction, struct error *error)
{
    struct archive *archive = extraction->archive;
    if (extraction->decoder &&
        libarchive.filter_bytes(archive, 0) == libarchive.read_header_position(archive))
        return refuse(extraction, "it is cut short: a tar ends with a marker", error);
    const void *bytes;
    ssize_t count = 0;
    while (extraction->decoder && (count = read_block(archive, extraction, &bytes)) > 0)
        continue;
    return count < 0 ? explain(extraction, error)
                     : stream_reader_conclude(extraction->stream, error);
}

static int read_entries(struct extraction *extraction, struct error *error)
{
    struct archive *archive = extraction->archive;
    int status = libarchive.read_open(archive, extraction, NULL, read_block, NULL);
    if (status < ARCHIVE_WARN)
        return refuse(extraction,
                      extraction->decoder ? NO_ARCHIVE
                                          : "it has no zip index that can be read: it is cut "
                                            "short, damaged, or one part of a split zip",
                      error);
    struct archive_entry *header;
    while (status >= ARCHIVE_WARN &&
           (status = libarchive.read_next_header(archive, &header)) != ARCHIVE_EOF) {
        if (status == ARCHIVE_RETRY)
            break;
        if (extraction->item->active->run->cancelled)
            return error_set_kind(error, ERROR_CANCELLED, "interrupted");
        int taken =
            status >= ARCHIVE_WARN ? extract_entry_take(extraction->entries, header, error) : 0;
        if (taken < 0)
            return taken == ENTRY_UNREADABLE ? explain(extraction, error) : -1;
    }
    return status == ARCHIVE_EOF ? conclude(extraction, error) : explain(extraction, error);
}

static int unpack(struct extraction *extraction, struct error *error)
{
    const char *start;
    ssize_t count = stream_reader_read(extraction->stream, 0, &start, error);
    if (count < 0)
        return -1;
    enum contents contents = contents_recognise(start, (size_t)count);
    if (contents == CONTENTS_EMPTY_ZIP)
        return stream_reader_conclude(extraction->stream, error);
    if (contents == CONTENTS_OTHER) {
        const char *other = contents_describe_other(start, (size_t)count);
        AUTO_FREE char *reason =
            other ? text_format("it is %s, not a tar or zip archive", other) : NULL;
        return refuse(extraction, FIRST_OF(reason, NO_ARCHIVE), error);
    }
    if (contents != CONTENTS_ZIP) {
        /* In the C locale a tar's names stay as they are; in UTF-8 they would be normalised. */
        extraction->decoder = decompress_new(contents, read_source, extraction);
        libarchive.read_support_format_tar(extraction->archive);
        return read_entries(extraction, error);
    }
    extraction->has_prefix = memcmp(start, ZIP_ENTRY_MAGIC, ZIP_MAGIC_SIZE) != 0;
    if (!stream_reader_can_jump(extraction->stream) && spool(extraction, error) < 0)
        return -1;
    libarchive.read_support_format_zip_seekable(extraction->archive);
    libarchive.read_set_seek_callback(extraction->archive, jump);
    locale_t before = libarchive_names_begin();
    int result = read_entries(extraction, error);
    libarchive_names_end(before);
    return result;
}

int unpack_archive(struct item *item, const struct object *object, struct active_transfer *target,
                   struct error *error)
{
    if (libarchive_load(error) < 0)
        return -1;
    struct extraction extraction = {item,
                                    location_url(&item->active->route->source, item->entry.source),
                                    stream_reader_open(item, object, error),
                                    .size = item->entry.size,
                                    .spool = -1,
                                    .archive = memory_checked(libarchive.read_new())};
    extraction.entries =
        extract_entry_new(target, item->entry.source, extraction.url, extraction.archive);
    int result = extraction.stream ? unpack(&extraction, error) : -1;
    result |= extract_entry_settle(extraction.entries, error);
    libarchive.read_free(extraction.archive);
    decompress_free(extraction.decoder);
    stream_reader_free(extraction.stream);
    io_close(&extraction.spool);
    free(extraction.spool_block);
    /* After a failure that brings no other try, the whole target is given up. */
    extract_entry_free(extraction.entries, result < 0 && error->kind == ERROR_CHANGED);
    free(extraction.url);
    return result;
}
