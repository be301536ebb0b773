#include "transfer/extract.h"

#include "common/clock.h"
#include "common/io.h"
#include "common/path.h"
#include "common/text_set.h"
#include "transfer/decoder.h"
#include "transfer/item_room.h"
#include "transfer/landing.h"
#include "transfer/libarchive.h"
#include "transfer/listing.h"
#include "transfer/retry.h"
#include "transfer/stream.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

/* Each holds a window of blocks in memory. */
#define MOST_AT_ONCE 4U
#define TURN_PAUSE 0.01

struct extraction {
    struct item *item;
    char *url;
    struct stream *stream;
    uint64_t offset;
    struct decoder *decoder; /* NULL for a zip */
    struct archive *archive;
    bool stream_failed;
    struct error stream_error;
    struct text_set written; /* the paths of its files and links */
    struct strings directories;
    struct tally counted;
};

static ssize_t read_source(void *context, const void **bytes)
{
    struct extraction *extraction = context;
    ssize_t count = stream_read(extraction->stream, extraction->offset, (const char **)bytes,
                                &extraction->stream_error);
    extraction->stream_failed |= count < 0;
    extraction->offset += (uint64_t)MAX(count, 0);
    return count;
}

static la_ssize_t read_block(struct archive *archive, void *context, const void **bytes)
{
    (void)archive;
    struct extraction *extraction = context;
    return extraction->decoder ? decoder_read(extraction->decoder, bytes)
                               : read_source(extraction, bytes);
}

static la_int64_t jump(struct archive *archive, void *context, la_int64_t offset, int origin)
{
    (void)archive;
    struct extraction *extraction = context;
    uint64_t base = origin == SEEK_END   ? extraction->item->entry.size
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
    if (stream_conclude(extraction->stream, error) < 0)
        return -1;
    return error_set(error, "cannot extract %s: %s", extraction->url,
                     FIRST_OF(decoder_complaint(extraction->decoder), reason));
}

static int explain(const struct extraction *extraction, struct error *error)
{
    return refuse(extraction,
                  FIRST_OF(libarchive.error_string(extraction->archive), "it is damaged"), error);
}

static int write_contents(const struct extraction *extraction, struct item *member, int fd,
                          struct error *error)
{
    const void *bytes;
    size_t length;
    la_int64_t offset;
    uint64_t stored = 0;
    uint64_t end = 0;
    int status;
    while ((status = libarchive.read_data_block(extraction->archive, &bytes, &length, &offset)) ==
           ARCHIVE_OK) {
        /* The size in a header may be a lie, or mostly holes. */
        if (item_claim(member, stored += length, error) < 0)
            return -1;
        if (io_write_at(fd, bytes, length, (uint64_t)offset) < 0)
            return error_system(error, "cannot write %s", member->entry.target);
        item_filled(member, length);
        end = (uint64_t)offset + length;
    }
    if (status != ARCHIVE_EOF)
        return explain(extraction, error);
    member->entry.size = MAX(member->entry.size, end);
    if (end < member->entry.size && ftruncate(fd, (off_t)member->entry.size) < 0)
        return error_system(error, "cannot write %s", member->entry.target);
    return 0;
}

static char *hard_link_target(const struct flow *flow, const char *other)
{
    AUTO_FREE char *cleaned = path_clean(other + strspn(other, "/"));
    return path_join(flow->directory_target, cleaned);
}

/* A hard link can name only a file of this archive's, so it cannot reach outside. */
static int link_to_member(const struct extraction *extraction, struct item *member,
                          const char *other, struct error *error)
{
    AUTO_FREE char *path = hard_link_target(member->flow, other);
    if (!text_set_contains(&extraction->written, path))
        return error_set(error,
                         "cannot extract %s: %s is a link to %s, which was not extracted from it",
                         extraction->url, member->entry.name, other);
    return landing_link(member, path, error);
}

static void note_if_leading_out(const struct extraction *extraction, const struct item *member)
{
    AUTO_FREE char *parent = path_parent(member->entry.name);
    AUTO_FREE char *leads_to = path_join(parent, member->link_text);
    AUTO_STRINGS struct strings steps = {0};
    strings_split(&steps, leads_to, "/");
    long depth = *member->link_text == '/' ? -1 : 0;
    for (size_t i = 0; depth >= 0 && i < steps.count; i++)
        depth += text_equal(steps.items[i], "..") ? -1 : !text_equal(steps.items[i], ".");
    if (depth < 0)
        member->flow->engine->note("%s: the link %s points outside it, to %s", extraction->url,
                                   member->entry.name, member->link_text);
}

/* Given one file twice, tar stores the second as a hard link to itself. */
static bool is_repeated(const struct extraction *extraction, const char *name, const char *other)
{
    AUTO_FREE char *path = other ? hard_link_target(extraction->item->flow, other) : NULL;
    return path && text_equal(path_below(extraction->item->flow->directory_target, path), name) &&
           text_set_contains(&extraction->written, path);
}

