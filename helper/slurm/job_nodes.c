#include "slurm/job_nodes.h"

#include "common/audit.h"
#include "common/path.h"
#include "slurm/query.h"

#include <stdlib.h>
#include <string.h>

static void add_nodes(struct job_nodes *found, const char *list, const char *partition,
                      const char *account)
{
    AUTO_STRINGS struct strings nodes = {0};
    struct error ignored;
    if (*list && !strchr(list, ' '))
        query_node_names(list, &nodes, &ignored);
    if (nodes.count == 0)
        return;
    struct node_group *site = NULL;
    for (size_t i = 0; i < found->count; i++)
        if (nodes.count > 1 ? found->groups[i].nodes.count > 1
                            : strings_contain(&found->groups[i].nodes, nodes.items[0]))
            site = &found->groups[i];
    if (!site) {
        site = ARRAY_APPEND(found->groups, found->count);
        *site = (struct node_group){{0}, text_copy(partition), text_copy(account)};
    }
    for (size_t i = 0; i < nodes.count; i++)
        if (!strings_contain(&site->nodes, nodes.items[i]))
            strings_add(&site->nodes, nodes.items[i]);
}

/* A run is passed over only if its final token says that no node keeps anything. */
static bool may_keep_on_node(const char *comments)
{
    AUTO_FREE char *state = audit_field(comments, "out");
    AUTO_FREE char *kept = audit_field(comments, "kept");
    return kept ? !text_equal(kept, "rescue-dir") : !state || text_equal(state, "running");
}

/* False if accounting knows nothing, or lags: a row then has no partition or node. */
static bool search_accounting(const char *job, struct job_nodes *found)
{
    AUTO_SLURM_TABLE struct slurm_table runs = {0};
    struct error ignored;
    slurm_table_read(&runs, (const char *[]){"sacct", "-XD", "-j", job, NULL},
                     "NodeList,Partition,Account,Comment,AdminComment", query_deadline(), &ignored);
    bool complete = runs.count > 0;
    for (size_t i = 0; i < runs.count; i++) {
        const char *const *cells = runs.rows[i].cells;
        AUTO_FREE char *comments = text_format("%s|%s", cells[3], cells[4]);
        if (!*cells[1] || strchr(cells[0], ' '))
            complete = false;
        else if (may_keep_on_node(comments))
            add_nodes(found, cells[0], cells[1], cells[2]);
    }
    return complete;
}

static bool has_moved(const struct strings *moved, const char *id, const char *attempt)
{
    AUTO_FREE char *start = text_format("%s.%s.", id, attempt);
    for (size_t i = 0; i < moved->count; i++)
        if (text_starts(path_name(moved->items[i]), start))
            return true;
    return false;
}

/* The controller knows only the last attempt, and its token may be out of date. */
static void search_controller(const char *job, const struct strings *moved, struct job_nodes *found)
{
    AUTO_SLURM_TABLE struct slurm_table runs = {0};
    slurm_table_read_job(&runs, job, "NodeList,Partition,Account,JobArrayID,RestartCnt",
                         query_deadline());
    for (size_t i = 0; i < runs.count; i++) {
        const char *const *cells = runs.rows[i].cells;
        if (!has_moved(moved, cells[3], cells[4]))
            add_nodes(found, cells[0], cells[1], cells[2]);
    }
}

struct job_nodes job_nodes_find(const char *job, const char *nodes, const struct strings *moved)
{
    struct job_nodes found = {0};
    if (nodes)
        add_nodes(&found, nodes, NULL, NULL);
    else if (!search_accounting(job, &found))
        search_controller(job, moved, &found);
    return found;
}

void job_nodes_free(struct job_nodes *found)
{
    for (size_t i = 0; i < found->count; i++) {
        strings_free(&found->groups[i].nodes);
        free(found->groups[i].partition);
        free(found->groups[i].account);
    }
    free(found->groups);
}
