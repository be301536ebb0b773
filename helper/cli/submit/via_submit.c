#include "cli/submit/via_submit.h"

#include "cli/commands.h"
#include "cli/submit/via_options.h"
#include "common/clock.h"
#include "common/io.h"
#include "common/message.h"
#include "common/path.h"
#include "common/process.h"
#include "common/slurm/slurm_config.h"
#include "job/state/job_file.h"
#include "job/via/queue.h"
#include "plan/checks/store_use.h"
#include "plan/plan_json.h"
#include "slurm/query.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#define SBATCH_TIMEOUT 600.0
#define SCRIPT "#!/bin/sh\nexec \"$@\"\n"

static struct known_context context_of(const struct submission *submission)
{
    return (struct known_context){submission->work_dir,
                                  submission_value(submission, "export-file")
                                      ? "NONE"
                                      : submission_value(submission, "export")};
}

bool via_submit_applies(const struct submission *submission)
{
    struct known_context known_context = context_of(submission);
    return submission->is_staged && settings_via(&submission->settings) &&
           store_use_is_likely(&submission->plan, &known_context,
                               submission_value(submission, "array"));
}

static char *find_base(const struct submission *submission, struct error *error)
{
    const char *given = submission->settings.text[SETTING_SPOOL];
    if (!given)
        return text_copy(submission->work_dir);
    AUTO_FREE char *here = getcwd(NULL, 0);
    struct pattern_values values = {0};
    strings_take(&values.overrides, text_format("SLURM_JOB_USER=%s", FIRST_OF(getenv("USER"), "")));
    AUTO_FREE char *expanded = pattern_expand(given, &values, false, error);
    strings_free(&values.overrides);
    if (!expanded)
        error_prefix(error, "spool=%s", given);
    return expanded ? path_absolute(FIRST_OF(here, "/"), expanded) : NULL;
}

static int create_spool(struct submission *submission, struct spool *spool, struct error *error)
{
    AUTO_FREE char *base = find_base(submission, error);
    if (!base || spool_create(spool, base, error) < 0)
        return -1;
    struct buffer pattern = {0};
    for (const char *at = spool->directory; *at; at++)
        buffer_add_format(&pattern, "%.*s%c", *at == '%' || *at == '$', at, *at);
    buffer_add_text(&pattern, spool->array ? "/" SPOOL_TASKS "/%a" : "/" SPOOL_TASKS "/0");
    submission->plan.spool = pattern.data;
    AUTO_JSON struct json_object *plan = plan_to_json(&submission->plan);
    AUTO_FREE char *script = path_join(spool->directory, "job.sh");
    return plan_from_json(plan, &spool->plan, error) < 0
               ? -1
               : io_save_file(script, SCRIPT, strlen(SCRIPT), error);
}

/* On a federation, the cluster's name follows. */
static char *read_id(const struct buffer *output)
{
    const char *line = buffer_text(output);
    for (const char *next; (next = strchr(line, '\n')) && next[1];)
        line = next + 1;
    return strspn(line, DIGITS) ? text_slice(line, strspn(line, DIGITS)) : NULL;
}

/* It is held until the job that fetches has an id to depend on. */
static int submit_users_job(const struct submission *submission, struct spool *spool)
{
    static const char *const DROPPED[] = {"wait", "dependency", "kill-on-invalid-dep", "quiet",
                                          NULL};
    AUTO_STRINGS struct strings more = {0};
    AUTO_BUFFER struct buffer output = {0};
    strings_split(&more, "--parsable --hold --kill-on-invalid-dep=yes", " ");
    int status = submission_run(submission, &more, DROPPED, &output);
    spool->ids[VIA_USER] = status == 0 ? read_id(&output) : NULL;
    return status ?: spool->ids[VIA_USER] ? 0 : EXIT_FAILURE;
}

static int submit_own_job(const struct submission *submission, struct spool *spool,
                          enum via_job job, struct error *error)
{
    static const char *const COMMANDS[] = {
        [VIA_FETCH] = "via-fetch", [VIA_DELIVER] = "via-deliver", [VIA_TIDY] = "via-tidy"};
    AUTO_STRINGS struct strings argv = {0};
    AUTO_STRINGS struct strings environment = {0};
    strings_take(&argv, slurm_command_path("sbatch"));
    if (via_options_add(submission, spool, job, &argv, error) < 0)
        return -1;
    strings_take(&argv, path_join(spool->directory, "job.sh"));
    strings_take(&argv, path_own_program(submission->settings.text[SETTING_HELPER]));
    strings_add(&argv, COMMANDS[job]);
    strings_add(&argv, spool->directory);
    via_options_environment(&environment);
    AUTO_BUFFER struct buffer output = {0};
    int status = process_run(&(struct command){argv.items, environment.items, NULL, true,
                                               clock_monotonic() + SBATCH_TIMEOUT, MIB},
                             &output, error);
    if (status == 0 && (spool->ids[job] = read_id(&output)))
        return 0;
    return status < 0 ? -1
                      : error_set(error, "Slurm refused a job for the transfers in --via=%s",
                                  spool->partition);
}

