#include "slurm/query.h"

#include "common/clock.h"
#include "common/slurm/slurm_config.h"

#include <string.h>
#include <unistd.h>

#define TIMEOUT 60.0

double query_deadline(void)
{
    return clock_monotonic() + TIMEOUT;
}

int query_node_names(const char *list, struct strings *names, struct error *error)
{
    AUTO_BUFFER struct buffer output = {0};
    if (slurm_command_run((const char *[]){"scontrol", "show", "hostnames", list, NULL},
                          query_deadline(), &output, error) < 0)
        return -1;
    strings_split(names, buffer_text(&output), "\n");
    return 0;
}

bool query_state_has_ended(const char *state)
{
    static const char *const ENDS[] = {"COMPLETED", "FAILED",    "CANCELLED",
                                       "TIMEOUT",   "NODE_FAIL", "PREEMPTED",
                                       "BOOT_FAIL", "DEADLINE",  "OUT_OF_MEMORY"};
    for (size_t i = 0; i < COUNT_OF(ENDS); i++)
        if (text_equal(state, ENDS[i]))
            return true;
    return false;
}

bool query_controller_is_down(void)
{
    AUTO_BUFFER struct buffer output = {0};
    struct error ignored;
    slurm_command_run((const char *[]){"scontrol", "ping", NULL}, query_deadline(), &output,
                      &ignored);
    return strstr(buffer_text(&output), "DOWN") && !strstr(buffer_text(&output), "UP");
}

int query_queued_job(struct slurm_table *table, const char *job, const char *columns,
                     struct error *error)
{
    /* squeue fails for one job that it does not know, but not for a list, which costs more. */
    AUTO_FREE char *list = text_format("%s,%s", job, job);
    const char *const choices[] = {job, list};
    for (size_t i = 0; i < COUNT_OF(choices); i++)
        if (slurm_table_read(
                table, (const char *[]){"squeue", "-r", "--states=all", "-j", choices[i], NULL},
                columns, query_deadline(), error) == 0)
            return 0;
    return error_prefix(error, "cannot ask Slurm's controller about job %s", job);
}

static bool lacks_accounting(void)
{
    AUTO_BUFFER struct buffer output = {0};
    struct error ignored;
    if (slurm_config_is_here()) {
        AUTO_FREE char *cluster = slurm_config_value("ClusterName");
        return cluster && !slurm_config_mentions("AccountingStorageType", "slurmdbd");
    }
    return slurm_command_run((const char *[]){"scontrol", "show", "config", NULL}, query_deadline(),
                             &output, &ignored) == 0 &&
           !strstr(buffer_text(&output), "accounting_storage/slurmdbd");
}

int query_accounted_job(struct slurm_table *table, const char *job, const char *columns,
                        struct error *error)
{
    if (slurm_table_read(table, (const char *[]){"sacct", "-XD", "-j", job, NULL}, columns,
                         query_deadline(), error) == 0 ||
        lacks_accounting())
        return 0;
    return error_prefix(error, "cannot ask Slurm's accounting about job %s", job);
}

int query_own_jobs(struct slurm_table *table, struct error *error)
{
    AUTO_FREE char *user = text_format("--user=%u", getuid());
    return slurm_table_read(table, (const char *[]){"squeue", "--all", user, NULL},
                            "JobID,ArrayJobID,Name,Comment", query_deadline(), error);
}
