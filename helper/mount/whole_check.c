#include "mount/whole_check.h"

#include "cache/cache_dir.h"
#include "common/io.h"
#include "engine/move/verifier.h"
#include "mount/fetch.h"
#include "mount/fingerprints.h"

#include <string.h>
#include <unistd.h>

#define CHECKED "checked"
#define MOST_RESTARTS 2

struct whole_check {
    struct task task;
    struct mount *mount;
    struct node *file;
    bool has_parts; /* these three are set, without the lock, once the store has described it */
    struct item *item;
    struct verifier *verifier;
    uint32_t hashed;   /* blocks */
    uint32_t ahead_of; /* one more than `hashed` was when blocks were last queued ahead */
    bool is_running;
    bool is_paused; /* by a failure that may pass, until a request needs the verdict */
    bool is_required;
    bool has_passed;
    struct error *damage;
};

/* An empty entry tells later jobs that the cached blocks of this version were checked together. */
static char *mark_path(const struct mount *mount, const struct node *file)
{
    return mount_entry_path(mount, mount->cache->space.cache_dir, file, CHECKED);
}

/* Returns 1 if the store has no checksum for it. */
static int describe(struct whole_check *check, struct error *error)
{
    struct object object;
    check->item = check->item ?: mount_new_item(check->mount, check->file);
    if (check->mount->active->source->describe(check->item, &object, error) < 0)
        return -1;
    if (object.checksum.algorithm == CHECKSUM_NONE)
        return 1;
    check->has_parts = object.checksum.parts > 1;
    return (check->verifier = verifier_new_for_stream(check->item, &object, error)) ? 0 : -1;
}

static int hash_block(struct whole_check *check, const struct block *block, int fd,
                      struct error *error)
{
    AUTO_FREE char *bytes = block_new(BLOCK_SIZE);
    for (uint64_t offset = 0; offset < block_length(block); offset += BLOCK_SIZE) {
        size_t length = MIN(block_length(block) - offset, BLOCK_SIZE);
        if (io_read_at(fd, bytes, length, offset) != (ssize_t)length)
            return error_system(error, "cannot read the cache");
        verifier_feed(check->verifier, block->index * MOUNT_BLOCK + offset, bytes, length);
    }
    return 0;
}

/* What no reader has been given may come differently the next time. */
static void drop_blocks(struct node *file)
{
    for (uint32_t i = 0; i < node_block_count(file); i++) {
        struct block *block = file->large->blocks[i];
        if (block && block->state == BLOCK_STORED)
            block_drop(block);
        if (block && block->state != BLOCK_ARRIVING && file->large->asked == 0)
            fingerprints_clear(block);
    }
}

/* Returns 1 once the whole has matched, and 0 at a block that is not there. */
static int hash_what_is_there(struct whole_check *check, struct error *error)
{
    struct mount *mount = check->mount;
    for (; check->hashed < node_block_count(check->file); check->hashed++) {
        struct block *block = block_find(mount, check->file, check->hashed);
        check->file->large->first_needed = check->hashed;
        AUTO_CLOSE int fd = block->state == BLOCK_STORED ? block_open(block) : -1;
        if (fd < 0)
            return 0;
        pthread_mutex_unlock(mount->lock);
        int result = hash_block(check, block, fd, error);
        pthread_mutex_lock(mount->lock);
        if (result < 0)
            return -1;
    }
    if (verifier_conclude(check->verifier, error) == 0)
        return 1;
    if (error->kind != ERROR_CHANGED || check->item->restarts++ == MOST_RESTARTS)
        return -1;
    /* The sizes of its parts are a guess at first. Otherwise only another read can tell. */
    if (!check->has_parts || check->item->restarts > 1)
        drop_blocks(check->file);
    verifier_free(check->verifier);
    check->verifier = NULL;
    check->hashed = check->ahead_of = 0;
    return 0;
}