static int release(const struct submission *submission, const struct spool *spool,
                   struct error *error)
{
    const char *job = spool->ids[VIA_USER];
    AUTO_FREE char *dependency = text_format("afterok:%s", spool->ids[VIA_FETCH]);
    AUTO_BUFFER struct buffer output = {0};
    /* The job that fetches is held too, since it replaces this dependency task by task. */
    if (queue_update(job, "Dependency", dependency, error) < 0)
        return -1;
    AUTO_FREE char *jobs = submission_value(submission, "hold")
                               ? text_copy(spool->ids[VIA_FETCH])
                               : text_format("%s,%s", job, spool->ids[VIA_FETCH]);
    return slurm_command_run((const char *[]){"scontrol", "release", jobs, NULL}, query_deadline(),
                             &output, error) < 0
               ? error_prefix(error, "cannot release job %s", jobs)
               : 0;
}

static int submit_all(struct submission *submission, struct spool *spool)
{
    struct error error;
    if (create_spool(submission, spool, &error) < 0)
        return command_fail(EXIT_FAILURE, &error);
    int status = submit_users_job(submission, spool);
    if (status != 0)
        return status;
    bool is_whole = submit_own_job(submission, spool, VIA_FETCH, &error) == 0 &&
                    submit_own_job(submission, spool, VIA_DELIVER, &error) == 0 &&
                    submit_own_job(submission, spool, VIA_TIDY, &error) == 0 &&
                    spool_save(spool, &error) == 0 && release(submission, spool, &error) == 0;
    return is_whole ? 0 : command_fail(EXIT_FAILURE, &error);
}

static void withdraw(const struct spool *spool)
{
    for (size_t job = VIA_JOB_COUNT; job-- > 0;)
        queue_cancel(spool->ids[job]);
    AUTO_FREE char *root = spool->directory ? path_parent(spool->directory) : NULL;
    if (root && job_file_remove_directory(spool->directory, &(struct error){0}) == 0)
        rmdir(root);
}

static void announce(const struct submission *submission, const struct spool *spool)
{
    char *const *ids = spool->ids;
    if (submission_value(submission, "parsable")) {
        puts(ids[VIA_DELIVER]);
    } else if (!submission_value(submission, "quiet")) {
        message("job %s fetches, %s runs the script, and %s delivers", ids[VIA_FETCH],
                ids[VIA_USER], ids[VIA_DELIVER]);
        printf("Submitted batch job %s\n", ids[VIA_DELIVER]);
    }
    if (submission_value(submission, "hold"))
        message("to let the script run: scontrol release %s", ids[VIA_USER]);
    fflush(stdout);
}

int via_submit(struct submission *submission)
{
    struct known_context known_context = context_of(submission);
    const char *array = submission_value(submission, "array");
    struct error error;
    if (submission_value(submission, "clusters")) {
        message(
            "--via and --clusters exclude each other; submit on that cluster, or add --via=none");
        return EXIT_FAILURE;
    }
    if (store_use_check_spool(&submission->plan, &known_context, array, &error) < 0)
        return command_fail(EXIT_FAILURE, &error);
    if (submission_value(submission, "test-only"))
        return submission_run(submission, NULL, NULL, NULL);
    struct spool spool = {0};
    via_options_describe(submission, &spool);
    /* Ctrl-C halfway would leave held jobs behind. */
    sigset_t stopping;
    sigset_t before;
    sigemptyset(&stopping);
    sigaddset(&stopping, SIGINT);
    sigaddset(&stopping, SIGTERM);
    sigaddset(&stopping, SIGHUP);
    sigprocmask(SIG_BLOCK, &stopping, &before);
    int status = submit_all(submission, &spool);
    if (status == 0)
        announce(submission, &spool);
    else
        withdraw(&spool);
    sigprocmask(SIG_SETMASK, &before, NULL);
    if (status == 0 && submission_value(submission, "wait"))
        status = queue_wait(spool.ids[VIA_DELIVER]);
    spool_free(&spool);
    return status;
}
