#include "engine/archive/extract_entry.h"

#include "common/io.h"
#include "common/path.h"
#include "common/text_set.h"
#include "engine/archive/write_batch.h"
#include "engine/target/atomic_write.h"
#include "engine/target/target_tree.h"
#include "engine/transfer/item_space.h"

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
    struct write_batch *write_batch; /* NULL on one processor */
    struct text_set written;         /* the paths of files and links */
    struct strings directories;
    struct tally counted;
};

/* Just before it lands, so that another try can take back exactly as much. */
static void count_member(struct entry_writer *members, const struct entry *entry)
{
    struct tally *tally = &members->active->transfer->tally;
    tally->files_found++;
    tally->bytes_found += entry->size;
    members->counted.files++;
    members->counted.bytes += entry->size;
}

static int write_piece(struct item *member, int fd, const void *bytes, size_t length,
                       uint64_t offset, struct error *error)
{
    if (io_write_at(fd, bytes, length, offset) < 0)
        return error_system(error, "cannot write %s", member->entry.target);
    item_filled(member, length);
    return 0;
}

/* `result` says how writing went. Ends the member, unless that failed. */
static int close_file(struct entry_writer *members, struct item *member, int fd, int result)
{
    if (result < 0) {
        io_close(&fd);
        return result;
    }
    count_member(members, &member->entry);
    atomic_write_commit(member, fd,
                        (struct timespec[]){{.tv_nsec = UTIME_OMIT}, member->entry.status.st_mtim});
    return 0;
}

static int write_held(void *context, struct item *member, const char *bytes, struct error *error)
{
    uint64_t size = member->entry.size;
    int fd = item_reserve(member, size, error) < 0 ? -1 : atomic_write_open(member, false, error);
    return close_file(context, member, fd,
                      fd < 0 ? -1 : write_piece(member, fd, bytes, size, 0, error));
}

static int hold_file(struct entry_writer *members, struct item *member, struct error *error)
{
    /* Asking for a byte more reaches the member's end, where its checksum is compared. */
    size_t size = member->entry.size;
    char *bytes = memory_checked(malloc(size + 1));
    int result = libarchive.read_data(members->archive, bytes, size + 1) == (la_ssize_t)size
                     ? write_batch_add(members->write_batch, member, bytes, error)
                     : MEMBER_UNREADABLE;
    if (result < 0)
        free(bytes);
    return result;
}

static int copy_contents(const struct entry_writer *members, struct item *member, int fd,
                         struct error *error)
{
    const void *bytes;
    size_t length;
    la_int64_t offset;
    uint64_t stored = 0;
    uint64_t end = 0;
    int status;
    while ((status = libarchive.read_data_block(members->archive, &bytes, &length, &offset)) ==
           ARCHIVE_OK) {
        /* The size in a header may be a lie, or mostly holes. */
        if (item_reserve(member, stored += length, error) < 0 ||
            write_piece(member, fd, bytes, length, (uint64_t)offset, error) < 0)
            return -1;
        end = (uint64_t)offset + length;
    }
    if (status != ARCHIVE_EOF)
        return MEMBER_UNREADABLE;
    member->entry.size = MAX(member->entry.size, end);
    if (end < member->entry.size && ftruncate(fd, (off_t)member->entry.size) < 0)
        return error_system(error, "cannot write %s", member->entry.target);
    return 0;
}

static int place_file(struct entry_writer *members, struct item *member,
                      struct archive_entry *header, struct error *error)
{
    uint64_t size = member->entry.size;
    bool has_holes = libarchive.entry_sparse_count(header) > 0;
    if (members->write_batch && size <= LARGEST_IN_BATCH && !has_holes &&
        libarchive.entry_size_is_set(header))
        return hold_file(members, member, error);
    int fd = item_reserve(member, has_holes ? 0 : size, error) < 0
                 ? -1
                 : atomic_write_open(member, false, error);
    return close_file(members, member, fd, fd < 0 ? -1 : copy_contents(members, member, fd, error));
}

static char *hard_link_target(const struct active_transfer *active, const char *other)
{
    AUTO_FREE char *cleaned = path_clean(other + strspn(other, "/"));
    return path_join(active->directory_target, cleaned);
}

/* A hard link can name only a file of this archive's, so it cannot reach outside. */
static int place_hard_link(struct entry_writer *members, struct item *member, const char *other,
                           struct error *error)
{
    AUTO_FREE char *path = hard_link_target(members->active, other);
    if (!text_set_contains(&members->written, path))
        return error_set(error,
                         "cannot extract %s: %s is a link to %s, which was not extracted from it",
                         members->url, member->entry.name, other);
    return extract_entry_settle(members, error) < 0 ? -1 : atomic_write_link(member, path, error);
}

static void note_if_leading_out(const struct entry_writer *members, const struct item *member)
{
    AUTO_FREE char *parent = path_parent(member->entry.name);
    AUTO_FREE char *leads_to = path_join(parent, member->entry.link_text);
    AUTO_STRINGS struct strings steps = {0};
    strings_split(&steps, leads_to, "/");
    long depth = *member->entry.link_text == '/' ? -1 : 0;
    for (size_t i = 0; depth >= 0 && i < steps.count; i++)
        depth += text_equal(steps.items[i], "..") ? -1 : !text_equal(steps.items[i], ".");
    if (depth < 0)
        members->active->engine->note("%s: the link %s points outside it, to %s", members->url,
                                      member->entry.name, member->entry.link_text);
}

