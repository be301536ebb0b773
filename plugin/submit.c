#include "submit.h"

#include "as_user.h"
#include "common/clock.h"
#include "common/message.h"
#include "common/plugin_protocol.h"
#include "common/process.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#define HELPER_TIMEOUT 120.0
/* What a node without the plugin leaves in $STAGE_DIR. Unset, it would make "$STAGE_DIR"/x be /x.
 */
#define NO_STAGE_DIR "/dev/null/slurm-stage-is-not-on-this-node"

static int collect(int index, const char *value, int remote);

static struct spank_option options[] = {
#define DESCRIBE(name, placeholder, help) {name, placeholder, help, 0, 0, collect},
    STAGE_OPTIONS(DESCRIBE)};

/* srun and salloc know the options only to say where they belong. */
static char help_elsewhere[] = "only for sbatch and sstage run";

/* Slurm forwards only the last use of an option, so we carry all of them ourselves. */
static struct buffer collected;

/* Slurm does not tell salloc from sbatch, and a site may have renamed both. Only sbatch has this.
 */
extern const char sbopt __attribute__((weak));

static bool in_sbatch(void)
{
    return &sbopt || text_equal(program_invocation_short_name, "sbatch");
}

static int collect(int index, const char *value, int remote)
{
    const struct spank_option *option = &options[index];
    if (remote)
        return 0;
    if (!in_sbatch()) {
        message("--%s is an option of sbatch; with %s, use: sstage run --%s ... -- COMMAND",
                option->name, program_invocation_short_name, option->name);
        return -1;
    }
    buffer_add_format(&collected, "--%s%s%s", option->name, option->has_arg ? "=" : "",
                      option->has_arg && value ? value : "");
    buffer_add_char(&collected, '\0');
    return 0;
}

/* A job submitted from a staged job must not take that job's directory for its own. */
static void forget_parent_job(void)
{
    const char *list = getenv(OWN_NAMES_VARIABLE);
    AUTO_STRINGS struct strings names = {0};
    strings_split(&names, list ? list : "", ",");
    for (size_t i = 0; i < names.count; i++)
        unsetenv(names.items[i]);
    unsetenv(OWN_NAMES_VARIABLE);
}

void submit_register(spank_t spank)
{
    if (spank_context() == S_CTX_ALLOCATOR)
        forget_parent_job();
    for (size_t i = 0; i < COUNT_OF(options); i++) {
        options[i].val = (int)i;
        options[i].has_arg = options[i].arginfo != NULL;
        if (!in_sbatch())
            options[i].usage = help_elsewhere;
        spank_option_register(spank, &options[i]);
    }
}

static int ask_helper(const struct settings *settings, struct buffer *plan)
{
    AUTO_STRINGS struct strings environment = {0};
    as_user_environment(environ, &environment);
    struct command command = {.argv = (char *[]){settings->text[SETTING_HELPER], "plan", NULL},
                              .environment = environment.items,
                              .input = &collected,
                              .shows_errors = true,
                              .deadline = clock_monotonic() + HELPER_TIMEOUT,
                              .output_limit = PLAN_SIZE_LIMIT};
    struct error error;
    int status = process_run(&command, plan, &error);
    if (status < 0)
        message("%s", error.text);
    return status == 0 && plan->length > 0 ? 0 : -1;
}

/* Called once for each component of a heterogeneous job. */
int submit_plan(spank_t spank, const struct settings *settings, const struct error *bad_setting)
{
    static unsigned components;
    components++;
    if (collected.length == 0) {
        unsetenv(SPOOL_VARIABLE);
        return 0;
    }
    if (bad_setting || components > 1) {
        message("%s", bad_setting ? bad_setting->text : NO_HETEROGENEOUS_JOB);
        return -1;
    }
    AUTO_BUFFER struct buffer plan = {0};
    if (ask_helper(settings, &plan) < 0)
        return -1;
    unsetenv(SPOOL_VARIABLE);
    /* sbatch leaves it unset for a nameless script on standard input, and %x needs it. */
    setenv("SLURM_JOB_NAME", "sbatch", false);
    setenv(STAGE_DIR_VARIABLE, NO_STAGE_DIR, true);
    if (spank_job_control_setenv(spank, PLAN_CARRIER, plan.data, 1) == ESPANK_SUCCESS)
        return 0;
    message("cannot attach the plan to the job");
    return -1;
}
