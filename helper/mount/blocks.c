#include "mount/blocks.h"

#include "cache/cache_dir.h"
#include "common/io.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#define DISK_BLOCK (4 * KIB)
/* A block in memory holds a descriptor, so it counts as no less than this. */
#define LEAST_IN_MEMORY (128 * KIB)
#define CLOCK_TICK (64 * KIB)
#define NARROWEST_READ_AHEAD 4U
#define MOST_PASSED_OVER 64
/* A block that is wanted again after reading this share of the cache should have stayed. */
#define RETURN_SHARE 4
/* Sweeps fill the gaps that replacing leaves, so they stop once they have wasted this share. */
#define WASTE_SHARE 8

struct large_file *node_large(struct node *file)
{
    if (!file->large) {
        file->large = memory_new(sizeof(struct large_file));
        file->large->blocks = memory_new(node_block_count(file) * sizeof(struct block *));
        file->large->first_needed = UINT32_MAX;
    }
    return file->large;
}

struct block *block_find(struct mount *mount, struct node *file, uint32_t index)
{
    struct block **slot = node_is_large(file) ? &node_large(file)->blocks[index] : &file->block;
    if (!*slot) {
        *slot = memory_new(sizeof(struct block));
        **slot = (struct block){.mount = mount, .node = file, .index = index, .fd = -1};
    }
    return *slot;
}

uint32_t block_length(const struct block *block)
{
    return (uint32_t)MIN(block->node->size - block->index * MOUNT_BLOCK, MOUNT_BLOCK);
}

static uint64_t footprint(const struct block *block)
{
    return roundup(block_length(block), block->is_in_memory ? LEAST_IN_MEMORY : DISK_BLOCK);
}

static char *path_of(const struct block *block)
{
    AUTO_FREE char *what = text_format("block %u", block->index);
    return mount_entry_path(block->mount, block->mount->cache->space.cache_dir, block->node, what);
}

static struct block_set *set_of(const struct block *block)
{
    struct block_cache *cache = block->mount->cache;
    return block->is_in_memory ? &cache->in_memory : &cache->on_disk;
}

static uint32_t now(const struct block *block)
{
    return (uint32_t)(block->mount->cache->clock / CLOCK_TICK) + 1;
}

/* How much has been read since its stamp. */
static uint64_t age(const struct block *block)
{
    return (now(block) - block->stamp) * CLOCK_TICK;
}

static void enlist(struct block *block)
{
    struct block_set *set = set_of(block);
    block->standing = block->given >= block_length(block)                ? STANDING_SPENT
                      : !block->given && block->purpose == PURPOSE_SWEEP ? STANDING_SPARE
                                                                         : STANDING_ACTIVE;
    block->stamp = now(block);
    block->newer = NULL;
    block->older = set->newest[block->standing];
    *(block->older ? &block->older->newer : &set->oldest[block->standing]) = block;
    set->newest[block->standing] = block;
}

static void delist(struct block *block)
{
    struct block_set *set = set_of(block);
    *(block->older ? &block->older->newer : &set->oldest[block->standing]) = block->newer;
    *(block->newer ? &block->newer->older : &set->newest[block->standing]) = block->older;
}

static void mark_stored(struct block *block)
{
    block->state = BLOCK_STORED;
    block->readable = block_length(block);
    enlist(block);
}

static void forget(struct block *block)
{
    if (block->state == BLOCK_STORED)
        delist(block);
    if (block->state == BLOCK_STORED || block->fd >= 0)
        set_of(block)->bytes -= footprint(block);
    io_close(&block->fd);
    block->state = BLOCK_ABSENT;
    block->readable = block->given = 0;
    block->is_in_memory = false;
}

uint64_t block_drop(struct block *block)
{
    AUTO_FREE char *path = block->state == BLOCK_STORED && block->fd < 0 ? path_of(block) : NULL;
    forget(block);
    return !path || unlink(path) == 0 ? footprint(block) : 0;
}

static bool is_needed(const struct block *block, const struct block *wanted)
{
    /* A read may need two blocks at once, which must not replace each other for ever. */
    bool is_neighbour = wanted->purpose == PURPOSE_DEMAND && block->node == wanted->node &&
                        (block->index + 1 == wanted->index || block->index == wanted->index + 1);
    return is_neighbour ||
           (node_is_large(block->node) && block->index >= block->node->large->first_needed);
}

static struct block *first_unneeded(struct block *block, bool goes_older,
                                    const struct block *wanted)
{
    for (int passed = 0; block && passed < MOST_PASSED_OVER; passed++) {
        if (!is_needed(block, wanted))
            return block;
        block = goes_older ? block->older : block->newer;
    }
    return NULL;
}

/*
 * In passes over more than fits, the block that has just been read is the last to be wanted again.
 * If one that went for that reason is back soon, the job has moved on, and the oldest should go.
 */
static struct block *choose_victim(const struct block_set *set, const struct block *wanted)
{
    bool is_back_soon = wanted->stamp && age(wanted) < set->bytes / RETURN_SHARE;
    struct block *victim = is_back_soon ? first_unneeded(set->oldest[STANDING_SPENT], false, wanted)
                                        : first_unneeded(set->newest[STANDING_SPENT], true, wanted);
    struct block *active = first_unneeded(set->oldest[STANDING_ACTIVE], false, wanted);
    if (active && age(active) > 2 * set->bytes)
        return active;
    victim = victim ?: first_unneeded(set->newest[STANDING_SPARE], true, wanted);
    return victim ?: wanted->purpose == PURPOSE_DEMAND ? active : NULL;
}

