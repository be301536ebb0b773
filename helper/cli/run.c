/* sstage run, and sstage batch for a script: the life of a staged job, with no plugin. */
#include "cli/arguments.h"
#include "cli/commands.h"
#include "cli/plan_checks.h"
#include "common/io.h"
#include "common/message.h"
#include "common/path.h"
#include "common/plugin_protocol.h"
#include "config/site.h"
#include "job/agent/leader_main.h"
#include "job/stage_in/dry_run.h"
#include "job/state/job_file.h"
#include "job/state/prepare.h"
#include "job/state/work_dir.h"
#include "job/state/wrapper.h"
#include "plan/options/stage_options.h"
#include "slurm/sbatch_call.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

struct invocation {
    struct strings stage_options;
    bool dry_run;
    char **command;
};

static const struct option OPTIONS[] = {
#define LIST_OPTION(name, placeholder, help)                                                       \
    {name, _Generic(placeholder, char * : required_argument, default : no_argument), NULL, 's'},
    STAGE_OPTIONS(LIST_OPTION){"dry-run", no_argument, NULL, 'n'}, {0}};

/* Adds it as one word. One that is misspelt or misused is refused later, by the plan. */
static void add_stage_option(const struct arguments *arguments, int kind, struct strings *options)
{
    strings_take(options, kind == 's' && arguments->value
                              ? text_format("--%s=%s", arguments->name, arguments->value)
                              : text_copy(arguments->word));
}

static int read_arguments(char **words, struct invocation *invocation, struct settings *settings,
                          struct error *error)
{
    struct arguments arguments = {words, OPTIONS};
    for (int kind; *arguments.rest && text_starts(*arguments.rest, "--") &&
                   (kind = arguments_next(&arguments)) != ARGUMENT_END;) {
        if (text_starts(arguments.word, "--stage-"))
            add_stage_option(&arguments, kind, &invocation->stage_options);
        else if (kind == 'n')
            invocation->dry_run = true;
        else if (settings_apply_option(settings, arguments.word, REACH_JOBS, error) < 0)
            return -1;
    }
    invocation->command = arguments.rest;
    return 0;
}

static int add_options(struct plan *plan, const struct strings *options, struct error *error)
{
    for (size_t i = 0; i < options->count; i++)
        if (stage_options_add(plan, options->items[i], error) < 0)
            return -1;
    return 0;
}

static void suppose(struct pattern_values *values, const char *name, const char *value)
{
    if (value && !getenv(name))
        strings_take(&values->overrides, text_format("%s=%s", name, value));
}

/* Reads a script as sbatch would, and supposes that it runs as its array's first task. */
static int read_script(const char *path, struct job_identity *identity, struct job_plan *plan,
                       char **tasks, struct error *error)
{
    struct pattern_values *values = &plan->values;
    AUTO_STRINGS struct strings options = {0};
    __attribute__((cleanup(sbatch_call_free))) struct sbatch_call call;
    if (sbatch_call_read(&call, (char *[]){(char *)"--", (char *)path, NULL}, false, error) < 0)
        return -1;
    sbatch_call_stage_options(&call, true, &options);
    const char *array = sbatch_call_value(&call, "array");
    const char *directory = sbatch_call_value(&call, "chdir");
    AUTO_FREE char *first = array ? text_slice(array, strspn(array, DIGITS)) : NULL;
    suppose(values, "SLURM_JOB_NAME", sbatch_call_value(&call, "job-name"));
    suppose(values, "SLURM_ARRAY_TASK_ID", first);
    suppose(values, "SLURM_ARRAY_TASK_COUNT", array && strpbrk(array, ",-") ? "2" : NULL);
    *tasks = text_copy(array);
    if (directory)
        identity->work_dir = realpath(directory, NULL);
    return add_options(&plan->declared, &options, error);
}

/* A script with an array is meant for sbatch, and gets its checks. */
static int review_array(const struct job_identity *identity, struct job_plan *plan,
                        const char *tasks, struct error *error)
{
    AUTO_FREE char *here = getcwd(NULL, 0);
    struct known_context known_context = {FIRST_OF(identity->work_dir, here, "/")};
    return review_plan(&plan->declared, &known_context, tasks, error);
}

