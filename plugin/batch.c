#include "batch.h"

#include "as_user.h"
#include "common/clock.h"
#include "common/io.h"
#include "common/message.h"
#include "common/plugin_protocol.h"
#include "common/slurm/slurm_command.h"
#include "monitor.h"
#include "record.h"
#include "spare.h"
#include "step.h"
#include "system_log.h"
#include "unplanned.h"

#include <fcntl.h>
#include <signal.h>
#include <slurm/slurm.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

/* Less than Slurm's default BatchStartTimeout. */
#define ROOM_TIMEOUT 8.0
#define ROOM_POLL_INTERVAL 0.1
#define PLAN_VARIABLE "SLURM_SPANK_" PLAN_CARRIER
#define OPTION_VARIABLE "_SLURM_SPANK_OPTION_stage_"
#define FIRST_SPARE_FD 10
#define CONTROLLER_TIMEOUT 5.0

static struct {
    bool is_staged;
    bool is_follower; /* the step of another node's agent */
    bool failed;
    bool knows_attempt;
    struct error error;
    struct record record;
    int monitor;
    int oom_score;
} job = {.record.fd = -1, .monitor = -1, .oom_score = -1};

/* This early, Slurm 22.05 gives neither S_SLURM_RESTART_COUNT nor SLURM_RESTART_COUNT. */
static bool ask_attempt(struct record *record)
{
    AUTO_SLURM_TABLE struct slurm_table answer = {0};
    uint64_t attempt;
    if (slurm_table_read_job(&answer, record->id, "RestartCnt",
                             clock_monotonic() + CONTROLLER_TIMEOUT) != 1 ||
        !text_to_number(answer.rows[0].cells[0], &attempt))
        return false;
    record->attempt = (uint32_t)attempt;
    return true;
}

/* The variable is second best, since a job also inherits it from the one that submitted it. */
static char *attempt_for_agent(spank_t spank)
{
    uint64_t attempt = job.record.attempt;
    if (!job.knows_attempt)
        text_to_number(step_variable(spank, "SLURM_RESTART_COUNT"), &attempt);
    return text_format("%u", (uint32_t)attempt);
}

static void identify(spank_t spank, struct record *record)
{
    uint32_t array = 0;
    uint32_t task = NO_VAL;
    gid_t *groups = NULL;
    int group_count = 0;
    spank_get_item(spank, S_JOB_UID, &record->uid);
    spank_get_item(spank, S_JOB_GID, &record->gid);
    spank_get_item(spank, S_JOB_ID, &record->job_id);
    spank_get_item(spank, S_JOB_ARRAY_ID, &array);
    spank_get_item(spank, S_JOB_ARRAY_TASK_ID, &task);
    spank_get_item(spank, S_JOB_SUPPLEMENTARY_GIDS, &groups, &group_count);
    for (int i = 0; i < group_count; i++)
        *ARRAY_APPEND(record->groups, record->group_count) = groups[i];
    /* In any other step, Slurm takes the place in the array from the user's environment. */
    bool is_task = step_is_batch(spank) && array && task != NO_VAL;
    record->id = is_task ? text_format("%u_%u", array, task) : text_format("%u", record->job_id);
}

/* Another job may have just filled the disk, and be about to give way. */
static int make_directory(const struct settings *settings, const char *name)
{
    double deadline = clock_monotonic() + ROOM_TIMEOUT;
    for (bool has_waited = false;; has_waited = true) {
        spare_release(settings);
        int result = name ? record_join(&job.record, settings, name, &job.error)
                          : record_create(&job.record, settings, &job.error);
        if (result == 0 || job.error.kind != ERROR_NO_SPACE || clock_monotonic() > deadline)
            return result;
        if (!has_waited)
            system_log(&job.record, "waiting for space for the job's directory");
        io_close(&job.record.fd);
        text_replace(&job.record.name, NULL);
        clock_sleep(ROOM_POLL_INTERVAL);
    }
}

void batch_prepare(spank_t spank, const struct settings *settings, const struct error *bad_setting)
{
    const char *name = step_is_batch(spank) ? NULL : step_variable(spank, FOLLOWER_VARIABLE);
    job.is_follower = name != NULL;
    job.is_staged =
        job.is_follower || (step_is_batch(spank) && step_variable(spank, PLAN_VARIABLE));
    if (!job.is_staged)
        return;
    job.record = RECORD_EMPTY;
    identify(spank, &job.record);
    job.knows_attempt = job.is_follower || ask_attempt(&job.record);
    if (bad_setting)
        job.error = *bad_setting;
    job.failed = bad_setting || make_directory(settings, name) < 0 ||
                 (job.monitor = monitor_start(&job.record, settings, &job.error)) < 0;
    /* Otherwise we share the record's lock, so that no sweep depends on the monitor's life. */
    if (!job.failed)
        return;
    io_close(&job.record.fd);
    slurm_error("sstage: job %s: %s", job.record.id ? job.record.id : "?", job.error.text);
}

bool batch_has_agent(void)
{
    return job.is_staged;
}

void batch_end(void)
{
    /* From now on, the sweep counts how long the epilog has failed to come. */
    futimens(job.record.fd, NULL);
    io_close(&job.record.fd);
    shutdown(job.monitor, SHUT_RDWR);
    io_close(&job.monitor);
}

void batch_prepare_task(void)
{
    io_close(&job.record.fd);
    if (job.is_staged)
        job.oom_score = open("/proc/self/oom_score_adj", O_RDWR | O_CLOEXEC);
}

