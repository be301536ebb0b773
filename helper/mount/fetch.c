#include "mount/fetch.h"

#include "common/io.h"
#include "engine/move/whole_object.h"
#include "mount/fingerprints.h"
#include "mount/saved_listing.h"

#include <errno.h>
#include <string.h>

#define MOST_BLOCKS_IN_A_REQUEST 4U
/* A short read-ahead goes as single blocks, so that it comes over many connections. */
#define FEWEST_REQUESTS 8U

/* Only a hint: whichever comes first takes a queued block. */
struct fetch {
    struct task task;
    struct mount *mount;
    struct node *file;
    uint32_t first;
    uint32_t count;
    enum purpose purpose;
    struct block *taken[]; /* for each of them; NULL unless this task has yet to store it */
};

static int changed(const struct item *item, struct error *error)
{
    AUTO_FREE char *url = location_url(&item->active->route->source, item->entry.source);
    bool trusts_cache = *FIRST_OF(rule_option(item->active->route->rule, OPTION_CACHE), "");
    return error_set_kind(error, ERROR_CHANGED, "%s was changed or removed %s%s", url,
                          trusts_cache ? "since cache=immutable listed it" : "while it was mounted",
                          item->active->store ? ""
                                              : " (a new mode, owner or hard link counts too)");
}

static int explain(const struct item *item, struct error *error)
{
    return error->kind == ERROR_CHANGED || error->kind == ERROR_ABSENT ? changed(item, error) : -1;
}

/* Returns the open file, once it has shown the pinned version. */
static int open_source(struct item *item, struct error *error)
{
    int fd = item_open_source(item, error);
    if (fd < 0)
        return -1;
    AUTO_FREE char *version =
        fstat(fd, &item->entry.status) == 0 ? entry_file_version(&item->entry.status) : NULL;
    if (text_equal(version, item->entry.version))
        return fd;
    io_close(&fd);
    return changed(item, error);
}

static int read_source(const struct item *item, int fd, uint64_t offset, size_t length, char *bytes,
                       struct error *error)
{
    struct range_reader reader = item_range_reader(item, fd);
    if (range_reader_read(&reader, offset, length, bytes, error) < 0)
        return -1;
    return fd < 0 ? 0 : item_check_source(item, fd, error);
}

int fetch_range(struct mount *mount, const struct node *file, uint64_t offset, size_t length,
                char *bytes, struct error *error)
{
    struct item *item = mount_new_item(mount, file);
    AUTO_CLOSE int fd = mount->active->store ? -1 : open_source(item, error);
    int result = (mount->active->store || fd >= 0) &&
                         read_source(item, fd, offset, length, bytes, error) == 0
                     ? 0
                     : explain(item, error);
    item_free(item);
    mount->active->transfer->tally.bytes += result == 0 ? length : 0;
    return result;
}

static void count_block(const struct block *block, bool is_hit)
{
    struct tally *tally = &block->mount->active->transfer->tally;
    bool is_first = !block->node->is_counted;
    block->node->is_counted = true;
    tally->files += is_first;
    tally->bytes += block_length(block);
    tally->cache_hits += is_hit && is_first;
    tally->cache_bytes += is_hit ? block_length(block) : 0;
}

static struct block **taken_at(struct fetch *fetch, uint64_t offset)
{
    return &fetch->taken[offset / MOUNT_BLOCK - fetch->first];
}

/* Lets readers have the block in which `end` lies, up to there. */
static int release_bytes(struct fetch *fetch, uint64_t end, struct error *error)
{
    struct block *block = *taken_at(fetch, end - 1);
    struct mount *mount = fetch->mount;
    uint32_t length = (uint32_t)((end - 1) % MOUNT_BLOCK + 1);
    /* One that has been read before must first be compared, as a whole. */
    if (!block || (block->fingerprints && length < block_length(block)))
        return 0;
    if (length == block_length(block) && fingerprints_check(block, block->fd, length, error) < 0)
        return -1;
    pthread_mutex_lock(mount->lock);
    block->readable = length;
    /* Readers come first, so that the block cannot be replaced before they have had it. */
    mount_wake(mount, fetch->file);
    if (block->readable == block_length(block)) {
        *taken_at(fetch, end - 1) = NULL;
        count_block(block, false);
        block_store(block);
        mount->has_advanced(mount, fetch->file);
    }
    pthread_mutex_unlock(mount->lock);
    return 0;
}

