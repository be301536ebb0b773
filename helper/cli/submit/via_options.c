#include "cli/submit/via_options.h"

#include "common/plugin_protocol.h"
#include "common/slurm/slurm_config.h"
#include "slurm/query.h"

#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#define MOST_AHEAD 16

/* A script that submits its next step knows only its own id, and means its delivery. */
static char *wait_for_deliveries(const char *dependencies, const struct slurm_table *queue)
{
    struct buffer changed = {0};
    const char *kind = dependencies;
    for (const char *at = dependencies; *at;) {
        size_t length = at > dependencies && at[-1] == ':' && !text_starts(kind, "after:")
                            ? strspn(at, DIGITS)
                            : 0;
        AUTO_FREE char *name = text_format(VIA_DELIVER_PREFIX "%.*s", (int)length, at);
        size_t row = 0;
        while (row < queue->count && !text_equal(queue->rows[row].cells[OWN_JOB_NAME], name))
            row++;
        if (row < queue->count)
            buffer_add_text(&changed, queue->rows[row].cells[OWN_JOB_ARRAY_ID]);
        else
            buffer_add(&changed, at, MAX(length, 1));
        kind = strchr(",?", *at) ? at + 1 : kind;
        at += MAX(length, 1);
    }
    return buffer_take(&changed);
}

void via_options_describe(const struct submission *submission, struct spool *spool)
{
    const char *array = submission_value(submission, "array");
    const char *limit = array ? strchr(array, '%') : NULL;
    uint64_t at_once = 0;
    text_to_number(limit ? limit + 1 : NULL, &at_once);
    *spool = (struct spool){.cluster = slurm_config_value("ClusterName"),
                            .partition = text_copy(settings_via(&submission->settings)),
                            .account = text_copy(submission_value(submission, "account")),
                            .job_name = text_copy(submission_value(submission, "job-name")),
                            .work_dir = text_copy(submission->work_dir),
                            .array = array ? text_slice(array, strcspn(array, "%")) : NULL,
                            .ahead = (unsigned)MIN(at_once ?: MOST_AHEAD, MOST_AHEAD)};
    settings_export(&submission->settings, ORIGIN_COMMAND_LINE, &spool->settings);
}

/* A job of the same name is not over until it is delivered, by a job with that name as its comment.
 */
static void add_singleton(const struct spool *spool, const struct slurm_table *queue,
                          struct strings *dependencies)
{
    for (size_t i = 0; i < queue->count; i++) {
        const char *const *cells = queue->rows[i].cells;
        const char *id = cells[OWN_JOB_ARRAY_ID];
        bool delivers = text_starts(cells[OWN_JOB_NAME], VIA_DELIVER_PREFIX);
        AUTO_FREE char *dependency = text_format("afterany:%s", id);
        if (text_equal(cells[delivers ? OWN_JOB_COMMENT : OWN_JOB_NAME], spool->job_name) &&
            !text_equal(id, spool->ids[VIA_USER]) && !strings_contain(dependencies, dependency))
            strings_add(dependencies, dependency);
    }
}

/* The inputs may be what the user's job was waiting for, so the job that fetches waits instead. */
static int add_dependency(const char *asked, struct spool *spool, struct strings *argv,
                          struct error *error)
{
    AUTO_SLURM_TABLE struct slurm_table queue = {0};
    if (query_own_jobs(&queue, error) < 0)
        return error_prefix(error, "--dependency=%s", asked);
    AUTO_FREE char *all = wait_for_deliveries(asked, &queue);
    AUTO_STRINGS struct strings given = {0};
    AUTO_STRINGS struct strings dependencies = {0};
    AUTO_STRINGS struct strings by_task = {0};
    strings_split(&given, all, ",");
    for (size_t i = 0; i < given.count; i++) {
        const char *dependency = given.items[i];
        bool has_choices = strchr(dependency, '?');
        if (has_choices && strstr(dependency, "singleton"))
            return error_set(error, "with --via, singleton cannot be one of several choices");
        if (text_equal(dependency, "singleton"))
            add_singleton(spool, &queue, &dependencies);
        else
            strings_add(&dependencies, dependency);
        if (!has_choices && text_starts(dependency, "aftercorr:"))
            strings_add(&by_task, dependency);
    }
    spool->dependency = by_task.count ? strings_join(&by_task, ",") : NULL;
    AUTO_FREE char *list = strings_join(&dependencies, ",");
    if (*list)
        strings_take(argv, text_format("--dependency=%s", list));
    return 0;
}

static void pass_on(const struct submission *submission, const char *names, struct strings *argv)
{
    AUTO_STRINGS struct strings list = {0};
    strings_split(&list, names, " ");
    for (size_t i = 0; i < list.count; i++) {
        const char *value = submission_value(submission, list.items[i]);
        if (value)
            strings_take(argv, text_format("--%s%s%s", list.items[i], *value ? "=" : "", value));
    }
}

int via_options_add(const struct submission *submission, struct spool *spool, enum via_job job,
                    struct strings *argv, struct error *error)
{
    static const char *const PREFIXES[] = {[VIA_FETCH] = VIA_FETCH_PREFIX,
                                           [VIA_DELIVER] = VIA_DELIVER_PREFIX,
                                           [VIA_TIDY] = VIA_TIDY_PREFIX};
    strings_split(argv, "--parsable --nodes=1 --ntasks=1 --requeue", " ");
    strings_take(argv, text_format("--partition=%s", spool->partition));
    strings_take(argv, text_format("--job-name=%s%s", PREFIXES[job], spool->ids[VIA_USER]));
    /* By this, `sstage recover` finds the spool. */
    strings_take(argv,
                 text_format("--chdir=%s", job == VIA_TIDY ? spool->directory : spool->work_dir));
    pass_on(submission, "account wckey export export-file get-user-env", argv);
    if (job != VIA_DELIVER)
        strings_add(argv, "--output=/dev/null");
    if (job != VIA_FETCH)
        strings_take(argv, text_format("--dependency=afterany:%s", spool->ids[job - 1]));
    if (job == VIA_DELIVER) {
        pass_on(submission, "output error", argv);
        strings_add(argv, "--open-mode=append");
        strings_take(argv, text_format("--comment=%s", spool->job_name));
    }
    if (spool->array && job != VIA_TIDY)
        strings_take(argv, job == VIA_FETCH
                               ? text_format("--array=%s%%%u", spool->array, spool->ahead)
                               : text_format("--array=%s", spool->array));
    if (job != VIA_FETCH)
        return 0;
    strings_add(argv, "--hold");
    pass_on(submission, "begin kill-on-invalid-dep", argv);
    const char *asked = submission_value(submission, "dependency");
    return asked && *asked ? add_dependency(asked, spool, argv, error) : 0;
}

void via_options_environment(struct strings *environment)
{
    static const char *const NEEDED[] = {
        "SLURM_CONF=", "SLURM_CONF_SERVER=", "SLURM_JWT=", "SLURM_SACK_SOCKET="};
    for (char **variable = environ; *variable; variable++) {
        bool stays = !text_starts(*variable, "SBATCH_") && !text_starts(*variable, "SLURM_");
        for (size_t i = 0; i < COUNT_OF(NEEDED); i++)
            stays |= text_starts(*variable, NEEDED[i]);
        if (stays)
            strings_add(environment, *variable);
    }
}