static void conclude(struct whole_check *check, const struct error *failure)
{
    struct node *file = check->file;
    bool is_damaged = failure && check->hashed == node_block_count(file);
    verifier_free(check->verifier);
    item_free(check->item);
    check->verifier = NULL;
    check->item = NULL;
    check->has_passed = !failure;
    if (is_damaged) {
        *(check->damage = memory_new(sizeof(*failure))) = *failure;
        drop_blocks(file);
    } else if (failure) {
        if (check->is_required)
            mount_fail(check->mount, file, failure);
        check->is_paused = true;
        check->is_required = false;
        check->hashed = check->ahead_of = 0;
    }
    AUTO_FREE char *mark =
        check->has_passed && !check->mount->owner ? mark_path(check->mount, file) : NULL;
    if (mark)
        cache_dir_save(check->mount->cache->space.cache_dir, mark, &(struct buffer){0});
}

static uint64_t run(struct task *task)
{
    struct whole_check *check = (struct whole_check *)task;
    struct mount *mount = check->mount;
    struct error error;
    int result = check->verifier ? 0 : describe(check, &error);
    pthread_mutex_lock(mount->lock);
    if (result == 0)
        result = hash_what_is_there(check, &error);
    if (result != 0)
        conclude(check, result < 0 ? &error : NULL);
    check->is_running = false;
    check->file->large->first_needed = UINT32_MAX;
    whole_check_advance(mount, check->file);
    mount_wake(mount, check->file);
    pthread_mutex_unlock(mount->lock);
    return TASK_UNMEASURED;
}

static struct whole_check *check_of(struct mount *mount, struct node *file)
{
    struct large_file *large = node_large(file);
    if (!large->check) {
        large->check = memory_new(sizeof(struct whole_check));
        *large->check = (struct whole_check){{.run = run}, mount, file};
    }
    return large->check;
}

void whole_check_note_fetch(struct mount *mount, struct node *file)
{
    if (!node_is_large(file))
        return;
    struct large_file *large = node_large(file);
    large->has_new_bytes = true;
    bool has_passed = large->check && large->check->has_passed;
    AUTO_FREE char *mark =
        mount->owner || has_passed || !mount->active->store ? NULL : mark_path(mount, file);
    if (mark)
        unlink(mark);
}

void whole_check_advance(struct mount *mount, struct node *file)
{
    struct large_file *large = node_large(file);
    /* A look at a file's header is not worth a request for its checksum. */
    bool is_read_on = large->blocks[0] && large->blocks[1] && large->blocks[1]->state;
    if (!node_comes_in_ranges(mount, file) ||
        (!large->check && !(large->has_new_bytes && is_read_on)))
        return;
    struct whole_check *check = check_of(mount, file);
    if (check->is_running || check->is_paused || check->has_passed || check->damage)
        return;
    if (check->is_required && !file->has_failed) {
        fetch_blocks(mount, file, check->hashed, 1, PURPOSE_DEMAND);
        /* Only once, since a block that finds no room brings us back here. */
        if (check->ahead_of != check->hashed + 1)
            fetch_blocks(mount, file, check->hashed, mount->cache->window, PURPOSE_AHEAD);
        check->ahead_of = check->hashed + 1;
    }
    enum block_state next = block_find(mount, file, check->hashed)->state;
    check->is_running = !check->verifier || next == BLOCK_STORED;
    /* Blocks after the next may be read, and so be ready for replacement, before it arrives. */
    large->first_needed = check->is_running || next != BLOCK_ABSENT ? check->hashed : UINT32_MAX;
    if (check->is_running)
        active_submit(mount->active, &check->task, PRIORITY_AWAITED);
}

int whole_check_require(struct mount *mount, struct node *file, struct error *error)
{
    if (!node_comes_in_ranges(mount, file))
        return 1;
    bool may_be_checked = !mount->owner && !node_large(file)->check && !file->large->has_new_bytes;
    AUTO_FREE char *mark = may_be_checked ? mark_path(mount, file) : NULL;
    if (mark && access(mark, F_OK) == 0)
        return 1;
    struct whole_check *check = check_of(mount, file);
    if (check->damage) {
        *error = *check->damage;
        return -1;
    }
    check->is_required = true;
    check->is_paused = false;
    file->has_failed = false;
    whole_check_advance(mount, file);
    return check->has_passed;
}
