#include "sharing/packed_file.h"

#include "common/io.h"
#include "common/path.h"
#include "sharing/layout.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

static void give_back(void *context)
{
    struct packed_file *packed = context;
    pthread_rwlock_wrlock(&packed->lock);
    io_close(&packed->fd);
    pthread_rwlock_unlock(&packed->lock);
}

void packed_file_init(struct packed_file *packed, struct reservation_client *space, bool is_needed)
{
    *packed = (struct packed_file){space, PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP, -1};
    if (!is_needed)
        return;
    AUTO_FREE char *path = path_join(space->directory, ".sstage-packed-XXXXXX");
    packed->fd = mkostemp(path, O_CLOEXEC);
    unlink(path);
    space->give_back = give_back;
    space->borrower = packed;
}

bool packed_file_write(struct packed_file *packed, size_t piece, const char *bytes, size_t length)
{
    pthread_rwlock_rdlock(&packed->lock);
    struct reservation_client *space = packed->space;
    bool has_room = packed->fd >= 0 && space && reservation_client_borrow(space, length);
    bool is_written = has_room && io_write_at(packed->fd, bytes, length, piece * PIECE_SIZE) == 0;
    pthread_rwlock_unlock(&packed->lock);
    /* This may have to reserve anew, and so call give_back(). */
    if (has_room)
        reservation_client_release(space, (struct disk_usage){length, 0}, &(struct error){0});
    return is_written;
}

bool packed_file_read(struct packed_file *packed, size_t piece, char *bytes, size_t length)
{
    pthread_rwlock_rdlock(&packed->lock);
    bool is_read = io_read_at(packed->fd, bytes, length, piece * PIECE_SIZE) == (ssize_t)length;
    pthread_rwlock_unlock(&packed->lock);
    return is_read;
}

void packed_file_stop_writing(struct packed_file *packed)
{
    pthread_rwlock_wrlock(&packed->lock);
    packed->space = NULL;
    pthread_rwlock_unlock(&packed->lock);
}

void packed_file_free(struct packed_file *packed)
{
    io_close(&packed->fd);
    pthread_rwlock_destroy(&packed->lock);
}
