#include "sharing/spool.h"

#include "common/io.h"
#include "common/path.h"
#include "sharing/layout.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

static void give_back(void *context)
{
    struct spool *spool = context;
    pthread_rwlock_wrlock(&spool->lock);
    io_close(&spool->fd);
    pthread_rwlock_unlock(&spool->lock);
}

void spool_init(struct spool *spool, struct reservation_client *space, bool is_needed)
{
    *spool = (struct spool){space, PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP, -1};
    if (!is_needed)
        return;
    AUTO_FREE char *path = path_join(space->directory, ".sstage-spool-XXXXXX");
    spool->fd = mkostemp(path, O_CLOEXEC);
    unlink(path);
    space->give_back = give_back;
    space->borrower = spool;
}

bool spool_write(struct spool *spool, size_t piece, const char *bytes, size_t length)
{
    pthread_rwlock_rdlock(&spool->lock);
    struct reservation_client *space = spool->space;
    bool has_room = spool->fd >= 0 && space && reservation_client_borrow(space, length);
    bool is_written = has_room && io_write_at(spool->fd, bytes, length, piece * PIECE_SIZE) == 0;
    pthread_rwlock_unlock(&spool->lock);
    /* This may have to reserve anew, and so call give_back(). */
    if (has_room)
        reservation_client_release(space, (struct disk_usage){length, 0}, &(struct error){0});
    return is_written;
}

bool spool_read(struct spool *spool, size_t piece, char *bytes, size_t length)
{
    pthread_rwlock_rdlock(&spool->lock);
    bool is_read = io_read_at(spool->fd, bytes, length, piece * PIECE_SIZE) == (ssize_t)length;
    pthread_rwlock_unlock(&spool->lock);
    return is_read;
}

void spool_stop_writing(struct spool *spool)
{
    pthread_rwlock_wrlock(&spool->lock);
    spool->space = NULL;
    pthread_rwlock_unlock(&spool->lock);
}

void spool_free(struct spool *spool)
{
    io_close(&spool->fd);
    pthread_rwlock_destroy(&spool->lock);
}
