#include "engine/transfer/item.h"

#include "common/clock.h"
#include "common/io.h"
#include "common/path.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/param.h>
#include <unistd.h>

#define MOST_RESTARTS 3
#define RESTART_PAUSE 0.05
#define MD5_OF_NOTHING "d41d8cd98f00b204e9800998ecf8427e"

const char *entry_content(const struct entry *entry)
{
    return entry->saved && entry->saved->content ? entry->saved->content : entry->source;
}

char *entry_file_version(const struct stat *status)
{
    return text_format("%jd-%jd.%09ld-%jd.%09ld", (intmax_t)status->st_size,
                       (intmax_t)status->st_mtim.tv_sec, status->st_mtim.tv_nsec,
                       (intmax_t)status->st_ctim.tv_sec, status->st_ctim.tv_nsec);
}

uint64_t entry_hash_written(const struct stat *status)
{
    uint64_t traits[] = {status->st_ino, (uint64_t)status->st_size,
                         clock_to_nanoseconds(status->st_mtim)};
    return text_hash(traits, sizeof(traits), 0);
}

struct timespec entry_change_time(const struct stat *status)
{
    return status->st_nlink > 1 && !(status->st_mode & S_IWUSR) ? (struct timespec){0}
                                                                : status->st_ctim;
}

enum admission item_admit(struct item *item, struct error *error)
{
    struct active_transfer *active = item->active;
    struct transfer *transfer = active->transfer;
    const struct entry *entry = &item->entry;
    if (item->admitted && transfer->hooks && transfer->hooks->looked_again)
        transfer->hooks->looked_again(transfer, entry);
    if (item->admitted)
        return ADMIT_MOVE;
    bool is_single = !*entry->name && entry->kind != ENTRY_DIRECTORY;
    AUTO_FREE char *name = is_single ? location_name(&active->route->source) : NULL;
    if (is_single && !entry->is_archive &&
        !selection_wants(&active->route->selection, name, false)) {
        if (!active_needs_match(active))
            active->source_exists = true;
        return ADMIT_SKIP;
    }
    active->source_exists = true;
    if (!is_single && rule_option(active->route->rule, OPTION_SHA256))
        return error_set(error, "sha256= checks a single file, but the source is a directory");
    if (transfer->hooks && transfer->hooks->admit) {
        enum admission admission = transfer->hooks->admit(transfer, entry, error);
        if (admission == ADMIT_SYNC)
            return active->sink->enter_directory && active->sink->enter_directory(item, error) < 0
                       ? ADMIT_FAIL
                       : ADMIT_SKIP;
        if (admission <= ADMIT_SKIP)
            return admission;
        item->replaces_own = admission == ADMIT_REPLACE;
        item->is_shared = admission == ADMIT_SHARED;
    }
    item->admitted = true;
    /* What nodes share was counted in advance, since its items are made as it arrives. */
    if (!item->peers &&
        (!entry->is_archive || active->packing || transfer->mode != TRANSFER_MOVE)) {
        transfer->tally.files_found += entry->kind != ENTRY_DIRECTORY;
        transfer->tally.bytes_found += entry->size;
    }
    return transfer->mode == TRANSFER_MOVE ? ADMIT_MOVE : ADMIT_SKIP;
}

struct item *item_new(struct active_transfer *active, const char *name)
{
    struct item *item = memory_new(sizeof(*item));
    item->task.run = active->dispatch;
    item->active = active;
    item->cache_lock = -1;
    item->entry.name = text_copy(name);
    item->entry.source = location_path_below(&active->route->source, name);
    item->entry.target = path_join(*name ? active->directory_target : active->file_target, name);
    return item;
}

struct item *item_new_directory(struct active_transfer *active, const char *name)
{
    struct item *item = item_new(active, name);
    item->entry.kind = ENTRY_DIRECTORY;
    text_replace(&item->entry.target, path_join(active->directory_target, name));
    return item;
}

