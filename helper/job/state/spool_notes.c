#include "job/state/spool_notes.h"

#include "common/io.h"
#include "common/message.h"
#include "common/path.h"
#include "job/state/spool_task.h"
#include "plan/plan_json.h"
#include "plan/spooled_rules.h"
#include "stores/spool/spool_index.h"

#include <inttypes.h>
#include <unistd.h>

char *spool_notes_input_name(struct engine *engine, const struct route *route, struct error *error)
{
    if (route_read_list(route, error) < 0)
        return NULL;
    uint64_t listed = route->selection.list ? file_list_hash(route->selection.list) : 0;
    const struct store *store = registry_open(&engine->stores, &route->source, route->rule, error);
    return store ? text_format("%016" PRIx64 ".%016" PRIx64, spooled_rules_selection(route->rule),
                               spool_index_place(&route->source, store) ^ listed)
                 : NULL;
}

static int check_input(struct job *job, const struct route *route, struct error *error)
{
    AUTO_FREE char *name = spool_notes_input_name(&job->engine, route, error);
    if (!name)
        return -1;
    AUTO_FREE char *path = text_format("%s/" SPOOL_RECORDS "/%s", job->plan.expanded.spool, name);
    if (access(path, F_OK) == 0)
        return 0;
    error_set(error, "something else was fetched: with --via, a source or its server cannot depend "
                     "on the job's node, or on a variable that only this job has");
    if (route->selection.list)
        error_append(error, "; nor can %s change after the fetch",
                     file_list_path(route->selection.list));
    return rule_blame(route->rule, error);
}

static int save_result(const struct job *job, struct spool_result result, struct error *error)
{
    result.attempt = job->identity.attempt;
    const char *log = job->identity.logs.count ? job->identity.logs.items[0] : NULL;
    return spool_task_save_result(job->plan.expanded.spool, &result, log, error);
}

int spool_notes_begin(struct job *job, struct error *error)
{
    const char *task = job->plan.expanded.spool;
    if (!task)
        return 0;
    struct spool_fetch fetch = spool_task_read_fetch(task);
    free(fetch.attempt_id);
    if (fetch.state != FETCH_DONE)
        return error_set(error, "%s finds no inputs in %s: %s", job->identity.node, task,
                         job->identity.attempt > 0
                             ? "the spool goes when the jobs have ended, so submit again"
                             : "they were not fetched, or this node does not share that file "
                               "system; name another with --spool=");
    if (save_result(job, (struct spool_result){0}, error) < 0)
        return -1;
    for (const struct route *route = job->plan.routes; route < job->plan.routes + job->plan.count;
         route++)
        if (route->rule->kind == RULE_IN && route->rule->spool &&
            check_input(job, route, error) < 0)
            return -1;
    return 0;
}

/* An input tells the delivery what the script could see, and with which credentials to look. */
int spool_notes_save_rules(const struct job *job, struct error *error)
{
    for (size_t i = 0; i < job->plan.count; i++) {
        struct rule *rule = &job->plan.expanded.rules[i];
        if (!rule->spool || !location_can(route_remote(&job->plan.routes[i]), SCHEME_WRITES) ||
            (rule->kind != RULE_OUT && !job_is_leader_node(&job->identity)))
            continue;
        AUTO_FREE char *path = text_format("%s/" TASK_RULES "/%s", rule->spool, rule->spool_name);
        if (access(path, F_OK) == 0)
            continue;
        AUTO_JSON struct json_object *json = plan_to_json(&(struct plan){rule, 1});
        json_set_flag(json, "shared", job_shares_target(&job->plan, i));
        if (spool_task_save_json(path, json, error) < 0)
            return -1;
    }
    return 0;
}

int spool_notes_delete_all(const struct rule *rule, struct error *error)
{
    if (!rule->spool)
        return 0;
    AUTO_FREE char *path =
        text_format("%s/" TASK_RULES "/%s" TASK_DELETES_ALL, rule->spool, rule->spool_name);
    return io_save_file_synced(path, "", 0, error);
}

void spool_notes_result(const struct job *job, unsigned exit_status)
{
    const struct journal *journal = &job->journal;
    if (!job->plan.expanded.spool || !job_is_leader_node(&job->identity))
        return;
    bool is_complete = journal_field(journal, FIELD_COMPLETE);
    struct spool_result result = {
        .has_closed = true,
        .succeeded = journal_field(journal, FIELD_IN_STATE) == AUDIT_SKIPPED ||
                     (is_complete && journal_field(journal, FIELD_VERDICT) == VERDICT_SUCCESS),
        .keeps_due = !is_complete && journal_field(journal, FIELD_KEEP),
        .exit_status = exit_status};
    struct error error;
    if (path_is_directory(job->plan.expanded.spool) && save_result(job, result, &error) < 0)
        message("%s", error.text);
}
