#include "engine/archive/extract_entry.h"

#include "common/io.h"
#include "common/path.h"
#include "common/text_set.h"
#include "engine/archive/write_batch.h"
#include "engine/target/atomic_write.h"
#include "engine/target/target_tree.h"
#include "engine/transfer/item_space.h"
#include "fs/link_text.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

struct entry_writer {
    struct active_transfer *active;
    const char *source;
    const char *url;
    struct archive *archive;
    struct write_batch *write_batch;    /* NULL on one processor */
    struct text_set written;            /* the paths of files and links */
    struct text_set listed_directories; /* the paths of those that have entries of their own */
    struct strings directories;
    bool has_absolute_names;
    struct tally counted;
};

/* Just before it lands, so that another try can take back exactly as much. */
static void count_entry(struct entry_writer *entries, const struct entry *entry)
{
    struct tally *tally = &entries->active->transfer->tally;
    tally->files_found++;
    tally->bytes_found += entry->size;
    entries->counted.files++;
    entries->counted.bytes += entry->size;
}

static int write_piece(struct item *item, int fd, const void *bytes, size_t length, uint64_t offset,
                       struct error *error)
{
    if (io_write_at(fd, bytes, length, offset) < 0)
        return error_system(error, "cannot write %s", item->entry.target);
    item_filled(item, length);
    return 0;
}

/* `result` says how writing went. Ends the entry, unless that failed. */
static int close_file(struct entry_writer *entries, struct item *item, int fd, int result)
{
    if (result < 0) {
        io_close(&fd);
        return result;
    }
    count_entry(entries, &item->entry);
    atomic_write_commit(item, fd,
                        (struct timespec[]){{.tv_nsec = UTIME_OMIT}, item->entry.status.st_mtim});
    return 0;
}

static int write_held(void *context, struct item *item, const char *bytes, struct error *error)
{
    uint64_t size = item->entry.size;
    int fd = item_reserve(item, size, error) < 0 ? -1 : atomic_write_open(item, error);
    return close_file(context, item, fd,
                      fd < 0 ? -1 : write_piece(item, fd, bytes, size, 0, error));
}

static int hold_file(struct entry_writer *entries, struct item *item, struct error *error)
{
    /* Asking for a byte more reaches the entry's end, where its checksum is compared. */
    size_t size = item->entry.size;
    char *bytes = memory_checked(malloc(size + 1));
    int result = libarchive.read_data(entries->archive, bytes, size + 1) == (la_ssize_t)size
                     ? write_batch_add(entries->write_batch, item, bytes, error)
                     : ENTRY_UNREADABLE;
    if (result < 0)
        free(bytes);
    return result;
}

static int copy_contents(const struct entry_writer *entries, struct item *item, int fd,
                         struct error *error)
{
    const void *bytes;
    size_t length;
    la_int64_t offset;
    uint64_t stored = 0;
    uint64_t end = 0;
    int status;
    while ((status = libarchive.read_data_block(entries->archive, &bytes, &length, &offset)) ==
           ARCHIVE_OK) {
        /* The size in a header may be a lie, or mostly holes. */
        if (item_reserve(item, stored += length, error) < 0 ||
            write_piece(item, fd, bytes, length, (uint64_t)offset, error) < 0)
            return -1;
        end = (uint64_t)offset + length;
    }
    if (status != ARCHIVE_EOF)
        return ENTRY_UNREADABLE;
    item->entry.size = MAX(item->entry.size, end);
    if (end < item->entry.size && ftruncate(fd, (off_t)item->entry.size) < 0)
        return error_system(error, "cannot write %s", item->entry.target);
    return 0;
}

static int place_file(struct entry_writer *entries, struct item *item, struct archive_entry *header,
                      struct error *error)
{
    uint64_t size = item->entry.size;
    /* libarchive fails to read a zip's empty file if it is compressed with LZMA. */
    if (size == 0 && libarchive.entry_size_is_set(header) &&
        text_ends(libarchive.format_name(entries->archive), "(lzma)"))
        return write_held(entries, item, "", error);
    bool has_holes = libarchive.entry_sparse_count(header) > 0;
    if (entries->write_batch && size <= LARGEST_IN_BATCH && !has_holes &&
        libarchive.entry_size_is_set(header))
        return hold_file(entries, item, error);
    int fd =
        item_reserve(item, has_holes ? 0 : size, error) < 0 ? -1 : atomic_write_open(item, error);
    return close_file(entries, item, fd, fd < 0 ? -1 : copy_contents(entries, item, fd, error));
}

