#include "engine/archive/pack.h"

#include "common/io.h"
#include "common/path.h"
#include "engine/archive/libarchive.h"
#include "engine/move/stream_writer.h"
#include "engine/source/links.h"
#include "engine/source/walk.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

/* Headers and padding; and what does not compress grows a little. */
#define BYTES_PER_ENTRY (3 * KIB)
#define GROWTH 1.01
#define SECTOR_SIZE 512
/* The compressor may take this fraction of the job's memory. */
#define MEMORY_SHARE 4
#define MEMORY_PER_ZSTD_THREAD (48 * MIB)

struct packing {
    pthread_mutex_t lock;
    struct strings names;
    /* Stands for the whole tree: the inode number is a hash of it, and the links count its files.
     */
    struct stat status;
    uint64_t bound;
};

struct writing {
    struct item *item;
    struct stream_writer *output;
    struct archive *archive;
    struct archive_entry *header;
    struct archive_entry_linkresolver *hard_links;
    bool is_zip; /* which has no hard links or holes */
    bool failed;
    struct error error;
};

struct packing *packing_new(void)
{
    struct packing *packing = memory_new(sizeof(*packing));

    *packing = (struct packing){PTHREAD_MUTEX_INITIALIZER, .status.st_mode = S_IFREG | S_IWUSR,
                                .bound = MIB};
    return packing;
}

/* Describes the entry as it goes into the archive. Its mode is 0 if it has vanished. */
static int look_at(const struct active_transfer *active, const char *name, char **path,
                   struct stat *status, char **link_text, struct error *error)
{
    *path = path_join(active->route->source.path, name);
    *status = (struct stat){0};
    if (fstatat(AT_FDCWD, *path, status,
                *name && !active->route->selection.list ? AT_SYMLINK_NOFOLLOW : 0) < 0)
        return errno == ENOENT ? 0 : error_system(error, "cannot read %s", *path);
    if (!S_ISLNK(status->st_mode))
        return 0;
    struct link_plan plan;
    if (links_plan(active->links, name, status, &plan, error) < 0)
        return -1;
    *status = plan.form == LINK_VANISHED ? (struct stat){0} : plan.status;
    *link_text = plan.text;
    return 0;
}

void packing_add(struct active_transfer *active, const char *name)
{
    struct packing *packing = active->packing;
    AUTO_FREE char *path = NULL;
    AUTO_FREE char *link = NULL;
    struct stat status;
    struct error ignored;
    look_at(active, name, &path, &status, &link, &ignored);
    if (*name && active->sink->is_file_system &&
        (text_equal(path, active->route->target.path) || text_equal(path, active->file_target)))
        return;
    AUTO_FREE char *version = entry_file_version(&status);
    bool is_file = !S_ISDIR(status.st_mode);
    uint64_t hash = text_hash(name, strlen(name),
                              is_file ? text_hash(version, strlen(version), 0) : status.st_mode);
    const struct transfer_hooks *hooks = active->transfer->hooks;
    if (S_ISREG(status.st_mode) && hooks && hooks->hash_content)
        hash += hooks->hash_content(active->transfer, path, &status);
    active->source_exists = true;
    pthread_mutex_lock(&packing->lock);
    strings_add(&packing->names, name);
    packing->status.st_ino += hash;
    packing->status.st_nlink += is_file;
    packing->status.st_size += is_file ? status.st_size : 0;
    const struct timespec *latest = &packing->status.st_ctim;
    if (is_file &&
        (status.st_ctim.tv_sec == latest->tv_sec ? status.st_ctim.tv_nsec > latest->tv_nsec
                                                 : status.st_ctim.tv_sec > latest->tv_sec))
        packing->status.st_ctim = status.st_ctim;
    packing->bound +=
        (uint64_t)((double)status.st_size * GROWTH) + BYTES_PER_ENTRY + 2 * strlen(name);
    pthread_mutex_unlock(&packing->lock);
}

static int by_name(const void *left, const void *right)
{
    return strcmp(*(char *const *)left, *(char *const *)right);
}

void packing_submit(struct active_transfer *active)
{
    struct packing *packing = active->packing;
    if (packing->names.count > 0)
        qsort(packing->names.items, packing->names.count, sizeof(char *), by_name);
    struct item *item = item_new(active, "");
    item->entry.is_archive = true;
    item->entry.status = packing->status;
    item->entry.size = (uint64_t)packing->status.st_size;
    item_submit_as_large(item);
}

