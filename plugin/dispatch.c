/* The SPANK hooks. On a node none returns an error, since that would drain it. */
#include "batch.h"
#include "epilog.h"
#include "guard.h"
#include "listing.h"
#include "step.h"
#include "step_directory.h"
#include "submit.h"
#include "sweep.h"

SPANK_PLUGIN(stage, 1)

static struct settings settings;
static struct error setting_error;
static const struct error *bad_setting; /* fails staged jobs, and no others */

static void read_settings(int count, char **arguments)
{
    settings_free(&settings);
    settings_init(&settings);
    if (settings_apply_site(&settings, (size_t)count, arguments, &setting_error) < 0)
        bad_setting = &setting_error;
}

int slurm_spank_init(spank_t spank, int count, char **arguments)
{
    read_settings(count, arguments);
    if (listing_count(&setting_error) < 0)
        bad_setting = &setting_error;
    if (spank_context() == S_CTX_ALLOCATOR)
        listing_tell(count, arguments);
    if (spank_context() == S_CTX_SLURMD)
        sweep_start(&settings);
    else if (spank_context() != S_CTX_JOB_SCRIPT)
        submit_register(spank);
    return ESPANK_SUCCESS;
}

int slurm_spank_init_post_opt(spank_t spank, int count, char **arguments)
{
    (void)count, (void)arguments;
    if (spank_context() == S_CTX_ALLOCATOR)
        return submit_plan(spank, &settings, bad_setting);
    if (spank_context() != S_CTX_REMOTE)
        return ESPANK_SUCCESS;
    batch_prepare(spank, &settings, bad_setting);
    if (!bad_setting)
        guard_start(spank, &settings, batch_has_agent());
    return ESPANK_SUCCESS;
}

int slurm_spank_local_user_init(spank_t spank, int count, char **arguments)
{
    (void)count, (void)arguments;
    step_directory_tell(spank);
    return ESPANK_SUCCESS;
}

int slurm_spank_task_init_privileged(spank_t spank, int count, char **arguments)
{
    (void)spank, (void)count, (void)arguments;
    batch_prepare_task();
    return ESPANK_SUCCESS;
}

int slurm_spank_task_init(spank_t spank, int count, char **arguments)
{
    (void)count, (void)arguments;
    batch_start(spank, &settings);
    if (!step_is_batch(spank))
        step_join(spank, &settings);
    return ESPANK_SUCCESS;
}

int slurm_spank_task_exit(spank_t spank, int count, char **arguments)
{
    (void)spank, (void)count, (void)arguments;
    batch_end();
    return ESPANK_SUCCESS;
}

int slurm_spank_job_epilog(spank_t spank, int count, char **arguments)
{
    uint32_t job_id = 0;
    read_settings(count, arguments);
    spank_get_item(spank, S_JOB_ID, &job_id);
    epilog_run(job_id, &settings);
    return ESPANK_SUCCESS;
}