/* Given one file twice, tar stores the second as a hard link to itself. */
static bool is_repeated(const struct entry_writer *members, const char *name, const char *other)
{
    AUTO_FREE char *path = other ? hard_link_target(members->active, other) : NULL;
    return path && text_equal(path_below(members->active->directory_target, path), name) &&
           text_set_contains(&members->written, path);
}

/* Directories are made in the archive's order, however late the files in them land. */
static int enter_directory(struct entry_writer *members, const struct item *member,
                           struct error *error)
{
    const struct entry *entry = &member->entry;
    struct strings *directories = &members->directories;
    bool is_directory = entry->kind == ENTRY_DIRECTORY;
    AUTO_FREE char *path = is_directory ? text_copy(entry->target) : path_parent(entry->target);
    if (directories->count > 0 && text_equal(directories->items[directories->count - 1], path))
        return 0;
    strings_add(directories, path);
    return is_directory ? 0 : target_tree_enter(member, error);
}

/* Ends the member, now or later, unless it fails. */
static int place(struct entry_writer *members, struct item *member, struct archive_entry *header,
                 struct error *error)
{
    struct entry *entry = &member->entry;
    const char *other = libarchive.entry_hardlink(header);
    if (enter_directory(members, member, error) < 0)
        return -1;
    /* Of two members of one name, the later counts, as with tar. */
    if (entry->kind != ENTRY_DIRECTORY && !text_set_add(&members->written, entry->target)) {
        if (extract_entry_settle(members, error) < 0)
            return -1;
        unlink(entry->target);
    }
    if (entry->kind == ENTRY_FILE && !other)
        return place_file(members, member, header, error);
    if (item_reserve(member, 0, error) < 0)
        return -1;
    if (entry->kind == ENTRY_DIRECTORY)
        target_tree_expect_directory(members->active, entry->name, &entry->status);
    else
        count_member(members, entry);
    if (other && entry->kind != ENTRY_DIRECTORY)
        return place_hard_link(members, member, other, error);
    if (entry->kind == ENTRY_LINK)
        note_if_leading_out(members, member);
    atomic_write_make_special(member);
    return 0;
}

static int check_name(const struct entry_writer *members, struct archive_entry *header,
                      struct error *error)
{
    const char *name = libarchive.entry_pathname(header);
    if (!name || *name == '/' || path_climbs(name))
        return error_set(error, "cannot extract %s: the member %s would land outside its target",
                         members->url, FIRST_OF(name, "with an unreadable name"));
    if (strlen(name) >= PATH_MAX)
        return error_set(error, "cannot extract %s: the name %.60s... is longer than %d bytes",
                         members->url, name, PATH_MAX - 1);
    return 0;
}

static struct item *describe(const struct entry_writer *members, const char *name,
                             struct archive_entry *header)
{
    const struct stat *status = libarchive.entry_stat(header);
    struct item *member = item_new(members->active, name);
    text_replace(&member->entry.source, text_copy(members->source));
    member->is_member = true;
    member->entry.link_text =
        S_ISLNK(status->st_mode) ? text_copy(FIRST_OF(libarchive.entry_symlink(header), "")) : NULL;
    member->entry.kind = S_ISDIR(status->st_mode)  ? ENTRY_DIRECTORY
                         : member->entry.link_text ? ENTRY_LINK
                                                   : ENTRY_FILE;
    member->entry.size = member->entry.kind == ENTRY_FILE ? (uint64_t)MAX(status->st_size, 0) : 0;
    member->entry.status = (struct stat){
        .st_mode = status->st_mode, .st_atim = status->st_mtim, .st_mtim = status->st_mtim};
    return member;
}

int extract_entry_take(struct entry_writer *members, struct archive_entry *header,
                       struct error *error)
{
    if (check_name(members, header, error) < 0)
        return -1;
    AUTO_FREE char *name = path_clean(libarchive.entry_pathname(header));
    const char *other = libarchive.entry_hardlink(header);
    mode_t mode = libarchive.entry_stat(header)->st_mode;
    if (!*name || !selection_wants(&members->active->route->members, name, S_ISDIR(mode)) ||
        is_repeated(members, name, other))
        return 0;
    if (!S_ISDIR(mode) && !S_ISREG(mode) && !S_ISLNK(mode) && !other) {
        members->active->engine->note("skipped %s in %s: it is a socket, a pipe or a device", name,
                                      members->url);
        return 0;
    }
    struct item *member = describe(members, name, header);
    int result = place(members, member, header, error);
    if (result < 0)
        item_free(member);
    return result;
}

struct entry_writer *extract_entry_new(struct item *item, const char *url, struct archive *archive)
{
    struct entry_writer *members = memory_new(sizeof(*members));
    *members = (struct entry_writer){item->active, item->entry.source, url, archive};
    if (pool_processor_count() > 1)
        members->write_batch = write_batch_new(item->active->engine->memory, write_held, members);
    return members;
}

int extract_entry_settle(struct entry_writer *members, struct error *error)
{
    return members->write_batch ? write_batch_settle(members->write_batch, error) : 0;
}

static void remove_and_free(void *path)
{
    unlink(path);
    free(path);
}

void extract_entry_free(struct entry_writer *members, bool take_back)
{
    free(members->write_batch);
    text_set_free(&members->written, take_back ? remove_and_free : free);
    if (take_back) {
        struct tally *tally = &members->active->transfer->tally;
        for (size_t i = 0; i < members->directories.count; i++)
            mkdirs_doubt(&members->active->tree->directories, members->directories.items[i]);
        tally->files_found -= members->counted.files;
        tally->bytes_found -= members->counted.bytes;
        tally->files -= members->counted.files;
        tally->bytes -= members->counted.bytes;
    }
    strings_free(&members->directories);
    free(members);
}
