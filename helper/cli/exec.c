/* sstage exec: runs a command in a running job's $STAGE_DIR, as a step of that job. */
#include "cli/arguments.h"
#include "cli/commands.h"
#include "common/plugin_protocol.h"
#include "config/site.h"
#include "slurm/query.h"
#include "slurm/srun_watch.h"
#include "slurm/step.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define COLUMNS "JobID,JobArrayID,UserID,State,NodeList,BatchHost"
enum {
    COLUMN_NUMBER, /* the only form that srun 22.05 takes for a task of an array */
    COLUMN_ID,
    COLUMN_UID,
    COLUMN_STATE,
    COLUMN_NODES,
    COLUMN_FIRST_NODE,
};

struct invocation {
    const char *job;
    const char *node;
    char **command;
};

/* Returns an exit status. */
static int read_arguments(char **words, struct invocation *invocation)
{
    static const struct option OPTIONS[] = {{"node", required_argument, NULL, 'n'}, {0}};
    struct arguments arguments = {words, OPTIONS};
    for (int kind; (kind = arguments_next(&arguments)) != ARGUMENT_END;) {
        if (kind == 'n')
            invocation->node = arguments.value;
        else if (kind == ARGUMENT_OPERAND && !invocation->job)
            invocation->job = arguments.word;
        else if (kind == ARGUMENT_OPERAND)
            return command_misused("exec", "put -- before the command '%s'", arguments.word);
        else
            return arguments_refuse(&arguments, kind, "exec");
    }
    invocation->command = arguments.rest;
    AUTO_FREE char *id = text_copy(FIRST_OF(invocation->job, ""));
    char *task = id;
    uint64_t number;
    if (!text_to_number(strsep(&task, "_"), &number) || number == 0 || number > INT32_MAX ||
        (task && !text_to_number(task, &number)))
        return command_misused("exec", "give a job id, such as 4711, or 4711_3 for a task");
    return EXIT_SUCCESS;
}

/* An array's id also selects its tasks, and a heterogeneous job's its other components. */
static const char *const *find_job(struct slurm_table *table, const char *job, struct error *error)
{
    if (query_queued_job(table, job, COLUMNS, error) < 0)
        return NULL;
    for (size_t i = 0; i < table->count; i++) {
        const char *const *cells = table->rows[i].cells;
        if (table->count == 1 ||
            (text_equal(cells[COLUMN_NUMBER], job) && !strchr(cells[COLUMN_ID], '_')))
            return cells;
    }
    if (table->count == 0) {
        error_set(error, "job %s is not in Slurm's queue; if it has ended, see: sstage report %s",
                  job, job);
        return NULL;
    }
    const char *example = table->rows[0].cells[COLUMN_ID];
    for (size_t i = table->count; i-- > 0;)
        if (text_equal(table->rows[i].cells[COLUMN_STATE], "RUNNING"))
            example = table->rows[i].cells[COLUMN_ID];
    error_set(error, "job %s is an array; name one of its tasks, such as %s", job, example);
    return NULL;
}

static int check_job(const char *const *cells, const char *node, struct error *error)
{
    const char *id = cells[COLUMN_ID];
    uint64_t uid;
    if (!text_to_number(cells[COLUMN_UID], &uid) || uid != getuid())
        return error_set(error, "job %s is another user's; only its owner can look inside", id);
    if (!text_equal(cells[COLUMN_STATE], "RUNNING"))
        return error_set(error, "job %s is not running, but %s", id, cells[COLUMN_STATE]);
    AUTO_STRINGS struct strings nodes = {0};
    if (node && query_node_names(cells[COLUMN_NODES], &nodes, error) < 0)
        return -1;
    if (node && !strings_contain(&nodes, node))
        return error_set(error, "job %s has no node '%s'; it runs on %s", id, node,
                         cells[COLUMN_NODES]);
    return 0;
}

/* We may be in another job, whose variables must shape neither the step nor the command. */
static void describe_environment(struct strings *environment)
{
    AUTO_STRINGS struct strings own = {0};
    strings_split(&own, OWN_NAMES_VARIABLE "," STAGE_DIR_VARIABLE "," FOLLOWER_VARIABLE, ",");
    strings_split(&own, FIRST_OF(getenv(OWN_NAMES_VARIABLE), ""), ",");
    for (char **variable = environ; *variable; variable++) {
        AUTO_FREE char *name = text_slice(*variable, strcspn(*variable, "="));
        if (!step_is_shaped_by(*variable) && !strings_contain(&own, name))
            strings_add(environment, *variable);
    }
}

/* A terminal would merge a command's two outputs, and change their line ends. */
static bool wants_terminal(char **command)
{
    return isatty(STDIN_FILENO) && (!*command || (isatty(STDOUT_FILENO) && isatty(STDERR_FILENO)));
}

/* Returns only if that fails. */
static void become_srun(const struct invocation *invocation, const char *const *cells,
                        const struct settings *settings, struct error *error)
{
    AUTO_STRINGS struct strings nodes = {0};
    AUTO_STRINGS struct strings argv = {0};
    AUTO_STRINGS struct strings environment = {0};
    strings_add(&nodes, FIRST_OF(invocation->node, cells[COLUMN_FIRST_NODE]));
    step_add_srun(&argv, EXEC_STEP_NAME, &nodes);
    strings_take(&argv, text_format("--jobid=%s", cells[COLUMN_NUMBER]));
    strings_add(&argv, "--quiet");
    /* The second passes Ctrl-C on to the command, where srun would print the step's state. */
    strings_add(&argv, wants_terminal(invocation->command) ? "--pty" : "--disable-status");
    strings_add(&argv, settings->text[SETTING_HELPER]);
    strings_add(&argv, "enter");
    strings_add(&argv, cells[COLUMN_ID]);
    for (char **word = invocation->command; *word; word++)
        strings_take(&argv, text_format(ENTER_WORD_MARK "%s", *word));
    describe_environment(&environment);
    strings_add(&environment, STEP_UNCOUNTED_VARIABLE "=1");
    srun_watch_start(cells[COLUMN_ID]);
    execve(argv.items[0], argv.items, environment.items ?: (char *[]){NULL});
    error_system(error, "cannot run %s", argv.items[0]);
}

int command_exec(int count, char **words)
{
    (void)count;
    struct invocation invocation = {0};
    if (read_arguments(words, &invocation) != EXIT_SUCCESS)
        return EXIT_USAGE;
    AUTO_SLURM_TABLE struct slurm_table table = {0};
    struct error error;
    const char *const *cells = find_job(&table, invocation.job, &error);
    if (!cells || check_job(cells, invocation.node, &error) < 0)
        return command_fail(EXIT_CANNOT_ENTER, &error);
    struct settings settings;
    if (site_load_good_settings(&settings, &error) == 0)
        become_srun(&invocation, cells, &settings, &error);
    settings_free(&settings);
    return command_fail(EXIT_CANNOT_ENTER, &error);
}
