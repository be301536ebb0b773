#include "job/state/parent_job.h"

#include "common/io.h"
#include "common/path.h"
#include "common/plugin_protocol.h"
#include "job/state/identity.h"
#include "rpc/control_socket.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

/* A killed agent leaves its socket, but not its lock. What it kept may well be a job's input. */
static bool is_running(const char *directory)
{
    AUTO_FREE char *socket = path_join(directory, JOB_SOCKET);
    AUTO_FREE char *journal = path_join(directory, JOB_JOURNAL);
    struct stat status;
    if (lstat(socket, &status) < 0 || !S_ISSOCK(status.st_mode))
        return false;
    AUTO_CLOSE int fd = open(journal, O_RDONLY | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC);
    return fd >= 0 && flock(fd, LOCK_SH | LOCK_NB) < 0 && errno == EWOULDBLOCK;
}

/* This goes by what is on the disk, since the variable is hidden from sbatch, and may be unset. */
static bool is_in_stage_dir(const char *path)
{
    AUTO_FREE char *at = path_resolve(path, NULL);
    while (strlen(at) > 1) {
        bool is_data = text_equal(path_name(at), JOB_DATA);
        text_replace(&at, path_parent(at));
        if (is_data && is_running(at))
            return true;
    }
    return false;
}

int parent_job_check_work_dir(const char *work_dir, struct error *error)
{
    if (!is_in_stage_dir(work_dir))
        return 0;
    return error_set(error,
                     "the working directory %s is in the $STAGE_DIR of a running job, which other "
                     "nodes cannot see and which is removed when that job ends; submit with "
                     "sbatch --chdir=\"$SLURM_SUBMIT_DIR\"",
                     work_dir);
}

int parent_job_check_path(const char *path, struct error *error)
{
    if (!is_in_stage_dir(path))
        return 0;
    return error_set(error,
                     "%s is in the $STAGE_DIR of a running job, which other nodes cannot see and "
                     "which is removed when that job ends; use a store, or an absolute path on a "
                     "shared file system",
                     path);
}
