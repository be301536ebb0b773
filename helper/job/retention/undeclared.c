#include "job/retention/undeclared.h"

#include "common/clock.h"
#include "common/message.h"
#include "common/path.h"
#include "job/retention/retention.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#define SECTOR_SIZE 512
#define LONGEST_NOTE 127

/* The text of a short link needs no block, so a job that has filled the disk still gets its note.
 */
bool undeclared_write(const char *directory, const struct undeclared *note)
{
    AUTO_FREE char *path = path_join(directory, UNDECLARED_NOTE);
    AUTO_FREE char *text =
        text_format("%" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64, note->files,
                    note->bytes, note->to_gain.bytes, note->to_gain.inodes, note->left_on_node);
    return symlink(text, path) == 0;
}

bool undeclared_read(const char *directory, struct undeclared *note)
{
    AUTO_FREE char *path = path_join(directory, UNDECLARED_NOTE);
    char text[LONGEST_NOTE + 1] = "";
    struct stat status;
    if (lstat(path, &status) < 0 || readlink(path, text, LONGEST_NOTE) < 0)
        return false;
    uint64_t *numbers[] = {&note->files, &note->bytes, &note->to_gain.bytes, &note->to_gain.inodes,
                           &note->left_on_node};
    char *rest = text;
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        if (!text_to_number(strsep(&rest, " "), numbers[i]))
            return false;
    note->noted_at = clock_to_nanoseconds(status.st_mtim);
    return true;
}

static void add_file(void *context, const char *path, const struct stat *status)
{
    (void)path;
    struct undeclared *note = context;
    note->files++;
    note->bytes += (uint64_t)status->st_size;
    note->to_gain.bytes += (uint64_t)status->st_blocks * SECTOR_SIZE / MAX(status->st_nlink, 1);
    note->to_gain.inodes++;
}

/* A note that is there already stays, and so does its date. */
void undeclared_settle(struct job *job)
{
    struct undeclared note = {0};
    AUTO_FREE char *path = job_path(&job->identity, UNDECLARED_NOTE);
    retention_prune_showing(job, add_file, &note);
    struct undeclared old;
    if (note.files > 0)
        undeclared_write(job->identity.directory, &note);
    else if (undeclared_read(job->identity.directory, &old) && old.left_on_node == 0)
        unlink(path);
}

void undeclared_tell(const struct job_identity *identity, bool is_copying)
{
    struct undeclared note;
    if (!undeclared_read(identity->directory, &note))
        return;
    if (note.files > 0 && !is_copying)
        message("%s: keeps %s (%s) that no rule declared, in %s", identity->node,
                units_files(note.files).text, units_size(note.bytes).text, identity->stage_dir);
    if (note.left_on_node > 0)
        message("%s that no rule declared stayed on %s; the job's log says how to get what is left",
                units_files(note.left_on_node).text, identity->node);
}
