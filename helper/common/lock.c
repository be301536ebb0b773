#include "common/lock.h"

#include <fcntl.h>

static struct flock range(short type, uint64_t start, uint64_t length)
{
    return (struct flock){.l_type = type, .l_start = (off_t)start, .l_len = (off_t)length};
}

bool lock_take(int fd, uint64_t start, uint64_t length)
{
    struct flock lock = range(F_WRLCK, start, length);
    return fcntl(fd, F_OFD_SETLK, &lock) == 0;
}

bool lock_share(int fd, uint64_t start, uint64_t length)
{
    struct flock lock = range(F_RDLCK, start, length);
    return fcntl(fd, F_OFD_SETLK, &lock) == 0;
}

void lock_drop(int fd, uint64_t start, uint64_t length)
{
    struct flock lock = range(F_UNLCK, start, length);
    fcntl(fd, F_OFD_SETLK, &lock);
}

uint64_t lock_find(int fd, uint64_t start, uint64_t length)
{
    struct flock lock = range(F_WRLCK, start, length);
    return fcntl(fd, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK ? (uint64_t)lock.l_len : 0;
}