static int dry_run(struct job *job, const struct invocation *invocation)
{
    struct error error;
    const char *script = invocation->command[0];
    AUTO_FREE char *array = NULL;
    suppose(&job->plan.values, "SLURM_JOB_ID", "JOBID");
    if ((script && directives_is_script(script) &&
         read_script(script, &job->identity, &job->plan, &array, &error) < 0) ||
        add_options(&job->plan.declared, &invocation->stage_options, &error) < 0 ||
        command_check_tasks(&job->plan.declared, array, NULL, &error) < 0 ||
        (array && review_array(&job->identity, &job->plan, array, &error) < 0))
        return command_fail(EXIT_USAGE, &error);
    suppose(&job->plan.values, "SLURM_ARRAY_TASK_ID", job->plan.declared.tasks.path ? "1" : NULL);
    if (job_prepare(job, "/$STAGE_DIR", &error) < 0 ||
        (!array && review_routes(job->plan.routes, job->plan.count, &error) < 0))
        return command_fail(EXIT_USAGE, &error);
    return dry_run_print(job, &error) < 0 ? command_fail(EXIT_STAGE_IN, &error) : EXIT_SUCCESS;
}

static _Noreturn void become_command(int release_fd, char **command)
{
    struct script_env script_env = {0};
    if (!script_env_await(release_fd, &script_env))
        _exit(EXIT_SUCCESS);
    int score = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
    io_write(score, SCRIPT_OOM_SCORE, strlen(SCRIPT_OOM_SCORE));
    for (size_t i = 0; i < script_env.variables.count; i++)
        putenv(script_env.variables.items[i]);
    /* "./job.sh" means the one here, also with --stage-chdir. */
    char *here =
        script_env.directory && strchr(command[0], '/') ? realpath(command[0], NULL) : NULL;
    if (script_env.directory && chdir(script_env.directory) == 0)
        setenv("PWD", script_env.directory, true);
    command_become(FIRST_OF(here, command[0]), command);
}

static int hold_command(struct script *script, char **command, struct error *error)
{
    int ends[2];
    pid_t child = pipe2(ends, O_CLOEXEC) < 0 ? -1 : fork();
    if (child < 0)
        return error_system(error, "cannot start %s", command[0]);
    close(ends[child == 0]);
    if (child == 0)
        become_command(ends[0], command);
    script_adopt(script, child, ends[1]);
    return 0;
}

/* The site's scratch is root's to hand out. */
static char *choose_directory(const struct settings *settings)
{
    const char *root = text_from_environment("TMPDIR");
    if (settings->origin[SETTING_SCRATCH] == ORIGIN_COMMAND_LINE)
        root = settings->text[SETTING_SCRATCH];
    AUTO_FREE char *resolved = realpath(root ? root : "/tmp", NULL);
    char chance[13];
    text_random(chance, sizeof(chance));
    return text_format("%s/sstage.%s", resolved ? resolved : root, chance);
}

static void identify(struct job_identity *identity, struct job_plan *plan)
{
    struct pattern_values *values = &plan->values;
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof(host) - 1);
    host[strcspn(host, ".")] = '\0';
    suppose(values, "SLURMD_NODENAME", host);
    const struct passwd *user = getenv("USER") ? NULL : getpwuid(getuid());
    suppose(values, "USER", user ? user->pw_name : NULL);
    identity->node = text_copy(pattern_variable(values, "SLURMD_NODENAME"));
    const char *array = text_from_environment("SLURM_ARRAY_JOB_ID");
    const char *task = text_from_environment("SLURM_ARRAY_TASK_ID");
    identity->id = array && task ? text_format("%s_%s", array, task)
                                 : text_copy(text_from_environment("SLURM_JOB_ID"));
    uint64_t restarts = 0;
    text_to_number(getenv("SLURM_RESTART_COUNT"), &restarts);
    identity->attempt = (unsigned)restarts;
}

/*
 * A job that a staged command submitted inherits that command's variables, such as the address of a
 * credential server that on this node is dead, or anybody's.
 */
static void forget_other_job(const struct job_identity *identity)
{
    const char *stage_dir = text_from_environment(STAGE_DIR_VARIABLE);
    AUTO_FREE char *directory = stage_dir ? path_parent(stage_dir) : NULL;
    struct job_identity outer = {0};
    struct error ignored;

    if (directory && (job_file_read_identity(&outer, directory, &ignored) < 0 ||
                      !text_equal(outer.id ?: "", identity->id ?: ""))) {
        AUTO_STRINGS struct strings names = {0};
        strings_split(&names, getenv(OWN_NAMES_VARIABLE) ?: "", ",");
        strings_add(&names, OWN_NAMES_VARIABLE);
        for (size_t i = 0; i < names.count; i++)
            unsetenv(names.items[i]);
    }
    job_identity_free(&outer);
}

