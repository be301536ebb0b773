#include "job/changes/own_copies.h"

#include "common/clock.h"
#include "common/io.h"
#include "common/path.h"
#include "common/plugin_protocol.h"
#include "job/changes/destination.h"
#include "job/changes/destination_key.h"
#include "job/state/attempt_id.h"
#include "job/state/job_file.h"

#include <endian.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>

/* In the job's directory: each file's destination_version(), in eight bytes, little-endian. */
#define COPIED_FILE "copied"

void own_copies_note(const struct own_copies *notes, const struct entry *entry)
{
    struct stat status;
    if (notes->fd < 0 || path_below(notes->stage_dir, entry->target) ||
        lstat(entry->target, &status) < 0)
        return;
    uint64_t version = htole64(destination_version(destination_key_of_file(entry->target),
                                                   (uint64_t)status.st_size,
                                                   clock_to_nanoseconds(status.st_mtim)));
    io_write(notes->fd, &version, sizeof(version));
}

void own_copies_begin(struct own_copies *notes, struct transfer *transfer)
{
    const char *stage_dir = text_from_environment(STAGE_DIR_VARIABLE);
    *notes = (struct own_copies){-1};
    if (!stage_dir)
        return;
    AUTO_FREE char *directory = path_parent(stage_dir);
    struct job_identity identity;
    struct error ignored;

    if (job_file_read_identity(&identity, directory, &ignored) == 0) {
        transfer->attempt_id = notes->attempt_id = attempt_id_for_copy(&identity);
        AUTO_FREE char *path = job_path(&identity, COPIED_FILE);
        if (transfer->route->target.scheme == SCHEME_FILE)
            notes->fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    }
    job_identity_free(&identity);
    if (notes->fd >= 0)
        notes->stage_dir = path_resolve(stage_dir, NULL);
}

void own_copies_end(struct own_copies *notes)
{
    io_close(&notes->fd);
    free(notes->attempt_id);
    free(notes->stage_dir);
}

void own_copies_load(struct job *job)
{
    AUTO_FREE char *path = job_path(&job->identity, COPIED_FILE);
    FILE *file = fopen(path, "re");
    for (uint64_t version; file && fread(&version, sizeof(version), 1, file) == 1;)
        u64_map_put(&job->tracking.copied, le64toh(version), true);
    if (file)
        fclose(file);
}