/* The script inherits the higher score, and the agent takes its own back. */
static pid_t fork_script(void)
{
    char own[16];
    ssize_t length = io_read_at(job.oom_score, own, sizeof(own), 0);
    io_write_at(job.oom_score, SCRIPT_OOM_SCORE, strlen(SCRIPT_OOM_SCORE), 0);
    pid_t script = fork();
    if (script > 0 && length > 0)
        io_write_at(job.oom_score, own, (size_t)length, 0);
    io_close(&job.oom_score);
    return script;
}

/* sbatch and srun would take these for options of their own. */
static void forget_options(spank_t spank)
{
    char **variables = NULL;
    AUTO_STRINGS struct strings names = {0};
    spank_get_item(spank, S_JOB_ENV, &variables);
    for (; variables && *variables; variables++) {
        AUTO_FREE char *name = text_slice(*variables, strcspn(*variables, "="));
        if (strstr(name, OPTION_VARIABLE) || text_equal(name, PLAN_VARIABLE))
            strings_add(&names, name);
    }
    for (size_t i = 0; i < names.count; i++)
        spank_unsetenv(spank, names.items[i]);
}

static _Noreturn void fail(const struct error *error)
{
    message("%s", error->text);
    if (!job.is_follower)
        message("the script was not started");
    _exit(EXIT_STAGE_IN);
}

/* Returns only if that fails. `fds` become the descriptors of the contract; -1 skips one. */
static void become_helper(spank_t spank, const struct strings *argv, int *fds)
{
    static const int PLACES[] = {AGENT_SCRIPT_ENV_FD, AGENT_ROOT_FD, AGENT_PLAN_FD};
    for (size_t i = 0; i < COUNT_OF(PLACES); i++)
        fds[i] = fcntl(fds[i], F_DUPFD, FIRST_SPARE_FD);
    for (size_t i = 0; i < COUNT_OF(PLACES); i++)
        if (dup2(fds[i], PLACES[i]) < 0)
            close(PLACES[i]);
    io_close_from(AGENT_PLAN_FD + 1);
    struct strings environment = {0};
    char **variables = NULL;
    spank_get_item(spank, S_JOB_ENV, &variables);
    as_user_environment(variables, &environment);
    execve(argv->items[0], argv->items, environment.items);
    error_system(&job.error, "cannot execute helper=%s", argv->items[0]);
}

static _Noreturn void become_agent(spank_t spank, const struct settings *settings,
                                   const char *directory, pid_t script, int release, int plan)
{
    struct strings argv = {0};
    strings_add(&argv, settings->text[SETTING_HELPER]);
    strings_add(&argv, "agent");
    strings_add(&argv, directory);
    strings_add(&argv, job.record.id);
    strings_take(&argv, attempt_for_agent(spank));
    strings_take(&argv, text_format("%d", script));
    settings_export(settings, ORIGIN_SITE, &argv);
    become_helper(spank, &argv, (int[]){release, job.monitor, plan});
    kill(script, SIGKILL);
    fail(&job.error);
}

static _Noreturn void become_follower(spank_t spank, const struct settings *settings,
                                      char *directory)
{
    char *argv[] = {settings->text[SETTING_HELPER], "member", "--monitored", directory, NULL};
    become_helper(spank, &(struct strings){argv}, (int[]){-1, job.monitor, -1});
    fail(&job.error);
}

static void hold_script(spank_t spank, int release)
{
    struct script_env script_env = {0};
    if (!script_env_await(release, &script_env))
        _exit(EXIT_SUCCESS);
    close(release);
    step_set_variables(spank, &script_env, true);
    if (script_env.directory && chdir(script_env.directory) < 0) {
        error_system(&job.error, "cannot enter %s", script_env.directory);
        fail(&job.error);
    }
    if (script_env.directory)
        spank_setenv(spank, "PWD", script_env.directory, 1);
    script_env_free(&script_env);
}

void batch_start(spank_t spank, const struct settings *settings)
{
    if (!job.is_staged && step_is_batch(spank) && unplanned_check(spank, &job.error) < 0)
        fail(&job.error);
    if (!job.is_staged)
        return;
    if (job.failed)
        fail(&job.error);
    AUTO_FREE char *directory = record_job_directory(settings, job.record.name);
    if (access(directory, W_OK) < 0) {
        error_system(&job.error,
                     "the job cannot see scratch=%s; does job_container/tmpfs or namespace/linux "
                     "hide it, or a container plugin that is listed before this one?",
                     settings->text[SETTING_SCRATCH]);
        fail(&job.error);
    }
    if (job.is_follower)
        become_follower(spank, settings, directory);
    const char *plan_text = step_variable(spank, PLAN_VARIABLE);
    AUTO_CLOSE int plan = memfd_create("plan", MFD_CLOEXEC);
    int ends[2];
    pid_t script = -1;
    if (plan >= 0 && io_write_at(plan, plan_text, strlen(plan_text), 0) == 0 &&
        pipe2(ends, O_CLOEXEC) == 0) {
        forget_options(spank);
        script = fork_script();
    }
    if (script < 0) {
        error_system(&job.error, "cannot start the agent");
        fail(&job.error);
    }
    if (script > 0)
        become_agent(spank, settings, directory, script, ends[1], plan);
    close(ends[1]);
    io_close(&job.monitor);
    hold_script(spank, ends[0]);
}
