#include "common/trusted_path.h"

#include "common/io.h"
#include "common/path.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define MOST_LINKS 16

/* Steps into `name`, which `here` vouches for. Returns 1 with `link` set if it is a link. */
static int step(int *here, const char *name, const char *shown, bool create, char *link,
                struct error *error)
{
    if (create &&
        (mkdirat(*here, name, 0755) == 0 ? fchmodat(*here, name, 0755, 0) < 0 : errno != EEXIST))
        return error_system(error, "cannot create %s", shown);
    ssize_t length = readlinkat(*here, name, link, PATH_MAX - 1);
    if (length > 0) {
        link[length] = '\0';
        return 1;
    }
    int next = openat(*here, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    io_close(here);
    *here = next;
    struct stat status;
    if (next < 0 || fstat(next, &status) < 0)
        return error_system(error, "cannot open %s", shown);
    if (status.st_uid != 0 || (status.st_mode & (S_IWGRP | S_IWOTH)))
        return error_set(error, "users can write to %s; only root may", shown);
    return 0;
}

int trusted_path_open(const char *path, bool create, struct error *error)
{
    AUTO_FREE char *whole = path_clean(path);
    for (int links = 0; links < MOST_LINKS; links++) {
        AUTO_STRINGS struct strings names = {0};
        strings_add(&names, "/");
        strings_split(&names, whole, "/");
        AUTO_FREE char *walked = text_copy("");
        AUTO_CLOSE int here = AT_FDCWD;
        char link[PATH_MAX];
        int outcome = 0;
        for (size_t i = 0; i < names.count && outcome == 0; i++) {
            text_replace(&walked, path_join(walked, names.items[i]));
            outcome = step(&here, names.items[i], walked, create, link, error);
        }
        if (outcome < 0)
            return -1;
        if (outcome == 0) {
            int opened = fcntl(here, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
            return opened < 0 ? error_system(error, "cannot open %s", path) : opened;
        }
        AUTO_FREE char *parent = path_parent(walked);
        AUTO_FREE char *target = path_absolute(parent, link);
        text_replace(&whole, path_join(target, path_below(walked, whole)));
    }
    errno = ELOOP;
    return error_system(error, "cannot open %s", path);
}