void item_submit(struct item *item)
{
    item->peer_copy = NULL;
    item->is_large |= item->entry.in_parts;
    /* The kernel makes the entries of one directory one at a time. */
    const char *name = item->entry.name;
    if (item->active->sink->is_file_system && !item->is_large)
        item->task.shard = (uint8_t)text_hash(name, (size_t)(path_name(name) - name), 0);
    active_submit(item->active, &item->task, item->is_large ? PRIORITY_LARGE : PRIORITY_FILE);
}

void item_submit_as_large(struct item *item)
{
    item->is_large = true;
    item_submit(item);
}

bool item_may_replace(const struct item *item)
{
    return item->replaces_own || !rule_option(item->active->route->rule, OPTION_NO_CLOBBER);
}

int item_check_target(const struct item *item, struct error *error)
{
    struct transfer *transfer = item->active->transfer;
    return transfer->hooks->check_target(transfer, &item->entry, error);
}

int item_learn_version(struct item *item, const struct object *object, struct error *error)
{
    if (item->is_pinned && !strstr(object->version, item->entry.version) &&
        !(object->may_be_segmented && strstr(item->entry.version, MD5_OF_NOTHING)))
        return error_set(error, "the object changed after it was listed, so %s would differ",
                         item->active->is_open ? "its parts" : "the nodes");
    struct active_transfer *active = item->active;
    if (object->size == 0 && !object->size_is_unknown && !*item->entry.name && !item->is_pinned &&
        !active->source_exists && active->store->operations->list &&
        active->empty_source != EMPTY_IS_FILE) {
        active->empty_source = EMPTY_IN_DOUBT;
        return error_set_kind(error, ERROR_ABSENT, "it may stand for a directory");
    }
    item->entry.size = object->size;
    item->entry.in_parts = object->checksum.parts > 1;
    item->entry.in_one_stream = object->only_whole || object->in_one_stream;
    item->entry.size_is_unknown = object->size_is_unknown;
    if (!item->entry.version || !strstr(object->version, item->entry.version))
        item->entry.uploaded = object->uploaded;
    text_replace(&item->entry.version, text_copy(object->version));
    return 0;
}

bool item_comes_in_pieces(const struct item *item)
{
    return item->peers && item->peers->comes_in_pieces(item);
}

int item_check_sha256(const struct item *item, const struct checksum *digest, struct error *error)
{
    const char *wanted = rule_option(item->active->route->rule, OPTION_SHA256);
    AUTO_BUFFER struct buffer found = {0};
    buffer_add_hex(&found, digest->bytes, checksum_size(CHECKSUM_SHA256));
    if (!wanted || strcasecmp(found.data, wanted) == 0)
        return 0;
    AUTO_FREE char *source = location_url(&item->active->route->source, item->entry.source);
    return error_set(error, "%s has the SHA-256 %s, not sha256=%s", source, found.data, wanted);
}

int item_open_source(const struct item *item, struct error *error)
{
    int fd = open(entry_content(&item->entry), O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd >= 0)
        return fd;
    error_system(error, "cannot read %s", item->entry.source);
    if (errno == ENOENT || errno == ESTALE)
        error->kind = ERROR_CHANGED;
    return -1;
}

struct range_reader item_range_reader(const struct item *item, int fd)
{
    struct active_transfer *active = item->active;
    return (struct range_reader){
        active->engine,          item->entry.source, fd,
        &active->run->cancelled, active->store,      &active->route->source,
        item->entry.version,     active->pool};
}

static bool same_time(struct timespec left, struct timespec right)
{
    return left.tv_sec == right.tv_sec && left.tv_nsec == right.tv_nsec;
}

static struct timespec time_of(struct statx_timestamp time)
{
    return (struct timespec){time.tv_sec, time.tv_nsec};
}

static bool accepts_growth(const struct item *item, bool is_last_check)
{
    struct transfer *transfer = item->active ? item->active->transfer : NULL;
    if (!transfer || !transfer->hooks || !transfer->hooks->accepts_start)
        return false;
    return !is_last_check || transfer->hooks->accepts_start(transfer, &item->entry);
}

