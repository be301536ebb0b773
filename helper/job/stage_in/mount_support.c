#include "job/stage_in/mount_support.h"

#include "common/clock.h"
#include "common/io.h"
#include "common/path.h"
#include "common/plugin_protocol.h"
#include "common/process.h"
#include "mount/protocol.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#define DEVICE "/dev/fuse"
#define START_TIMEOUT 30.0

static int check(const char *program, struct error *error)
{
    if (access(program, X_OK) < 0)
        return error_system(error, "'mount' needs %s, which is built with libfuse 3", program);
    /* A cgroup can refuse a device whatever its mode is. */
    AUTO_CLOSE int device = open(DEVICE, O_RDWR | O_CLOEXEC);
    if (device < 0)
        return error_system(error, "'mount' needs FUSE, and this node's " DEVICE " cannot be used");
    struct stat status;
    if (access(FUSERMOUNT, X_OK) < 0 || stat(FUSERMOUNT, &status) < 0)
        return error_system(error, "'mount' needs " FUSERMOUNT ", of the package fuse3");
    if (geteuid() != 0 && !(status.st_mode & S_ISUID))
        return error_set(error, "'mount' needs " FUSERMOUNT " to be set-uid");
    if (geteuid() != 0 && prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) == 1)
        return error_set(error, "'mount' needs the set-uid " FUSERMOUNT ", which no_new_privs "
                                "rules out here, as in a container");
    return 0;
}

char *mount_support_find(struct error *error)
{
    AUTO_FREE char *own = path_own_program(NULL);
    if (!own) {
        error_system(error, "'mount' needs " MOUNT_DAEMON ", but sstage cannot find its own path");
        return NULL;
    }
    AUTO_FREE char *directory = path_parent(own);
    AUTO_FREE char *program = path_join(directory, MOUNT_DAEMON);
    return check(program, error) < 0 ? NULL : text_copy(program);
}

int mount_support_try(struct error *error)
{
    AUTO_FREE char *program = mount_support_find(error);
    if (!program)
        return -1;
    AUTO_BUFFER struct buffer output = {0};
    struct command command = {.argv = (char *[]){program, NULL},
                              .environment = environ,
                              .deadline = clock_monotonic() + START_TIMEOUT,
                              .output_limit = 4 * KIB};
    return process_run(&command, &output, error) == EXIT_USAGE
               ? 0
               : error_set(error, "%s does not start; it needs libfuse 3", program);
}