static la_ssize_t write_block(struct archive *archive, void *context, const void *bytes,
                              size_t length)
{
    (void)archive;
    struct writing *writing = context;
    writing->failed =
        writing->failed || stream_writer_write(writing->output, bytes, length, &writing->error) < 0;
    /* libarchive's zip writer leaks if it is refused, so its callers look at `failed`. */
    return writing->failed && !writing->is_zip ? -1 : (la_ssize_t)length;
}

static int explain(struct writing *writing)
{
    if (writing->failed)
        return -1;
    return error_set(&writing->error, "cannot pack %s: %s", writing->item->entry.source,
                     FIRST_OF(libarchive.error_string(writing->archive), "libarchive failed"));
}

static int add_contents(struct writing *writing, int fd, const struct item *file)
{
    char block[BLOCK_SIZE];
    uint64_t size = (uint64_t)file->entry.status.st_size;
    for (uint64_t offset = 0; offset < size; offset += sizeof(block)) {
        ssize_t count = io_read_at(fd, block, MIN(size - offset, sizeof(block)), offset);
        if (count < 0)
            return error_system(&writing->error, "cannot read %s", file->entry.source);
        if (writing->item->active->run->cancelled)
            return error_set_kind(&writing->error, ERROR_CANCELLED, "interrupted");
        if (libarchive.write_data(writing->archive, block, (size_t)count) < 0 || writing->failed)
            return explain(writing);
    }
    return item_check_source(file, fd, &writing->error);
}

static void describe_holes(struct archive_entry *header, int fd, const struct stat *status)
{
    off_t size = status->st_size;
    if (status->st_blocks * SECTOR_SIZE >= size)
        return;
    off_t start;
    for (off_t end = 0;
         (start = lseek(fd, end, SEEK_DATA)) >= 0 && (end = lseek(fd, start, SEEK_HOLE)) > start;)
        libarchive.entry_sparse_add_entry(header, start, end - start);
    if (errno != ENXIO || start >= 0)
        libarchive.entry_sparse_clear(header);
    else if (lseek(fd, 0, SEEK_DATA) < 0)
        libarchive.entry_sparse_add_entry(header, size, 0);
}

static void describe_sharing(struct writing *writing, int fd, const struct stat *status)
{
    struct archive_entry *header = writing->header;
    struct archive_entry *unused;
    libarchive.entry_set_dev(header, status->st_dev);
    libarchive.entry_set_ino64(header, (la_int64_t)status->st_ino);
    libarchive.entry_set_nlink(header, (unsigned)status->st_nlink);
    libarchive.entry_linkify(writing->hard_links, &header, &unused);
    if (!libarchive.entry_hardlink(header))
        describe_holes(header, fd, status);
}

/* A zip declares a name to be UTF-8 if the locale is, and readers refuse one that is not. */
static int write_header(struct writing *writing, const char *name)
{
    bool is_raw = writing->is_zip && mbstowcs(NULL, name, 0) == (size_t)-1;
    locale_t before = uselocale(is_raw ? LC_GLOBAL_LOCALE : (locale_t)0);
    int status = libarchive.write_header(writing->archive, writing->header);
    uselocale(before);
    return status < ARCHIVE_WARN || writing->failed ? explain(writing) : 0;
}

static int add_entry(struct writing *writing, const char *name)
{
    struct active_transfer *active = writing->item->active;
    AUTO_FREE char *path = NULL;
    struct item file = {0};
    const struct stat *status = &file.entry.status;
    AUTO_FREE char *link = NULL;
    if (look_at(active, name, &path, &file.entry.status, &link, &writing->error) < 0)
        return -1;
    if (!status->st_mode) {
        walk_miss(active, name);
        return 0;
    }
    if (!S_ISREG(status->st_mode) && !S_ISDIR(status->st_mode) && !S_ISLNK(status->st_mode)) {
        active_note_once(active, "skipped %s: it is a socket, a pipe or a device", path);
        return 0;
    }
    file.entry.source = path;
    AUTO_CLOSE int fd = S_ISREG(status->st_mode) ? item_open_source(&file, &writing->error) : -1;
    if (S_ISREG(status->st_mode) && fd < 0)
        return -1;
    struct archive_entry *header = libarchive.entry_clear(writing->header);
    libarchive.entry_copy_pathname(header, *name ? name : path_name(path));
    libarchive.entry_set_mode(header, status->st_mode & (S_IFMT | ACCESSPERMS));
    libarchive.entry_set_uid(header, status->st_uid);
    libarchive.entry_set_gid(header, status->st_gid);
    libarchive.entry_set_mtime(header, status->st_mtim.tv_sec, 0);
    libarchive.entry_set_size(header, fd >= 0 ? status->st_size : 0);
    if (link)
        libarchive.entry_copy_symlink(header, link);
    if (fd >= 0 && !writing->is_zip)
        describe_sharing(writing, fd, status);
    if (write_header(writing, *name ? name : path_name(path)) < 0)
        return -1;
    return fd >= 0 && !libarchive.entry_hardlink(header) ? add_contents(writing, fd, &file) : 0;
}

