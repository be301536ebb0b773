#include "fs/lease.h"

#include "common/io.h"

#include <fcntl.h>
#include <unistd.h>

int lease_take(int fd, pid_t thread)
{
    if (fcntl(fd, F_SETSIG, LEASE_SIGNAL) < 0 ||
        fcntl(fd, F_SETOWN_EX, &(struct f_owner_ex){F_OWNER_TID, thread}) < 0)
        return -1;
    return fcntl(fd, F_SETLEASE, F_RDLCK);
}

int lease_release(int fd)
{
    return fcntl(fd, F_SETLEASE, F_UNLCK);
}

bool lease_is_broken(int fd)
{
    return fcntl(fd, F_GETLEASE) != F_RDLCK;
}

bool lease_may_have_writer(const char *path)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    return fd < 0 || lease_take(fd, gettid()) < 0 || lease_release(fd) < 0;
}
