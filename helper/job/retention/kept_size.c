#include "job/retention/kept_size.h"

#include "cache/cache_dir.h"
#include "common/path.h"
#include "fs/tree.h"
#include "job/retention/retention.h"
#include "job/retention/undeclared.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#define SECTOR_SIZE 512
#define LONGEST_NOTE 63

static enum tree_action add_entry(void *context, const char *path, const struct stat *status)
{
    (void)path;
    struct disk_usage *sum = context;
    uint64_t names = S_ISDIR(status->st_mode) ? 1 : MAX(status->st_nlink, 1);
    sum->bytes += (uint64_t)status->st_blocks * SECTOR_SIZE / names;
    sum->inodes++;
    return TREE_ENTER;
}

struct disk_usage kept_size_measure(const char *directory)
{
    struct disk_usage sum = {0};
    tree_visit(directory, add_entry, &sum);
    return sum;
}

static struct disk_usage measure_declared(const char *directory)
{
    struct undeclared note = {0};
    undeclared_read(directory, &note);
    return disk_usage_excess(kept_size_measure(directory), note.to_gain);
}

/* The text of a short link needs no block. */
void kept_size_note(const struct job *job)
{
    AUTO_FREE char *path = job_path(&job->identity, KEPT_SIZE_NOTE);
    struct disk_usage size = retention_has_declared(&job->journal)
                                 ? measure_declared(job->identity.directory)
                                 : (struct disk_usage){0};
    AUTO_FREE char *text = text_format("%" PRIu64 " %" PRIu64, size.bytes, size.inodes);
    unlink(path);
    if (symlink(text, path) < 0)
        return; /* the survey then measures for itself */
}

struct disk_usage kept_size_of(const char *directory)
{
    AUTO_FREE char *path = path_join(directory, KEPT_SIZE_NOTE);
    char text[LONGEST_NOTE + 1] = "";
    char *rest = text;
    struct disk_usage size;
    if (readlink(path, text, LONGEST_NOTE) > 0 && text_to_number(strsep(&rest, " "), &size.bytes) &&
        text_to_number(rest, &size.inodes))
        return size;
    return measure_declared(directory);
}

bool kept_size_is_kept(const char *directory)
{
    AUTO_FREE char *jobs = path_parent(directory);
    AUTO_FREE char *record = text_format("%s/../kept/%s", jobs, path_name(directory));
    return access(record, F_OK) == 0;
}

void kept_size_survey(const char *cache_dir, struct buffer *lines)
{
    AUTO_STRINGS struct strings directories = {0};
    cache_dir_list_jobs(cache_dir, &directories);
    for (size_t i = 0; i < directories.count; i++) {
        const char *directory = directories.items[i];
        struct stat status;
        if (lstat(directory, &status) < 0 || status.st_uid != getuid() ||
            !kept_size_is_kept(directory))
            continue;
        struct disk_usage size = kept_size_of(directory);
        if (!disk_usage_is_zero(size))
            buffer_add_format(lines, "%s %" PRIu64 " %" PRIu64 "\n", path_name(directory),
                              size.bytes, size.inodes);
    }
}