static void note_directory(struct strings *directories, const struct entry *entry)
{
    AUTO_FREE char *path =
        entry->kind == ENTRY_DIRECTORY ? text_copy(entry->target) : path_parent(entry->target);
    if (directories->count == 0 || !text_equal(directories->items[directories->count - 1], path))
        strings_add(directories, path);
}

/* Just before it lands, so that another try can take back exactly as much. */
static void count_member(struct extraction *extraction, const struct entry *entry)
{
    struct tally *tally = &extraction->item->flow->transfer->tally;
    tally->files_found++;
    tally->bytes_found += entry->size;
    extraction->counted.files++;
    extraction->counted.bytes += entry->size;
}

/* Ends the member, unless it fails. */
static int place(struct extraction *extraction, struct item *member, struct archive_entry *header,
                 struct error *error)
{
    struct entry *entry = &member->entry;
    if (item_claim(member, libarchive.entry_sparse_count(header) ? 0 : entry->size, error) < 0)
        return -1;
    note_directory(&extraction->directories, entry);
    if (entry->kind == ENTRY_DIRECTORY) {
        landing_expect_directory(member->flow->landing, entry->name, &entry->status);
        landing_make_special(member);
        return 0;
    }
    /* Of two members of one name, the later counts, as with tar. */
    if (!text_set_add(&extraction->written, entry->target))
        unlink(entry->target);
    if (libarchive.entry_hardlink(header) || entry->kind == ENTRY_LINK)
        count_member(extraction, entry);
    if (libarchive.entry_hardlink(header))
        return link_to_member(extraction, member, libarchive.entry_hardlink(header), error);
    if (entry->kind == ENTRY_LINK) {
        note_if_leading_out(extraction, member);
        landing_make_special(member);
        return 0;
    }
    int fd = landing_open(member, false, error);
    if (fd < 0 || write_contents(extraction, member, fd, error) < 0) {
        io_close(&fd);
        return -1;
    }
    count_member(extraction, entry);
    landing_commit(member, fd, (struct timespec[]){{.tv_nsec = UTIME_OMIT}, entry->status.st_mtim});
    return 0;
}

static int take_member(struct extraction *extraction, struct archive_entry *header,
                       struct error *error)
{
    struct flow *flow = extraction->item->flow;
    const char *stated = libarchive.entry_pathname(header);
    if (!stated || *stated == '/' || path_climbs(stated))
        return error_set(error, "cannot extract %s: the member %s would land outside its target",
                         extraction->url, FIRST_OF(stated, "with an unreadable name"));
    AUTO_FREE char *name = path_clean(stated);
    const struct stat *status = libarchive.entry_stat(header);
    bool is_directory = S_ISDIR(status->st_mode);
    if (!*name || !selection_wants(&flow->route->members, name, is_directory) ||
        is_repeated(extraction, name, libarchive.entry_hardlink(header)))
        return 0;
    if (!is_directory && !S_ISREG(status->st_mode) && !S_ISLNK(status->st_mode) &&
        !libarchive.entry_hardlink(header)) {
        flow->engine->note("skipped %s in %s: it is a socket, a pipe or a device", name,
                           extraction->url);
        return 0;
    }
    struct item *member = item_new(flow, name);
    text_replace(&member->entry.source, text_copy(extraction->item->entry.source));
    member->is_member = true;
    member->link_text =
        S_ISLNK(status->st_mode) ? FIRST_OF(libarchive.entry_symlink(header), "") : NULL;
    member->entry.kind = is_directory        ? ENTRY_DIRECTORY
                         : member->link_text ? ENTRY_LINK
                                             : ENTRY_FILE;
    member->entry.size = member->entry.kind == ENTRY_FILE ? (uint64_t)MAX(status->st_size, 0) : 0;
    member->entry.status = (struct stat){
        .st_mode = status->st_mode, .st_atim = status->st_mtim, .st_mtim = status->st_mtim};
    if (place(extraction, member, header, error) == 0)
        return 0;
    item_free(member);
    return -1;
}

/* Only a zip's index, at its end, has its modes and links. */
static void expect_zip(struct extraction *extraction)
{
    libarchive.read_support_format_zip(extraction->archive);
    if (stream_can_jump(extraction->stream))
        libarchive.read_set_seek_callback(extraction->archive, jump);
    else
        extraction->item->flow->engine->note(
            "%s: the server has no ranges, so the zip's modes and links become plain files",
            extraction->url);
}