static bool is_one_reply(const struct fetch *fetch)
{
    return fetch->mount->active->store && !node_comes_in_ranges(fetch->mount, fetch->file);
}

/* A retry can leave the pieces out of step with the blocks. */
static int take_bytes(void *context, uint64_t offset, const char *bytes, size_t length,
                      struct error *error)
{
    struct fetch *fetch = context;
    for (size_t piece; length > 0; offset += piece, bytes += piece, length -= piece) {
        piece = MIN(length, MOUNT_BLOCK - offset % MOUNT_BLOCK);
        const struct block *block = *taken_at(fetch, offset);
        if (block && io_write_at(block->fd, bytes, piece, offset % MOUNT_BLOCK) < 0)
            return error_system(error, "cannot write to the cache");
        if (!is_one_reply(fetch) && release_bytes(fetch, offset + piece, error) < 0)
            return -1;
    }
    return 0;
}

static int read_file(struct fetch *fetch, struct item *item, uint64_t start, uint64_t end,
                     struct error *error)
{
    AUTO_CLOSE int fd = open_source(item, error);
    AUTO_FREE char *bytes = memory_checked(malloc(MIN(end - start, MOUNT_BLOCK)));
    for (uint64_t offset = start; fd >= 0 && offset < end; offset += MOUNT_BLOCK) {
        size_t length = MIN(end - offset, MOUNT_BLOCK);
        if (read_source(item, fd, offset, length, bytes, error) < 0 ||
            take_bytes(fetch, offset, bytes, length, error) < 0)
            return -1;
    }
    return fd < 0 ? -1 : 0;
}

static int read_object(struct fetch *fetch, struct item *item, uint64_t start, uint64_t end,
                       struct error *error)
{
    AUTO_FREE char *bytes = block_new(end - start);
    struct block_buffer buffer = {bytes, MIN(end - start, BLOCK_SIZE), take_bytes, fetch, start};
    struct range_reader reader = item_range_reader(item, -1);
    if (!is_one_reply(fetch))
        return range_reader_stream(&reader, &buffer, end, error);
    if (whole_object_read(item, &buffer, error) < 0)
        return -1;
    for (uint64_t offset = 0; offset < end; offset += MOUNT_BLOCK)
        if (release_bytes(fetch, MIN(offset + MOUNT_BLOCK, end), error) < 0)
            return -1;
    return 0;
}

static void fail(struct fetch *fetch, const struct error *error)
{
    struct error ignored;
    for (uint32_t i = 0; i < fetch->count; fetch->taken[i++] = NULL) {
        struct block *block = fetch->taken[i];
        if (block && block->readable > 0)
            fingerprints_check(block, block->fd, block->readable, &ignored);
        if (block)
            block_drop(block);
    }
    fetch->file->has_failed = true;
    if (error->kind == ERROR_CHANGED && fetch->file->parent)
        saved_listing_remove(fetch->mount, fetch->file->parent);
    mount_fail(fetch->mount, fetch->file, error);
}

/* Reads the row of taken blocks that begins at `from`. Returns the bytes that it asked for. */
static uint64_t read_row(struct fetch *fetch, uint32_t from)
{
    struct mount *mount = fetch->mount;
    uint32_t to = from;
    while (to < fetch->count && fetch->taken[to])
        to++;
    uint64_t size = fetch->file->size;
    uint64_t start = is_one_reply(fetch) ? 0 : (fetch->first + from) * MOUNT_BLOCK;
    uint64_t end = is_one_reply(fetch) ? size : MIN((fetch->first + to) * MOUNT_BLOCK, size);
    struct error error;
    mount->will_fetch(mount, fetch->file);
    pthread_mutex_unlock(mount->lock);
    struct item *item = mount_new_item(mount, fetch->file);
    int result = (mount->active->store ? read_object : read_file)(fetch, item, start, end, &error);
    if (result < 0)
        explain(item, &error);
    item_free(item);
    pthread_mutex_lock(mount->lock);
    if (result < 0)
        fail(fetch, &error);
    return end - start;
}

