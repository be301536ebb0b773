#include "slurm/requeue.h"

#include "common/units.h"
#include "slurm/query.h"

#include <stdlib.h>
#include <sys/param.h>

#define EXCLUDE_TRIES 3

#define JOB_COLUMNS "Partition,ReqNodes,Feature,Reservation,NumCPUs"
enum {
    JOB_PARTITION,
    JOB_REQUIRED,
    JOB_CONSTRAINT,
    JOB_RESERVATION,
    JOB_CPUS,
};

#define NODE_COLUMNS "NodeList,StateCompact,CPUs,Memory,Features,Gres"
enum {
    NODE_NAME,
    NODE_STATE,
    NODE_CPUS,
    NODE_MEMORY,
    NODE_FEATURES,
    NODE_GRES,
};

int requeue_check(const char *job, struct error *error)
{
    AUTO_SLURM_TABLE struct slurm_table answer = {0};
    if (slurm_table_read_job(&answer, job, "State,Requeue", query_deadline()) != 1)
        return error_set(error, "Slurm's controller does not answer");
    /* A requeue would bring back a job that is being cancelled. */
    if (!text_equal(answer.rows[0].cells[0], "RUNNING"))
        return error_set(error, "Slurm is ending it");
    if (!text_equal(answer.rows[0].cells[1], "1"))
        return error_set(error, "--no-requeue or JobRequeue=0 forbids that; submit with --requeue");
    return 0;
}

static uint64_t number(const struct slurm_row *row, int column)
{
    return strtoull(row->cells[column], NULL, 10);
}

/* Marks after the state tell of power saving, which is harmless, or of a node that is away. */
static bool takes_jobs(const char *state)
{
    static const char *const STATES[] = {"idle", "mix", "alloc", "comp", "plnd"};
    for (size_t i = 0; i < COUNT_OF(STATES); i++)
        if (text_starts(state, STATES[i]))
            return !text_ends(state, "*") && !text_ends(state, "$");
    return false;
}

/* Slurm cannot be asked where else a job could run, so a node must be as good as one that it has.
 */
static bool suits(const struct slurm_row *node, const struct slurm_row *own,
                  const struct slurm_row *job, uint64_t memory)
{
    return takes_jobs(node->cells[NODE_STATE]) &&
           number(node, NODE_CPUS) >= MIN(number(own, NODE_CPUS), number(job, JOB_CPUS)) &&
           number(node, NODE_MEMORY) >= MIN(number(own, NODE_MEMORY), memory / MIB) &&
           (!*job->cells[JOB_CONSTRAINT] ||
            text_equal(node->cells[NODE_FEATURES], own->cells[NODE_FEATURES])) &&
           (!*own->cells[NODE_GRES] || text_equal(node->cells[NODE_GRES], own->cells[NODE_GRES]));
}

static size_t count_others(const struct slurm_row *job, const char *own_name,
                           const struct strings *excluded, uint64_t memory)
{
    AUTO_SLURM_TABLE struct slurm_table nodes = {0};
    struct error ignored;
    slurm_table_read(&nodes,
                     (const char *[]){"sinfo", "--Node", "-p", job->cells[JOB_PARTITION], NULL},
                     NODE_COLUMNS, query_deadline(), &ignored);
    const struct slurm_row *own = NULL;
    for (size_t i = 0; i < nodes.count; i++)
        if (text_equal(nodes.rows[i].cells[NODE_NAME], own_name))
            own = &nodes.rows[i];
    size_t count = 0;
    for (size_t i = 0; own && i < nodes.count; i++)
        count += !strings_contain(excluded, nodes.rows[i].cells[NODE_NAME]) &&
                 suits(&nodes.rows[i], own, job, memory);
    return count;
}

static bool read_names(const char *list, struct strings *names)
{
    struct error ignored;
    return !*list || query_node_names(list, names, &ignored) == 0;
}

char *requeue_exclusion(const char *job, const struct strings *nodes, size_t needed,
                        uint64_t memory)
{
    AUTO_SLURM_TABLE struct slurm_table answer = {0};
    AUTO_STRINGS struct strings required = {0};
    AUTO_STRINGS struct strings excluded = {0};
    if (nodes->count == 0 || slurm_table_read_job(&answer, job, JOB_COLUMNS, query_deadline()) != 1)
        return NULL;
    const struct slurm_row *row = &answer.rows[0];
    /* This column has no long name. */
    AUTO_BUFFER struct buffer output = {0};
    struct error ignored;
    if (slurm_command_run((const char *[]){"squeue", "-ho%x", "-j", job, NULL}, query_deadline(),
                          &output, &ignored) < 0)
        return NULL;
    const char *own = buffer_text(&output);
    if (*row->cells[JOB_RESERVATION] || !read_names(row->cells[JOB_REQUIRED], &required) ||
        !read_names(own, &excluded))
        return NULL;
    for (size_t i = 0; i < nodes->count; i++)
        if (strings_contain(&required, nodes->items[i]))
            return NULL;
    strings_append(&excluded, nodes);
    if (count_others(row, nodes->items[0], &excluded, memory) < needed)
        return NULL;
    AUTO_FREE char *added = strings_join(nodes, ",");
    return text_format("%s%s%s", own, *own ? "," : "", added);
}

int requeue_now(const char *job, struct error *error)
{
    AUTO_BUFFER struct buffer output = {0};
    struct error ignored;
    if (slurm_command_run((const char *[]){"scontrol", "requeue", job, NULL}, query_deadline(),
                          &output, error) == 0)
        return 0;
    /* The signal that follows a requeue can end the command before it has its answer. */
    return requeue_check(job, &ignored) < 0 && !query_controller_is_down() ? 0 : -1;
}

int requeue_exclude(const char *job, const char *exclusion, struct error *error)
{
    AUTO_FREE char *id = text_format("JobId=%s", job);
    AUTO_FREE char *nodes = text_format("ExcNodeList=%s", exclusion);
    /* That signal can reach this command too. */
    for (int tries = 0; tries < EXCLUDE_TRIES; tries++) {
        AUTO_BUFFER struct buffer output = {0};
        if (slurm_command_run((const char *[]){"scontrol", "update", id, nodes, NULL},
                              query_deadline(), &output, error) == 0)
            return 0;
    }
    return -1;
}
