#include "fs/same_file.h"

#include "common/io.h"
#include "common/path.h"
#include "common/text.h"
#include "net/checksum.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

static bool digest(const char *path, const struct stat *status, struct checksum *checksum)
{
    if (S_ISLNK(status->st_mode)) {
        char text[PATH_MAX];
        ssize_t length = readlink(path, text, sizeof(text));
        *checksum = checksum_of(CHECKSUM_SHA256, text, length > 0 ? (size_t)length : 0);
        return length > 0;
    }
    AUTO_CLOSE int fd = S_ISREG(status->st_mode) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    return fd >= 0 && checksum_of_file(CHECKSUM_SHA256, fd, checksum) == 0;
}

bool same_file_has_same_time(const struct stat *left, const struct stat *right)
{
    return left->st_mtim.tv_sec == right->st_mtim.tv_sec &&
           left->st_mtim.tv_nsec == right->st_mtim.tv_nsec;
}

bool same_file_is_at(const char *path, const char *original)
{
    struct stat found;
    struct stat ours;
    struct checksum actual;
    struct checksum expected;
    return lstat(path, &found) == 0 && lstat(original, &ours) == 0 &&
           (found.st_mode & S_IFMT) == (ours.st_mode & S_IFMT) && found.st_size == ours.st_size &&
           same_file_has_same_time(&found, &ours) && digest(path, &found, &actual) &&
           digest(original, &ours, &expected) && checksum_matches(&expected, &actual, 1);
}

bool same_file_seems_within(const char *path, const char *original)
{
    struct stat found;
    struct stat ours;
    if (lstat(original, &ours) < 0 || (S_ISLNK(ours.st_mode) ? lstat : stat)(path, &found) < 0 ||
        (found.st_mode & S_IFMT) != (ours.st_mode & S_IFMT))
        return false;
    /* Stage-in may have changed a link's text. */
    if (!S_ISDIR(ours.st_mode))
        return same_file_has_same_time(&found, &ours) &&
               (S_ISLNK(ours.st_mode) || found.st_size == ours.st_size);
    DIR *listing = opendir(original);
    if (!listing)
        return false;
    bool same = true;
    for (const struct dirent *child; same && (child = readdir(listing));) {
        AUTO_FREE char *there = path_join(path, child->d_name);
        AUTO_FREE char *here = path_join(original, child->d_name);
        same = text_equal(child->d_name, ".") || text_equal(child->d_name, "..") ||
               same_file_seems_within(there, here);
    }
    closedir(listing);
    return same;
}
