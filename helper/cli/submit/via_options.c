#include "cli/submit/via_options.h"

#include "common/plugin_protocol.h"
#include "common/slurm/slurm_config.h"
#include "slurm/query.h"

#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#define MOST_AHEAD 16

/* A script that submits its next step knows only its own id, and means its delivery. */
static char *wait_for_deliveries(const char *dependencies)
{
    AUTO_FREE char *user = text_format("--user=%u", getuid());
    AUTO_SLURM_TABLE struct slurm_table queue = {0};
    if (*dependencies)
        slurm_table_read(&queue, (const char *[]){"squeue", "--all", user, NULL}, "ArrayJobID,Name",
                         query_deadline(), &(struct error){0});
    struct buffer changed = {0};
    const char *kind = dependencies;
    for (const char *at = dependencies; *at;) {
        size_t length = at > dependencies && at[-1] == ':' && !text_starts(kind, "after:")
                            ? strspn(at, DIGITS)
                            : 0;
        AUTO_FREE char *name = text_format(VIA_DELIVER_PREFIX "%.*s", (int)length, at);
        size_t row = 0;
        while (row < queue.count && !text_equal(queue.rows[row].cells[1], name))
            row++;
        if (row < queue.count)
            buffer_add_text(&changed, queue.rows[row].cells[0]);
        else
            buffer_add(&changed, at, MAX(length, 1));
        kind = strchr(",?", *at) ? at + 1 : kind;
        at += MAX(length, 1);
    }
    return buffer_take(&changed);
}

static void split_dependencies(const struct submission *submission, struct strings *dependencies)
{
    AUTO_FREE char *all =
        wait_for_deliveries(FIRST_OF(submission_value(submission, "dependency"), ""));
    strings_split(dependencies, FIRST_OF(all, ""), ",");
}

void via_options_describe(const struct submission *submission, struct spool *spool)
{
    const char *array = submission_value(submission, "array");
    const char *limit = array ? strchr(array, '%') : NULL;
    uint64_t at_once = 0;
    text_to_number(limit ? limit + 1 : NULL, &at_once);
    AUTO_STRINGS struct strings dependencies = {0};
    AUTO_STRINGS struct strings by_task = {0};
    split_dependencies(submission, &dependencies);
    for (size_t i = 0; i < dependencies.count; i++)
        if (text_starts(dependencies.items[i], "aftercorr:") && !strchr(dependencies.items[i], '?'))
            strings_add(&by_task, dependencies.items[i]);
    *spool = (struct spool){.cluster = slurm_config_value("ClusterName"),
                            .partition = text_copy(settings_via(&submission->settings)),
                            .account = text_copy(submission_value(submission, "account")),
                            .job_name = text_copy(submission_value(submission, "job-name")),
                            .work_dir = text_copy(submission->work_dir),
                            .array = array ? text_slice(array, strcspn(array, "%")) : NULL,
                            .dependency = by_task.count ? strings_join(&by_task, ",") : NULL,
                            .ahead = (unsigned)MIN(at_once ?: MOST_AHEAD, MOST_AHEAD)};
    settings_export(&submission->settings, ORIGIN_COMMAND_LINE, &spool->settings);
}

/* A job of the same name is not over until it is delivered, by a job with that name as its comment.
 */
static int add_singleton(const struct spool *spool, struct strings *dependencies,
                         struct error *error)
{
    AUTO_FREE char *user = text_format("--user=%u", getuid());
    AUTO_SLURM_TABLE struct slurm_table queue = {0};
    if (slurm_table_read(&queue, (const char *[]){"squeue", "--all", user, NULL},
                         "ArrayJobID,Name,Comment", query_deadline(), error) < 0)
        return error_prefix(error, "--dependency=singleton");
    for (size_t i = 0; i < queue.count; i++) {
        const char *const *cells = queue.rows[i].cells;
        const char *name = text_starts(cells[1], VIA_DELIVER_PREFIX) ? cells[2] : cells[1];
        AUTO_FREE char *dependency = text_format("afterany:%s", cells[0]);
        if (text_equal(name, spool->job_name) && !text_equal(cells[0], spool->ids[VIA_USER]) &&
            !strings_contain(dependencies, dependency))
            strings_add(dependencies, dependency);
    }
    return 0;
}

/* The inputs may be what the user's job was waiting for, so the job that fetches waits instead. */
static int add_dependency(const struct submission *submission, const struct spool *spool,
                          struct strings *argv, struct error *error)
{
    AUTO_STRINGS struct strings given = {0};
    AUTO_STRINGS struct strings dependencies = {0};
    split_dependencies(submission, &given);
    for (size_t i = 0; i < given.count; i++)
        if (strchr(given.items[i], '?') && strstr(given.items[i], "singleton"))
            return error_set(error, "with --via, singleton cannot be one of several choices");
        else if (!text_equal(given.items[i], "singleton"))
            strings_add(&dependencies, given.items[i]);
        else if (add_singleton(spool, &dependencies, error) < 0)
            return -1;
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

int via_options_add(const struct submission *submission, const struct spool *spool,
                    enum via_job job, struct strings *argv, struct error *error)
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
    return add_dependency(submission, spool, argv, error);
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
