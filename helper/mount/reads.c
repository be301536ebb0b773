#include "mount/reads.h"

#include "common/io.h"
#include "mount/fetch.h"
#include "mount/fingerprints.h"
#include "mount/prefetch.h"
#include "mount/read_ahead.h"
#include "mount/whole_check.h"

#include <errno.h>
#include <fuse_lowlevel.h>

/* The kernel asks for no more than a block at once. */
#define MOST_PIECES 2
/* A block of which this share has been read piecemeal is fetched whole. */
#define DENSE_SHARE 3

struct read {
    struct request request;
    uint64_t offset;
    size_t length;
    bool wants_blocks;
    bool ends_file; /* with it, as many bytes have been asked for as the file has */
};

/* Fetches just the bytes of one read. That may be refused, and freed, meanwhile. */
struct direct_fetch {
    struct task task;
    struct mount *mount;
    const struct node *file;
    uint64_t offset;
    size_t length;
};

struct piece {
    struct block *block;
    uint32_t start;
    uint32_t end;
};

static size_t divide(const struct read *read, struct piece *pieces)
{
    size_t count = 0;
    for (uint64_t at = read->offset, end = at + read->length; at < end; count++) {
        uint64_t base = at - at % MOUNT_BLOCK;
        pieces[count] = (struct piece){
            block_find(read->request.mount, read->request.node, (uint32_t)(at / MOUNT_BLOCK)),
            (uint32_t)(at - base), (uint32_t)MIN(end - base, MOUNT_BLOCK)};
        at = base + pieces[count].end;
    }
    return count;
}

/* Returns false if a block has come meanwhile, whose bytes are the ones that get checked. */
static bool keep_fingerprints(const struct read *read, const char *bytes)
{
    struct piece pieces[MOST_PIECES];
    size_t count = divide(read, pieces);
    for (size_t i = 0; i < count; i++)
        if (pieces[i].block->state >= BLOCK_ARRIVING)
            return false;
    for (size_t i = 0; i < count; bytes += pieces[i].end - pieces[i].start, i++)
        fingerprints_add(pieces[i].block, pieces[i].start, bytes, pieces[i].end - pieces[i].start);
    return true;
}

static uint64_t fetch_directly(struct task *task)
{
    AUTO_FREE struct direct_fetch *fetch = (struct direct_fetch *)task;
    struct mount *mount = fetch->mount;
    AUTO_FREE char *bytes = memory_checked(malloc(fetch->length));
    struct error error;
    int result = fetch_range(mount, fetch->file, fetch->offset, fetch->length, bytes, &error);
    pthread_mutex_lock(mount->lock);
    struct read *read = (struct read *)mount_claim(mount, task);
    bool answers = read && result == 0 && keep_fingerprints(read, bytes);
    if (read && result < 0) {
        mount_refuse(&read->request, &error);
    } else if (read && !answers) {
        read->request.task = NULL;
        read->wants_blocks = true;
        read->request.attempt(&read->request);
    }
    pthread_mutex_unlock(mount->lock);
    if (answers) {
        fuse_reply_buf(read->request.kernel, bytes, read->length);
        free(read);
    }
    return TASK_UNMEASURED;
}

static void note_given(const struct piece *pieces, size_t count)
{
    for (size_t i = 0; i < count; i++)
        block_note_given(pieces[i].block, pieces[i].end - pieces[i].start);
}