/* Returns false if there is no room for it. */
static bool take(struct fetch *fetch, struct block *block)
{
    block->state = BLOCK_ARRIVING;
    if (block_adopt(block, fingerprints_check)) {
        count_block(block, true);
    } else if (block_begin(block)) {
        fetch->taken[block->index - fetch->first] = block;
        return true;
    } else {
        block->state = block->purpose == PURPOSE_SWEEP ? BLOCK_QUEUED : BLOCK_ABSENT;
    }
    bool has_room = block->state == BLOCK_STORED;
    if (!has_room && block->purpose == PURPOSE_DEMAND && fetch->purpose == PURPOSE_DEMAND) {
        struct error error;
        error_system(&error, "there is no room for a block, in scratch or in memory");
        fetch->file->has_failed = true;
        mount_fail(fetch->mount, fetch->file, &error);
    }
    mount_wake(fetch->mount, fetch->file);
    fetch->mount->has_advanced(fetch->mount, fetch->file);
    return has_room;
}

static uint64_t run(struct task *task)
{
    struct fetch *fetch = (struct fetch *)task;
    struct mount *mount = fetch->mount;
    struct node *file = fetch->file;
    uint64_t bytes = 0;
    bool had_room = true;
    pthread_mutex_lock(mount->lock);
    for (uint32_t i = 0; i < fetch->count; i++) {
        struct block *block = block_find(mount, file, fetch->first + i);
        if (block->state == BLOCK_QUEUED)
            had_room &= take(fetch, block);
    }
    for (uint32_t i = 0; i < fetch->count; i++)
        if (fetch->taken[i])
            bytes += read_row(fetch, i);
    if (!had_room && fetch->purpose == PURPOSE_SWEEP) {
        task->next = mount->deferred_sweeps;
        mount->deferred_sweeps = task;
    } else {
        mount->sweeps -= fetch->purpose == PURPOSE_SWEEP;
        free(fetch);
    }
    mount->has_advanced(mount, file);
    pthread_mutex_unlock(mount->lock);
    return bytes > 0 && !node_is_large(file) ? bytes : TASK_UNMEASURED;
}

static void submit(struct fetch *fetch)
{
    enum priority large = fetch->purpose == PURPOSE_AHEAD ? PRIORITY_PART : PRIORITY_LARGE;
    active_submit(fetch->mount->active, &fetch->task,
                  fetch->purpose == PURPOSE_DEMAND ? PRIORITY_AWAITED
                  : node_is_large(fetch->file)     ? large
                                                   : PRIORITY_FILE);
}

/* Returns whether the block needs a new task. */
static bool queue(struct block *block, enum purpose purpose)
{
    if (block->state == BLOCK_STORED || (block->state != BLOCK_ABSENT && block->purpose >= purpose))
        return false;
    block->purpose = purpose;
    if (block->state == BLOCK_ABSENT && node_is_large(block->node))
        block->node->large->fetched += block_length(block);
    if (block->state == BLOCK_ABSENT)
        block->state = BLOCK_QUEUED;
    return block->state == BLOCK_QUEUED;
}

static void add_task(struct mount *mount, struct node *file, uint32_t first, uint32_t count,
                     enum purpose purpose)
{
    struct fetch *fetch = memory_new(sizeof(*fetch) + count * sizeof(struct block *));
    *fetch = (struct fetch){{.run = run}, mount, file, first, count, purpose};
    mount->sweeps += purpose == PURPOSE_SWEEP;
    submit(fetch);
}

static void fetch_all_at_once(struct mount *mount, struct node *file, enum purpose purpose)
{
    bool is_needed = false;
    for (uint32_t index = 0; index < node_block_count(file); index++)
        is_needed |= queue(block_find(mount, file, index), purpose);
    if (is_needed)
        add_task(mount, file, 0, node_block_count(file), purpose);
}

void fetch_blocks(struct mount *mount, struct node *file, uint32_t first, uint32_t count,
                  enum purpose purpose)
{
    if (file->comes_whole) {
        fetch_all_at_once(mount, file, purpose);
        return;
    }
    uint32_t end = MIN(first + count, node_block_count(file));
    uint32_t longest = purpose == PURPOSE_SWEEP
                           ? MOST_BLOCKS_IN_A_REQUEST
                           : MIN(count / FEWEST_REQUESTS + 1, MOST_BLOCKS_IN_A_REQUEST);
    for (uint32_t start = first, row; start < end; start += MAX(row, 1)) {
        for (row = 0; start + row < end && row < longest &&
                      queue(block_find(mount, file, start + row), purpose);)
            row++;
        if (row > 0)
            add_task(mount, file, start, row, purpose);
    }
}

void fetch_resume_sweeps(struct mount *mount)
{
    for (struct task *task; (task = mount->deferred_sweeps);) {
        mount->deferred_sweeps = task->next;
        submit((struct fetch *)task);
    }
}