/* As with tar and unzip, an absolute name lands below the target. */
static char *relative_name(const char *name)
{
    return path_clean(name + strspn(name, "/"));
}

static char *hard_link_target(const struct active_transfer *active, const char *other)
{
    AUTO_FREE char *cleaned = relative_name(other);
    return path_join(active->directory_target, cleaned);
}

/* A hard link can name only a file of this archive's, so it cannot reach outside. */
static int place_hard_link(struct entry_writer *entries, struct item *item, const char *other,
                           struct error *error)
{
    AUTO_FREE char *path = hard_link_target(entries->active, other);
    if (!text_set_contains(&entries->written, path))
        return error_set(error,
                         "cannot extract %s: %s is a link to %s, which was not extracted from it",
                         entries->url, item->entry.name, other);
    return extract_entry_settle(entries, error) < 0 ? -1 : atomic_write_link(item, path, error);
}

static void note_if_leading_out(const struct entry_writer *entries, const struct item *item)
{
    AUTO_FREE char *parent = path_parent(item->entry.name);
    AUTO_FREE char *inside = link_text_apply(parent, item->entry.link_text);
    if (!inside)
        entries->active->engine->note("%s: the link %s points outside it, to %s", entries->url,
                                      item->entry.name, item->entry.link_text);
}

/* Given one file twice, tar stores the second as a hard link to itself. */
static bool is_repeated(const struct entry_writer *entries, const char *name, const char *other)
{
    AUTO_FREE char *path = other ? hard_link_target(entries->active, other) : NULL;
    return path && text_equal(path_below(entries->active->directory_target, path), name) &&
           text_set_contains(&entries->written, path);
}

/* Directories are made in the archive's order, however late the files in them land. */
static int enter_directory(struct entry_writer *entries, const struct item *item,
                           struct error *error)
{
    const struct entry *entry = &item->entry;
    struct strings *directories = &entries->directories;
    bool is_directory = entry->kind == ENTRY_DIRECTORY;
    AUTO_FREE char *path = is_directory ? text_copy(entry->target) : path_parent(entry->target);
    if (directories->count > 0 && text_equal(directories->items[directories->count - 1], path))
        return 0;
    strings_add(directories, path);
    return is_directory ? 0 : target_tree_enter(item, error);
}

static int check_kind(struct entry_writer *entries, const struct entry *entry, struct error *error)
{
    bool is_directory = entry->kind == ENTRY_DIRECTORY;
    if (is_directory)
        text_set_add(&entries->listed_directories, entry->target);
    if (text_set_contains(is_directory ? &entries->written : &entries->listed_directories,
                          entry->target))
        return error_set(error,
                         "cannot extract %s: it holds %s both as a directory and as a file or link",
                         entries->url, entry->name);
    return 0;
}

/* Ends the entry, now or later, unless it fails. */
static int place(struct entry_writer *entries, struct item *item, struct archive_entry *header,
                 struct error *error)
{
    struct entry *entry = &item->entry;
    const char *other = libarchive.entry_hardlink(header);
    if (check_kind(entries, entry, error) < 0 || enter_directory(entries, item, error) < 0)
        return -1;
    /* Of two entries of one name, the later counts, as with tar. */
    if (entry->kind != ENTRY_DIRECTORY && !text_set_add(&entries->written, entry->target)) {
        if (extract_entry_settle(entries, error) < 0)
            return -1;
        unlink(entry->target);
    }
    if (entry->kind == ENTRY_FILE && !other)
        return place_file(entries, item, header, error);
    if (item_reserve(item, 0, error) < 0)
        return -1;
    if (entry->kind == ENTRY_DIRECTORY)
        target_tree_expect_directory(entries->active, entry->name, &entry->status);
    else
        count_entry(entries, entry);
    if (other && entry->kind != ENTRY_DIRECTORY)
        return place_hard_link(entries, item, other, error);
    if (entry->kind == ENTRY_LINK)
        note_if_leading_out(entries, item);
    atomic_write_make_special(item);
    return 0;
}

