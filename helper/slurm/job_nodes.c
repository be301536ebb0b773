#include "slurm/job_nodes.h"

#include "common/audit.h"
#include "common/path.h"
#include "slurm/query.h"

#include <stdlib.h>
#include <string.h>

static void note_failure(struct job_nodes *found, const struct error *error)
{
    found->is_partial = true;
    found->error = *error;
}

static void expand(struct job_nodes *found, const char *list, struct strings *nodes)
{
    struct error error;
    if (*list && !strchr(list, ' ') && query_node_names(list, nodes, &error) < 0)
        note_failure(found, &error);
}

static void add_nodes(struct job_nodes *found, struct strings nodes, const char *partition,
                      const char *account)
{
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

/* A directory that has moved stands for one run on one node, so its name is then blanked. */
static bool claim(struct strings *moved, const char *start, const char *node)
{
    AUTO_FREE char *end = text_format(".%s", node);
    for (size_t i = 0; i < moved->count; i++)
        if (text_starts(path_name(moved->items[i]), start) && text_ends(moved->items[i], end)) {
            *moved->items[i] = '\0';
            return true;
        }
    return false;
}

enum {
    COLUMN_NODES,
    COLUMN_PARTITION,
    COLUMN_ACCOUNT,
    COLUMN_ID,
    COLUMN_COMMENT, /* from the controller, the attempt instead */
    COLUMN_ADMIN_COMMENT,
};

/* If the token says that the run has moved and none of it is there, it has been recovered. */
static void add_run(struct job_nodes *found, const char *const *cells, const char *start,
                    struct strings *moved, bool token_says_moved)
{
    AUTO_STRINGS struct strings nodes = {0};
    AUTO_STRINGS struct strings remaining = {0};
    expand(found, cells[COLUMN_NODES], &nodes);
    for (size_t i = 0; i < nodes.count; i++)
        if (!claim(moved, start, nodes.items[i]))
            strings_add(&remaining, nodes.items[i]);
    if (!token_says_moved || remaining.count < nodes.count)
        add_nodes(found, remaining, cells[COLUMN_PARTITION], cells[COLUMN_ACCOUNT]);
}

/* A run is passed over only if its final token says that it keeps nothing. */
static void add_accounted_run(struct job_nodes *found, const char *const *cells,
                              struct strings *moved, bool takes_moved)
{
    AUTO_FREE char *comments =
        text_format("%s|%s", cells[COLUMN_COMMENT], cells[COLUMN_ADMIN_COMMENT]);
    AUTO_FREE char *state = audit_field(comments, "out");
    AUTO_FREE char *kept = audit_field(comments, "kept");
    AUTO_FREE char *start = text_format("%s.", cells[COLUMN_ID]);
    bool has_moved = text_equal(kept, AUDIT_IN_RESCUE_DIR) || text_equal(kept, AUDIT_IN_WORK_DIR);
    if (has_moved == takes_moved && (kept || !state || text_equal(state, "running")))
        add_run(found, cells, start, moved, has_moved);
}

/* False if accounting knows nothing, or lags: a row then has no partition or node. */
static bool search_accounting(const char *job, const struct strings *moved, struct job_nodes *found)
{
    AUTO_SLURM_TABLE struct slurm_table runs = {0};
    AUTO_STRINGS struct strings unclaimed = {0};
    struct error error;
    strings_append(&unclaimed, moved);
    if (query_accounted_job(&runs, job, "NodeList,Partition,Account,JobID,Comment,AdminComment",
                            &error) < 0)
        note_failure(found, &error);
    bool complete = runs.count > 0;
    /* A row does not say which attempt it is, so those that are known to have moved claim first. */
    for (size_t i = 0; i < 2 * runs.count; i++) {
        const char *const *cells = runs.rows[i % runs.count].cells;
        if (!*cells[COLUMN_PARTITION] || strchr(cells[COLUMN_NODES], ' '))
            complete = false;
        else
            add_accounted_run(found, cells, &unclaimed, i < runs.count);
    }
    return complete;
}

/* The controller knows only the last attempt, and its token may be out of date. */
static void search_controller(const char *job, const struct strings *moved, struct job_nodes *found)
{
    AUTO_SLURM_TABLE struct slurm_table runs = {0};
    AUTO_STRINGS struct strings unclaimed = {0};
    struct error error;
    strings_append(&unclaimed, moved);
    if (query_queued_job(&runs, job, "NodeList,Partition,Account,JobArrayID,RestartCnt", &error) <
        0)
        note_failure(found, &error);
    for (size_t i = 0; i < runs.count; i++) {
        const char *const *cells = runs.rows[i].cells;
        AUTO_FREE char *start = text_format("%s.%s.", cells[COLUMN_ID], cells[COLUMN_COMMENT]);
        add_run(found, cells, start, &unclaimed, false);
    }
}

void job_nodes_work_dirs(const char *job, struct strings *work_dirs)
{
    AUTO_SLURM_TABLE struct slurm_table accounted = {0};
    AUTO_SLURM_TABLE struct slurm_table queued = {0};
    struct error ignored;
    slurm_table_read(&accounted, (const char *[]){"sacct", "-XD", "-j", job, NULL}, "WorkDir",
                     query_deadline(), &ignored);
    slurm_table_read_job(&queued, job, "WorkDir", query_deadline());
    for (size_t i = 0; i < accounted.count + queued.count; i++) {
        const char *path =
            (i < accounted.count ? accounted.rows[i] : queued.rows[i - accounted.count]).cells[0];
        if (*path == '/' && !strings_contain(work_dirs, path))
            strings_add(work_dirs, path);
    }
}

struct job_nodes job_nodes_find(const char *job, const char *nodes, const struct strings *moved)
{
    struct job_nodes found = {0};
    AUTO_STRINGS struct strings named = {0};
    expand(&found, FIRST_OF(nodes, ""), &named);
    if (nodes)
        add_nodes(&found, named, NULL, NULL);
    else if (!search_accounting(job, moved, &found))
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
