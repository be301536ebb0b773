#include "step.h"

#include "common/io.h"
#include "common/path.h"
#include "common/plugin_protocol.h"
#include "record.h"
#include "step_directory.h"

#include <fcntl.h>
#include <slurm/slurm.h>
#include <string.h>

bool step_is_batch(spank_t spank)
{
    uint32_t step = 0;
    return spank_get_item(spank, S_JOB_STEPID, &step) == ESPANK_SUCCESS &&
           step == SLURM_BATCH_SCRIPT;
}

const char *step_variable(spank_t spank, const char *name)
{
    char **variables = NULL;
    spank_get_item(spank, S_JOB_ENV, &variables);
    for (; variables && *variables; variables++)
        if (text_starts(*variables, name) && (*variables)[strlen(name)] == '=')
            return *variables + strlen(name) + 1;
    return NULL;
}

void step_set_variables(spank_t spank, const struct script_env *script_env, bool overwrite)
{
    /* The job's token goes with this node's port. A service of the user's own is left alone. */
    const char *token = step_variable(spank, ROLE_TOKEN_VARIABLE);
    bool is_our_role = token && text_equal(token, script_env_get(script_env, ROLE_TOKEN_VARIABLE));
    for (size_t i = 0; i < script_env->variables.count; i++) {
        const char *pair = script_env->variables.items[i];
        AUTO_FREE char *name = text_slice(pair, strcspn(pair, "="));
        spank_setenv(spank, name, pair + strlen(name) + 1,
                     overwrite || text_equal(name, STAGE_DIR_VARIABLE) ||
                         (is_our_role && text_equal(name, ROLE_URL_VARIABLE)));
    }
}

void step_join(spank_t spank, const struct settings *settings)
{
    uint32_t job_id = 0;
    spank_get_item(spank, S_JOB_ID, &job_id);
    AUTO_FREE char *name = record_find_running(settings, job_id);
    if (!name)
        return;
    AUTO_FREE char *directory = record_job_directory(settings, name);
    AUTO_FREE char *trace_path = path_join(directory, JOB_STEP_TRACE);
    AUTO_FREE char *script_env_path = path_join(directory, JOB_SCRIPT_ENV);
    AUTO_CLOSE int trace = open(trace_path, O_WRONLY | O_CREAT | O_NONBLOCK | O_CLOEXEC, 0600);
    AUTO_CLOSE int fd = open(script_env_path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    struct script_env script_env = {0};
    if (fd >= 0 && script_env_read(fd, &script_env))
        step_set_variables(spank, &script_env, false);
    script_env_free(&script_env);
    AUTO_FREE char *stage_dir = path_join(directory, JOB_DATA);
    step_directory_enter(spank, stage_dir);
}
