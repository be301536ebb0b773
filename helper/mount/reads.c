#include "mount/reads.h"

#include "common/io.h"
#include "mount/fetch.h"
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
    struct task task;
    uint64_t offset;
    size_t length;
    bool wants_blocks;
    bool ends_file; /* with it, as many bytes have been asked for as the file has */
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

static uint64_t read_directly(struct task *task)
{
    struct read *read = (struct read *)((char *)task - offsetof(struct read, task));
    struct mount *mount = read->request.mount;
    AUTO_FREE char *bytes = memory_checked(malloc(read->length));
    struct error error;
    if (fetch_range(mount, read->request.node, read->offset, read->length, bytes, &error) == 0) {
        fuse_reply_buf(read->request.kernel, bytes, read->length);
        free(read);
    } else {
        pthread_mutex_lock(mount->lock);
        mount_refuse(&read->request, &error);
        pthread_mutex_unlock(mount->lock);
    }
    return TASK_UNMEASURED;
}

static void note_given(const struct piece *pieces, size_t count)
{
    for (size_t i = 0; i < count; i++)
        block_note_given(pieces[i].block, pieces[i].end - pieces[i].start);
}

/* Returns false if a block has been evicted. */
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

/* Returns whether the read must wait for its blocks; if not, it has been seen to. */
static bool request_missing(struct read *read, const struct piece *pieces, size_t count)
{
    struct mount *mount = read->request.mount;
    struct node *file = read->request.node;
    bool is_sparse = false;
    for (size_t i = 0; i < count; i++)
        is_sparse |= pieces[i].block->state == BLOCK_ABSENT &&
                     pieces[i].block->given < block_length(pieces[i].block) / DENSE_SHARE;
    if (read->wants_blocks || !is_sparse) {
        fetch_blocks(mount, file, pieces[0].block->index, (uint32_t)count, PURPOSE_DEMAND);
        return true;
    }
    note_given(pieces, count);
    node_large(file)->fetched += read->length;
    mount->active->transfer->tally.files += !file->is_counted;
    file->is_counted = true;
    active_submit(mount->active, &read->task, PRIORITY_AWAITED);
    return false;
}

static void attempt(struct request *request)
{
    struct read *read = (struct read *)request;
    struct piece pieces[MOST_PIECES];
    size_t count = divide(read, pieces);
    for (;;) {
        bool is_there = true;
        for (size_t i = 0; i < count; i++)
            is_there &= pieces[i].block->readable >= pieces[i].end;
        struct error error;
        int is_checked = is_there && read->ends_file
                             ? whole_check_require(request->mount, request->node, &error)
                             : 1;
        if (is_checked < 0)
            mount_refuse(request, &error);
        else if (!is_checked || (!is_there && request_missing(read, pieces, count)))
            mount_wait(request);
        else if (is_there && !answer(read, pieces, count))
            continue;
        return;
    }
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
    *read = (struct read){{mount, file, kernel, attempt},
                          {.run = read_directly},
                          offset,
                          MIN(length, file->size - offset),
                          true};
    pthread_mutex_lock(mount->lock);
    if (node_is_large(file)) {
        bool is_in_order = read_ahead_note(mount, file, offset, read->length);
        read->ends_file = file->large->asked >= file->size;
        read->wants_blocks = is_in_order || read->ends_file || file->comes_whole;
        whole_check_advance(mount, file);
    }
    attempt(&read->request);
    if (offset == 0)
        prefetch_note_file(mount, file);
    pthread_mutex_unlock(mount->lock);
}
