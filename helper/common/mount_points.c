#include "common/mount_points.h"

#include "common/clock.h"
#include "common/path.h"
#include "common/process.h"
#include "common/units.h"

#include <limits.h>
#include <mntent.h>
#include <stdio.h>

#define DETACH_TIMEOUT 5.0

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

bool mount_points_detach_one(const char *point)
{
    AUTO_BUFFER struct buffer output = {0};
    struct error ignored;
    struct command command = {.argv = (char *[]){FUSERMOUNT, "-u", "-z", "--", (char *)point, NULL},
                              .environment = (char *[]){NULL},
                              .deadline = clock_monotonic() + DETACH_TIMEOUT,
                              .output_limit = 4 * KIB};
    return process_run(&command, &output, &ignored) == 0;
}

bool mount_points_detach(const char *directory)
{
    AUTO_STRINGS struct strings points = {0};
    mount_points_find(directory, &points);
    bool are_gone = true;
    for (size_t i = 0; i < points.count; i++)
        are_gone &= mount_points_detach_one(points.items[i]);
    return are_gone;
}
