#include "fs/acl.h"

#include "common/memory.h"

#include <errno.h>
#include <linux/limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/xattr.h>
#include <unistd.h>

#define DEFAULT_ACL "system.posix_acl_default"
#define ACCESS_ACL "system.posix_acl_access"
#define UMASK_LINE "Umask:"

bool acl_has_default(const char *directory)
{
    return getxattr(directory, DEFAULT_ACL, NULL, 0) > 0;
}

static mode_t job_umask = S_IWGRP | S_IWOTH;

/* umask() tells it only by changing it, while other threads make files. */
static void read_umask(void)
{
    FILE *status = fopen("/proc/self/status", "re");
    if (!status)
        return;
    for (char line[256]; fgets(line, sizeof(line), status);)
        if (strncmp(line, UMASK_LINE, strlen(UMASK_LINE)) == 0)
            job_umask = (mode_t)strtoul(line + strlen(UMASK_LINE), NULL, 8);
    fclose(status);
}

static mode_t unmasked(mode_t mode)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_umask);
    return mode & ~job_umask;
}

mode_t acl_file_mode(mode_t original)
{
    if ((original & ACCESSPERMS) == unmasked(ACCESSPERMS) && (original & S_IXUSR))
        return ACCESSPERMS;
    return (original & DEFFILEMODE) == unmasked(DEFFILEMODE)
               ? DEFFILEMODE | (original & ACCESSPERMS)
               : 0;
}

mode_t acl_directory_mode(mode_t original)
{
    return original == unmasked(ACCESSPERMS) ? ACCESSPERMS : 0;
}

bool acl_take_over(int fd, const char *target, mode_t *mode)
{
    struct stat old;
    if (lstat(target, &old) < 0 || !S_ISREG(old.st_mode))
        return false;
    /* The old rights would go to the wrong group if we are not in the old one. */
    if (fchown(fd, (uid_t)-1, old.st_gid) < 0)
        return false;
    AUTO_FREE char *acl = memory_checked(malloc(XATTR_SIZE_MAX));
    ssize_t size = lgetxattr(target, ACCESS_ACL, acl, XATTR_SIZE_MAX);
    *mode = old.st_mode & ACCESSPERMS;
    if (size > 0)
        return fsetxattr(fd, ACCESS_ACL, acl, (size_t)size, 0) == 0;
    return errno == ENODATA && (fremovexattr(fd, ACCESS_ACL) == 0 || errno == ENODATA);
}