/* Saved content stays good when its file is renamed or removed, which sets the change time. */
static bool is_still_saved(const struct item *item, const struct statx *fresh, bool is_last_check)
{
    const struct saved_entry *saved = item->entry.saved;
    struct stat named;
    if (stat(saved->content, &named) < 0 || named.st_ino != fresh->stx_ino)
        return false;
    if (fresh->stx_size != item->entry.size)
        return fresh->stx_size > item->entry.size && accepts_growth(item, is_last_check);
    return saved->is_protected || same_time(time_of(fresh->stx_mtime), saved->status.st_mtim);
}

static bool is_unchanged(const struct item *item, const struct statx *fresh, bool is_last_check)
{
    const struct stat *before = &item->entry.status;
    struct stat now = {.st_mode = fresh->stx_mode,
                       .st_nlink = fresh->stx_nlink,
                       .st_ctim = time_of(fresh->stx_ctime)};
    if (fresh->stx_ino != before->st_ino)
        return false;
    if (fresh->stx_size != (uint64_t)before->st_size)
        return fresh->stx_size > (uint64_t)before->st_size && accepts_growth(item, is_last_check);
    return same_time(time_of(fresh->stx_mtime), before->st_mtim) &&
           same_time(entry_change_time(&now), entry_change_time(before));
}

static int check_source(const struct item *item, int fd, bool is_last_check, struct error *error)
{
    struct statx fresh;
    /* NFS would answer fstat() from its cache, and hide another machine's write. */
    if (statx(fd, "", AT_EMPTY_PATH | AT_STATX_FORCE_SYNC, STATX_BASIC_STATS, &fresh) < 0)
        return error_system(error, "cannot read %s", item->entry.source);
    bool is_saved = item->entry.saved && item->entry.saved->content;
    if (!(is_saved ? is_still_saved : is_unchanged)(item, &fresh, is_last_check))
        return error_set_kind(error, ERROR_CHANGED, "%s changed while it was read",
                              item->entry.source);
    return 0;
}

int item_check_source(const struct item *item, int fd, struct error *error)
{
    return check_source(item, fd, true, error);
}

int item_check_source_so_far(const struct item *item, int fd, struct error *error)
{
    return check_source(item, fd, false, error);
}

void item_landed(struct item *item)
{
    struct transfer *transfer = item->active->transfer;
    transfer->tally.files += item->entry.kind != ENTRY_DIRECTORY;
    transfer->tally.bytes += item->entry.size;
    if (transfer->space_hooks && transfer->space_hooks->landed && !item->is_from_archive)
        transfer->space_hooks->landed(transfer->space_hooks, &item->entry);
    if (transfer->hooks && transfer->hooks->landed)
        transfer->hooks->landed(transfer, &item->entry);
    item_free(item);
}

void item_discard(struct item *item)
{
    if (item->temporary)
        unlink(item->temporary);
    text_replace(&item->temporary, NULL);
}

void item_failed(struct item *item, const struct error *error)
{
    if (item->peers)
        item->peers->withdraw(item);
    item_discard(item);
    io_close(&item->cache_lock);
    /* Nothing waits for it, and it may well change again. */
    if (error->kind == ERROR_CHANGED && item->active->transfer->lane == LANE_AHEAD) {
        item_free(item);
        return;
    }
    if (error->kind == ERROR_CHANGED && item->restarts < MOST_RESTARTS) {
        clock_sleep(RESTART_PAUSE * ++item->restarts);
        item_submit(item);
        return;
    }
    active_fail(item->active, error);
    item_free(item);
}

void item_release(struct item *item)
{
    if (item->has_inode)
        active_release_space(item->active,
                             (struct disk_usage){atomic_exchange(&item->unfilled, 0), 1});
    item->has_inode = false;
    io_close(&item->cache_lock);
}

void item_free(struct item *item)
{
    if (item->peers)
        item->peers->ended(item);
    item_release(item);
    free(item->entry.name);
    free(item->entry.source);
    free(item->entry.target);
    free(item->entry.version);
    free(item->entry.link_text);
    free(item->temporary);
    free(item);
}