/* libarchive takes a tar that stops between two members for a whole one. */
static int conclude(struct extraction *extraction, struct error *error)
{
    struct archive *archive = extraction->archive;
    if (extraction->decoder &&
        libarchive.filter_bytes(archive, 0) == libarchive.read_header_position(archive))
        return refuse(extraction, "it is cut short", error);
    const void *bytes;
    ssize_t count = 0;
    while (extraction->decoder && (count = decoder_read(extraction->decoder, &bytes)) > 0)
        continue;
    return count < 0 ? explain(extraction, error) : stream_conclude(extraction->stream, error);
}

static int read_members(struct extraction *extraction, struct error *error)
{
    struct archive *archive = extraction->archive;
    int status = libarchive.read_open(archive, extraction, NULL, read_block, NULL);
    if (status < ARCHIVE_WARN)
        return refuse(extraction, "it is not a tar or zip archive, or its start is damaged", error);
    struct archive_entry *header;
    while (status >= ARCHIVE_WARN &&
           (status = libarchive.read_next_header(archive, &header)) != ARCHIVE_EOF) {
        if (status == ARCHIVE_RETRY)
            break;
        if (extraction->item->flow->cancelled)
            return error_set_kind(error, ERROR_CANCELLED, "interrupted");
        if (status >= ARCHIVE_WARN && take_member(extraction, header, error) < 0)
            return -1;
    }
    return status == ARCHIVE_EOF ? conclude(extraction, error) : explain(extraction, error);
}

static int unpack(struct extraction *extraction, struct error *error)
{
    const char *start;
    ssize_t count = stream_read(extraction->stream, 0, &start, error);
    if (count < 0)
        return -1;
    if (count < 4 || (memcmp(start, "PK\3\4", 4) != 0 && memcmp(start, "PK\5\6", 4) != 0)) {
        /* In the C locale a tar's names stay as they are; in UTF-8 they would be normalised. */
        extraction->decoder =
            decoder_new(count >= 2 && memcmp(start, "\x1f\x8b", 2) == 0, read_source, extraction);
        libarchive.read_support_format_tar(extraction->archive);
        return read_members(extraction, error);
    }
    expect_zip(extraction);
    locale_t before = libarchive_names_begin();
    int result = read_members(extraction, error);
    libarchive_names_end(before);
    return result;
}

static void remove_and_free(void *path)
{
    unlink(path);
    free(path);
}

static int extract(struct item *item, const struct object *object, struct error *error)
{
    struct extraction extraction = {
        item, location_url(&item->flow->route->source, item->entry.source),
        stream_open(item, object, error), .archive = memory_checked(libarchive.read_new())};
    int result = extraction.stream ? unpack(&extraction, error) : -1;
    libarchive.read_free(extraction.archive);
    decoder_free(extraction.decoder);
    stream_free(extraction.stream);
    /* Before another try. After any other failure, the whole target is given up. */
    bool tries_again = result < 0 && error->kind == ERROR_CHANGED;
    text_set_free(&extraction.written, tries_again ? remove_and_free : free);
    if (tries_again) {
        for (size_t i = 0; i < extraction.directories.count; i++)
            landing_doubt_directory(item->flow->landing, extraction.directories.items[i]);
        item->flow->transfer->tally.files_found -= extraction.counted.files;
        item->flow->transfer->tally.bytes_found -= extraction.counted.bytes;
        item->flow->transfer->tally.files -= extraction.counted.files;
        item->flow->transfer->tally.bytes -= extraction.counted.bytes;
    }
    strings_free(&extraction.directories);
    free(extraction.url);
    return result;
}

static int look_and_extract(struct item *item, struct retry *retry)
{
    struct store *store = item->flow->store;
    struct error *error = &retry->call.error;
    struct object object;
    if (store && RETRYING(*retry, store->operations->stat(store, item->entry.source, &object,
                                                          &retry->call)) < 0)
        return -1;
    if (store && item_learn_version(item, &object, error) < 0)
        return -1;
    enum admission admission = item_admit(item, error);
    if (admission <= ADMIT_SKIP)
        return admission;
    return libarchive_load(error) < 0 ? -1 : extract(item, store ? &object : NULL, error);
}

void extract_item(struct item *item)
{
    struct flow *flow = item->flow;
    if (++flow->engine->extractions > MIN(MOST_AT_ONCE, pool_processor_count())) {
        flow->engine->extractions--;
        clock_sleep(TURN_PAUSE);
        item_submit(item);
        return;
    }
    struct retry retry;
    retry_init_in_flow(&retry, flow, "download", item->entry.source);
    int result = look_and_extract(item, &retry);
    flow->engine->extractions--;
    enum error_kind kind = retry.call.error.kind;
    if (result < 0 && (flow->source_exists || (kind != ERROR_ABSENT && kind != ERROR_DENIED))) {
        item_failed(item, &retry.call.error);
        return;
    }
    item_free(item);
    if (result < 0)
        listing_prefix(flow, &retry.call.error);
}