static void set_option(struct archive *archive, const char *filter, const char *name,
                       uint64_t value)
{
    AUTO_FREE char *text = text_format("%u", (unsigned)value);
    libarchive.write_set_filter_option(archive, filter, name, text);
}

static void fit_compressor(struct archive *archive, enum archive_format format, uint64_t memory)
{
    static const unsigned XZ_MEBIBYTES_BY_LEVEL[] = {3, 9, 17, 32, 48, 94, 94};
    uint64_t threads = MIN(pool_processor_count(), memory / MEMORY_PER_ZSTD_THREAD);
    if (format == FORMAT_TAR_ZSTD && threads > 1)
        set_option(archive, "zstd", "threads", threads);
    size_t level = COUNT_OF(XZ_MEBIBYTES_BY_LEVEL) - 1;
    while (level > 0 && XZ_MEBIBYTES_BY_LEVEL[level] * MIB > memory)
        level--;
    if (format == FORMAT_TAR_XZ)
        set_option(archive, "xz", "compression-level", level);
}

static int choose_format(struct archive *archive, enum archive_format format, uint64_t memory)
{
    if (format == FORMAT_ZIP)
        return libarchive.write_set_format_zip(archive);
    int status = libarchive.write_set_format_pax_restricted(archive);
    if (format == FORMAT_TAR_GZIP)
        status |= libarchive.write_add_filter_gzip(archive);
    else if (format == FORMAT_TAR_ZSTD)
        status |= libarchive.write_add_filter_zstd(archive);
    else if (format == FORMAT_TAR_XZ)
        status |= libarchive.write_add_filter_xz(archive);
    fit_compressor(archive, format, memory / MEMORY_SHARE);
    return status;
}

static int write_archive(struct writing *writing)
{
    struct active_transfer *active = writing->item->active;
    const struct strings *names = &active->packing->names;
    struct archive *archive = writing->archive;
    libarchive.write_set_bytes_per_block(archive, BLOCK_SIZE);
    libarchive.write_set_bytes_in_last_block(archive, 1);
    if (choose_format(archive, route_archive_format(active->route), active->engine->memory) !=
            ARCHIVE_OK ||
        libarchive.write_open(archive, writing, NULL, write_block, NULL) != ARCHIVE_OK)
        return explain(writing);
    if (!writing->is_zip) {
        writing->hard_links = memory_checked(libarchive.entry_linkresolver_new());
        libarchive.entry_linkresolver_set_strategy(writing->hard_links, libarchive.format(archive));
    }
    for (size_t i = 0; i < names->count; i++)
        if (add_entry(writing, names->items[i]) < 0)
            return -1;
    if (walk_check_whole(active, &writing->error) < 0)
        return -1;
    return libarchive.write_close(archive) == ARCHIVE_OK && !writing->failed ? 0 : explain(writing);
}

void pack_item(struct item *item)
{
    struct writing writing = {item,
                              .is_zip = route_archive_format(item->active->route) == FORMAT_ZIP};
    if (libarchive_load(&writing.error) < 0 ||
        !(writing.output = item->active->sink->open_stream(item, item->active->packing->bound,
                                                           &writing.error))) {
        item_failed(item, &writing.error);
        return;
    }
    locale_t before = libarchive_names_begin();
    writing.archive = memory_checked(libarchive.write_new());
    writing.header = memory_checked(libarchive.entry_new());
    writing.failed = write_archive(&writing) < 0;
    libarchive.entry_linkresolver_free(writing.hard_links);
    libarchive.entry_free(writing.header);
    libarchive.write_free(writing.archive);
    libarchive_names_end(before);
    stream_writer_close(writing.output, writing.failed ? &writing.error : NULL);
}

void packing_free(struct packing *packing)
{
    if (packing)
        strings_free(&packing->names);
    free(packing);
}