/* A task of srun stages for itself alone. Slurm's own steps have numbers near the top. */
static bool has_whole_allocation(void)
{
    uint64_t step = UINT32_MAX;
    text_to_number(getenv("SLURM_STEP_ID"), &step);
    return text_from_environment("SLURM_JOB_ID") && step > INT32_MAX;
}

/* This and the next two return a status as waitpid() would. */
static int run_prepared(struct job *job, char **command, const struct wrapped *wrapped)
{
    const char *directory = job->identity.directory;
    struct error error;
    struct script script;
    if (hold_command(&script, command, &error) < 0 ||
        (mkdir(directory, S_IRWXU) < 0 && error_system(&error, "cannot create %s", directory)) ||
        (wrapped && wrapper_save_script(wrapped, directory, &error) < 0))
        return W_EXITCODE(command_fail(EXIT_STAGE_IN, &error), 0);
    struct agent agent;
    agent_init(&agent, job);
    agent.scratch_may_vanish =
        job->identity.id && job->plan.settings.origin[SETTING_SCRATCH] != ORIGIN_COMMAND_LINE;
    int status = leader_run(&agent, &script);
    if (agent_tidy_up(&agent, &error) < 0)
        message("%s", error.text);
    agent_free(&agent);
    return status;
}

static int run(struct job *job, const struct invocation *invocation)
{
    struct error error;
    if (!invocation->command[0])
        return W_EXITCODE(command_misused("run", "no command to run"), 0);
    AUTO_FREE char *directory = choose_directory(&job->plan.settings);
    if (add_options(&job->plan.declared, &invocation->stage_options, &error) < 0 ||
        command_check_tasks(&job->plan.declared, NULL, NULL, &error) < 0 ||
        (has_whole_allocation() && job_find_nodes(&job->identity, &error) < 0) ||
        job_prepare(job, directory, &error) < 0 ||
        review_routes(job->plan.routes, job->plan.count, &error) < 0)
        return W_EXITCODE(command_fail(EXIT_USAGE, &error), 0);

    return run_prepared(job, invocation->command, NULL);
}

static int run_wrapped(struct job *job, char **words)
{
    AUTO_STRINGS struct strings command = {0};
    __attribute__((cleanup(wrapper_free))) struct wrapped wrapped = {0};
    struct error error;
    if (site_load_settings(&job->plan.settings, &error) < 0 ||
        wrapper_read(words[0], &wrapped, &job->plan.declared, &job->plan.settings, &error) < 0)
        return W_EXITCODE(command_fail(EXIT_STAGE_IN, &error), 0);
    AUTO_FREE char *directory = choose_directory(&job->plan.settings);
    if (job_find_nodes(&job->identity, &error) < 0 ||
        work_dir_find(&job->identity, &job->plan, &error) < 0 ||
        job_prepare(job, directory, &error) < 0)
        return W_EXITCODE(command_fail(EXIT_STAGE_IN, &error), 0);
    wrapper_command(&wrapped, directory, words + 1, &command);
    return run_prepared(job, command.items, &wrapped);
}

static void begin(struct job *job)
{
    job_init(job);
    identify(&job->identity, &job->plan);
    forget_other_job(&job->identity);
}

int command_batch(int count, char **words)
{
    if (count == 0 || !text_from_environment("SLURM_JOB_ID")) {
        message("only Slurm runs what sstage submit has submitted");
        return EXIT_USAGE;
    }
    struct job job;
    begin(&job);
    int status = run_wrapped(&job, words);
    job_free(&job);
    return script_exit_like(status);
}

int command_run(int count, char **words)
{
    (void)count;
    struct job job;
    struct invocation invocation = {0};
    struct error error;
    int status;
    begin(&job);
    if (site_load_settings(&job.plan.settings, &error) < 0 ||
        read_arguments(words, &invocation, &job.plan.settings, &error) < 0)
        status = W_EXITCODE(command_fail(EXIT_USAGE, &error), 0);
    else if (invocation.dry_run)
        status = W_EXITCODE(dry_run(&job, &invocation), 0);
    else
        status = run(&job, &invocation);
    job_free(&job);
    strings_free(&invocation.stage_options);
    return script_exit_like(status);
}
