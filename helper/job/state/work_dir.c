#include "job/state/work_dir.h"

#include "common/path.h"
#include "slurm/query.h"

#include <unistd.h>

#define FALLBACK "/tmp"
#define CURE "submit from a directory that the nodes share, or name one with sbatch --chdir"

static bool is_here(const char *path)
{
    struct stat own;
    struct stat other;
    return path && stat(".", &own) == 0 && stat(path, &other) == 0 && own.st_ino == other.st_ino &&
           own.st_dev == other.st_dev;
}

static bool can_enter(const char *path)
{
    AUTO_FREE char *inside = path_join(path, ".");
    return access(inside, X_OK) == 0;
}

/* Only the controller knows: no variable holds --chdir, and scontrol can change it. */
int work_dir_find(struct job_identity *identity, const struct job_plan *plan, struct error *error)
{
    if (!is_here(FALLBACK))
        return 0;
    AUTO_SLURM_TABLE struct slurm_table answer = {0};
    bool knows = slurm_table_read_job(&answer, identity->id, "WorkDir", query_deadline()) > 0 &&
                 *answer.rows[0].cells[0];
    const char *meant = knows ? answer.rows[0].cells[0] : text_from_environment("SLURM_SUBMIT_DIR");
    if (is_here(meant))
        return 0;
    if (!knows)
        return error_set(error, "the job started in " FALLBACK ", as it does on a node that lacks "
                                "its working directory, and squeue does not say which that is; "
                                "submit again");
    identity->work_dir = path_clean(meant);
    /* A script that starts in $STAGE_DIR needs the directory only if a rule does. */
    if (plan->declared.chdir)
        return 0;
    return error_set(error,
                     "the working directory %s is missing or closed to you on %s, so the script "
                     "would run in " FALLBACK "; " CURE,
                     meant, identity->node);
}

int work_dir_check_path(const struct job_identity *identity, const char *path, struct error *error)
{
    if (!path_below(identity->work_dir, path) || can_enter(identity->work_dir))
        return 0;
    error_system(error, "cannot enter the working directory %s on %s", identity->work_dir,
                 identity->node);
    return error_append(error, "; " CURE);
}