static int check_name(const struct entry_writer *entries, struct archive_entry *header,
                      struct error *error)
{
    const char *name = libarchive.entry_pathname(header);
    if (!name)
        return error_set(
            error, "cannot extract %s: a member's name is not in the encoding that it declares",
            entries->url);
    if (path_climbs(name))
        return error_set(error, "cannot extract %s: the member %s would land outside its target",
                         entries->url, name);
    if (strlen(name) >= PATH_MAX)
        return error_set(error, "cannot extract %s: the name %.60s... is longer than %d bytes",
                         entries->url, name, PATH_MAX - 1);
    return 0;
}

static struct item *describe(const struct entry_writer *entries, const char *name,
                             struct archive_entry *header)
{
    const struct stat *status = libarchive.entry_stat(header);
    struct item *item = item_new(entries->active, name);
    text_replace(&item->entry.source, text_copy(entries->source));
    item->is_from_archive = true;
    item->entry.link_text =
        S_ISLNK(status->st_mode) ? text_copy(FIRST_OF(libarchive.entry_symlink(header), "")) : NULL;
    item->entry.kind = S_ISDIR(status->st_mode) ? ENTRY_DIRECTORY
                       : item->entry.link_text  ? ENTRY_LINK
                                                : ENTRY_FILE;
    item->entry.size = item->entry.kind == ENTRY_FILE ? (uint64_t)MAX(status->st_size, 0) : 0;
    item->entry.status = (struct stat){
        .st_mode = status->st_mode, .st_atim = status->st_mtim, .st_mtim = status->st_mtim};
    return item;
}

int extract_entry_take(struct entry_writer *entries, struct archive_entry *header,
                       struct error *error)
{
    if (check_name(entries, header, error) < 0)
        return -1;
    const char *stored_name = libarchive.entry_pathname(header);
    AUTO_FREE char *name = relative_name(stored_name);
    if (*stored_name == '/' && *name && !entries->has_absolute_names) {
        entries->has_absolute_names = true;
        entries->active->engine->note("%s: names such as %s lose their leading /", entries->url,
                                      stored_name);
    }
    const char *other = libarchive.entry_hardlink(header);
    mode_t mode = libarchive.entry_stat(header)->st_mode;
    if (!*name || !selection_wants(&entries->active->route->entries, name, S_ISDIR(mode)) ||
        is_repeated(entries, name, other))
        return 0;
    entries->active->has_chosen_entry = true;
    if (!S_ISDIR(mode) && !S_ISREG(mode) && !S_ISLNK(mode) && !other) {
        entries->active->engine->note("skipped %s in %s: it is a socket, a pipe or a device", name,
                                      entries->url);
        return 0;
    }
    struct item *item = describe(entries, name, header);
    int result = place(entries, item, header, error);
    if (result < 0)
        item_free(item);
    return result;
}

struct entry_writer *extract_entry_new(struct active_transfer *active, const char *source,
                                       const char *url, struct archive *archive)
{
    struct entry_writer *entries = memory_new(sizeof(*entries));
    *entries = (struct entry_writer){active, source, url, archive};
    if (pool_processor_count() > 1)
        entries->write_batch = write_batch_new(active->engine->memory, write_held, entries);
    return entries;
}

int extract_entry_settle(struct entry_writer *entries, struct error *error)
{
    return entries->write_batch ? write_batch_settle(entries->write_batch, error) : 0;
}

static void remove_and_free(void *path)
{
    unlink(path);
    free(path);
}

void extract_entry_free(struct entry_writer *entries, bool take_back)
{
    free(entries->write_batch);
    text_set_free(&entries->written, take_back ? remove_and_free : free);
    if (take_back) {
        struct tally *tally = &entries->active->transfer->tally;
        for (size_t i = 0; i < entries->directories.count; i++)
            mkdirs_mark_provisional(&entries->active->tree->directories,
                                    entries->directories.items[i]);
        tally->files_found -= entries->counted.files;
        tally->bytes_found -= entries->counted.bytes;
        tally->files -= entries->counted.files;
        tally->bytes -= entries->counted.bytes;
    }
    text_set_free(&entries->listed_directories, free);
    strings_free(&entries->directories);
    free(entries);
}