/* Returns false if a block cannot be opened. */
static bool answer(struct read *read, const struct piece *pieces, size_t count)
{
    struct mount *mount = read->request.mount;
    AUTO_FREE struct fuse_bufvec *vector =
        memory_new(sizeof(*vector) + MOST_PIECES * sizeof(struct fuse_buf));
    struct fuse_buf *buffers = vector->buf;
    for (int fd; vector->count < count && (fd = block_open(pieces[vector->count].block)) >= 0;
         vector->count++)
        buffers[vector->count] =
            (struct fuse_buf){.size = pieces[vector->count].end - pieces[vector->count].start,
                              .flags = FUSE_BUF_IS_FD | FUSE_BUF_FD_SEEK | FUSE_BUF_FD_RETRY,
                              .fd = fd,
                              .pos = pieces[vector->count].start};
    size_t opened = vector->count;
    if (opened == count) {
        note_given(pieces, count);
        pthread_mutex_unlock(mount->lock);
        fuse_reply_data(read->request.kernel, vector, 0);
        free(read);
    }
    for (size_t i = 0; i < opened; i++)
        io_close(&buffers[i].fd);
    if (opened == count)
        pthread_mutex_lock(mount->lock);
    return opened == count;
}

static void request_missing(struct read *read, const struct piece *pieces, size_t count)
{
    struct mount *mount = read->request.mount;
    struct node *file = read->request.node;
    bool is_sparse = false;
    for (size_t i = 0; i < count && !read->wants_blocks; i++)
        is_sparse |= pieces[i].block->state == BLOCK_ABSENT &&
                     pieces[i].block->given < block_length(pieces[i].block) / DENSE_SHARE &&
                     !block_was_left(pieces[i].block);
    if (!is_sparse) {
        fetch_blocks(mount, file, (uint32_t)(read->offset / MOUNT_BLOCK), (uint32_t)count,
                     PURPOSE_DEMAND);
        return;
    }
    note_given(pieces, count);
    node_large(file)->fetched += read->length;
    file->large->has_new_bytes = true;
    mount->active->transfer->tally.files += !file->is_counted;
    file->is_counted = true;
    struct direct_fetch *fetch = memory_new(sizeof(*fetch));
    *fetch =
        (struct direct_fetch){{.run = fetch_directly}, mount, file, read->offset, read->length};
    read->request.task = &fetch->task;
    active_submit(mount->active, &fetch->task, PRIORITY_AWAITED);
}

static bool are_there(const struct piece *pieces, size_t count)
{
    bool is_there = true;
    for (size_t i = 0; i < count; i++)
        is_there &= pieces[i].block->readable >= pieces[i].end;
    return is_there;
}

static void attempt(struct request *request)
{
    struct read *read = (struct read *)request;
    struct piece pieces[MOST_PIECES];
    size_t count = divide(read, pieces);
    struct error error;
    int result = read->ends_file ? whole_check_require(request->mount, request->node, &error) : 1;
    if (result > 0 && are_there(pieces, count)) {
        if (answer(read, pieces, count))
            return;
        if (are_there(pieces, count))
            result = error_system(&error, "cannot read the cache");
    }
    if (result > 0)
        request_missing(read, pieces, count);
    if (result < 0)
        mount_refuse(request, &error);
    else
        mount_wait(request);
}

void reads_handle(struct mount *mount, struct node *file, struct fuse_req *kernel, uint64_t offset,
                  size_t length)
{
    if (offset >= file->size || length > MOUNT_BLOCK) {
        if (offset >= file->size)
            fuse_reply_buf(kernel, NULL, 0);
        else
            fuse_reply_err(kernel, EINVAL);
        return;
    }
    struct read *read = memory_new(sizeof(*read));
    *read = (struct read){
        {mount, file, kernel, attempt}, offset, MIN(length, file->size - offset), true};
    pthread_mutex_lock(mount->lock);
    if (node_is_large(file)) {
        bool is_in_order = read_ahead_note(mount, file, offset, read->length);
        read->ends_file = file->large->asked >= file->size;
        /* While all has come from checked blocks of earlier jobs, new bytes must be checked too. */
        read->wants_blocks = is_in_order || file->comes_whole || file->has_failed ||
                             (read->ends_file && !file->large->has_new_bytes);
        whole_check_advance(mount, file);
    }
    attempt(&read->request);
    if (offset == 0)
        prefetch_note_file(mount, file);
    pthread_mutex_unlock(mount->lock);
}