static bool make_room_on_disk(struct block *block)
{
    struct mount *mount = block->mount;
    struct block_cache *cache = mount->cache;
    if (block->purpose == PURPOSE_SWEEP &&
        cache->swept_in_vain > cache->on_disk.bytes / WASTE_SHARE)
        return false;
    for (uint64_t freed = 0;;) {
        uint64_t held = cache->on_disk.bytes;
        uint64_t bytes = footprint(block);
        pthread_mutex_unlock(mount->lock);
        enum space_verdict verdict = block_space_take(&cache->space, bytes, held);
        pthread_mutex_lock(mount->lock);
        if (verdict == SPACE_GROW)
            return true;
        struct block *victim =
            block->purpose == PURPOSE_SWEEP ? NULL : choose_victim(&cache->on_disk, block);
        if (!victim)
            return false;
        cache->swept_in_vain += victim->standing == STANDING_SPARE ? footprint(victim) : 0;
        freed += block_drop(victim);
        if (freed >= bytes * (verdict == SPACE_SHRINK ? 2 : 1))
            return true;
    }
}

/* It has no name until it is whole, and all its space from the start. */
static bool begin_on_disk(struct block *block)
{
    struct mount *mount = block->mount;
    if (!make_room_on_disk(block))
        return false;
    mount->cache->on_disk.bytes += footprint(block);
    pthread_mutex_unlock(mount->lock);
    int fd = open(mount->cache->space.cache_dir, O_TMPFILE | O_RDWR | O_CLOEXEC, S_IRUSR);
    if (fd >= 0 && fallocate(fd, 0, 0, block_length(block)) < 0 && errno != EOPNOTSUPP)
        io_close(&fd);
    pthread_mutex_lock(mount->lock);
    if ((block->fd = fd) < 0)
        mount->cache->on_disk.bytes -= footprint(block);
    return fd >= 0;
}

static bool begin_in_memory(struct block *block)
{
    struct block_cache *cache = block->mount->cache;
    struct block_set *set = &cache->in_memory;
    for (struct block *victim;
         set->bytes + roundup(block_length(block), LEAST_IN_MEMORY) > cache->memory_limit;
         block_drop(victim))
        if (!(victim = choose_victim(set, block))) {
            if (block->purpose != PURPOSE_DEMAND)
                return false;
            break;
        }
    if ((block->fd = memfd_create("block", MFD_CLOEXEC)) < 0)
        return false;
    block->is_in_memory = true;
    set->bytes += footprint(block);
    return true;
}

bool block_begin(struct block *block)
{
    struct block_cache *cache = block->mount->cache;
    bool has_room =
        begin_on_disk(block) || (block->purpose != PURPOSE_SWEEP && begin_in_memory(block));
    if (block->purpose != PURPOSE_SWEEP)
        cache->window = has_room ? MIN(cache->window + 1, WIDEST_READ_AHEAD)
                                 : MAX(cache->window / 2, NARROWEST_READ_AHEAD);
    return has_room;
}

static bool is_intact(int fd, const struct block *block)
{
    struct stat status;
    return fstat(fd, &status) == 0 && status.st_size == block_length(block) &&
           !(status.st_mode & S_IWUSR);
}

bool block_was_left(const struct block *block)
{
    AUTO_FREE char *path = block->mount->owner ? NULL : path_of(block);
    return path && access(path, F_OK) == 0;
}

bool block_adopt(struct block *block,
                 int (*check)(struct block *block, int fd, uint32_t length, struct error *error))
{
    struct mount *mount = block->mount;
    if (mount->owner)
        return false;
    pthread_mutex_unlock(mount->lock);
    AUTO_FREE char *path = path_of(block);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    struct error ignored;
    /* An entry's change time is its last use. */
    bool is_there = fd >= 0 && is_intact(fd, block) && futimens(fd, NULL) == 0 &&
                    check(block, fd, block_length(block), &ignored) == 0;
    if (fd >= 0 && !is_there)
        unlink(path);
    io_close(&fd);
    pthread_mutex_lock(mount->lock);
    if (is_there) {
        mount->cache->on_disk.bytes += footprint(block);
        mark_stored(block);
    }
    return is_there;
}

void block_store(struct block *block)
{
    struct mount *mount = block->mount;
    if (!block->is_in_memory) {
        pthread_mutex_unlock(mount->lock);
        AUTO_FREE char *path = path_of(block);
        AUTO_FREE char *unnamed = text_format("/proc/self/fd/%d", block->fd);
        bool is_named =
            cache_dir_add(mount->cache->space.cache_dir, unnamed, path) == 0 || errno == EEXIST;
        pthread_mutex_lock(mount->lock);
        if (is_named) {
            io_close(&block->fd);
        } else { /* It stays open, and so must count among the few. */
            mount->cache->on_disk.bytes -= footprint(block);
            block->is_in_memory = true;
            mount->cache->in_memory.bytes += footprint(block);
        }
    }
    mark_stored(block);
}

int block_open(struct block *block)
{
    if (block->fd >= 0)
        return fcntl(block->fd, F_DUPFD_CLOEXEC, 0);
    AUTO_FREE char *path = path_of(block);
    int fd = open(path, O_RDONLY | O_NOATIME | O_CLOEXEC);
    if (fd >= 0 && is_intact(fd, block))
        return fd;
    io_close(&fd);
    block_drop(block);
    block->stamp = 0;
    return -1;
}

void block_note_given(struct block *block, uint32_t bytes)
{
    /* A new pass over it begins. */
    if (block->given >= block_length(block))
        block->given = 0;
    block->given += bytes;
    block->mount->cache->clock += bytes;
    if (block->state == BLOCK_STORED) {
        delist(block);
        enlist(block);
    }
}
