#include "common/mount_points.h"

#include "common/clock.h"
#include "common/path.h"
#include "common/process.h"
#include "common/units.h"

#include <limits.h>
#include <mntent.h>
#include <stdio.h>
#include <sys/stat.h>

#define DETACH_TIMEOUT 5.0
/* A signal to the whole job can end fusermount3, and another process may be detaching too. */
#define MOST_ROUNDS 3

void mount_points_find(const char *directory, struct strings *points)
{
    AUTO_FREE char *resolved = path_resolve_parent(directory);
    FILE *table = setmntent("/proc/self/mounts", "re");
    struct mntent entry;
    char line[8 * PATH_MAX];
    while (table && getmntent_r(table, &entry, line, sizeof(line)))
        if (text_equal(entry.mnt_type, "fuse." MOUNT_SUBTYPE) &&
            path_below(resolved, entry.mnt_dir))
            strings_add(points, entry.mnt_dir);
    if (table)
        endmntent(table);
}

bool mount_points_hold(const char *path)
{
    AUTO_FREE char *resolved = path_resolve(path, NULL);
    AUTO_STRINGS struct strings points = {0};
    mount_points_find("/", &points);
    for (size_t i = 0; i < points.count; i++)
        if (path_below(points.items[i], resolved))
            return true;
    return false;
}

/* fusermount3 goes to the point as the user, whose script may have closed the way. */
static void open_way(const char *directory, const char *point)
{
    AUTO_FREE char *parent = path_parent(point);
    if (!path_below(directory, parent))
        return;
    open_way(directory, parent);
    struct stat status;
    if (lstat(parent, &status) == 0 && S_ISDIR(status.st_mode) && !(status.st_mode & S_IXUSR))
        chmod(parent, status.st_mode | S_IXUSR);
}

static void detach(const char *point)
{
    AUTO_BUFFER struct buffer output = {0};
    struct error ignored;
    struct command command = {.argv = (char *[]){FUSERMOUNT, "-u", "-z", "--", (char *)point, NULL},
                              .environment = (char *[]){NULL},
                              .deadline = clock_monotonic() + DETACH_TIMEOUT,
                              .output_limit = 4 * KIB};
    process_run(&command, &output, &ignored);
}

bool mount_points_detach(const char *directory)
{
    AUTO_FREE char *resolved = path_resolve_parent(directory);
    for (int round = 0;; round++) {
        AUTO_STRINGS struct strings points = {0};
        mount_points_find(directory, &points);
        if (points.count == 0 || round == MOST_ROUNDS)
            return points.count == 0;
        for (size_t i = 0; i < points.count; i++) {
            open_way(resolved, points.items[i]);
            detach(points.items[i]);
        }
    }
}
