#include "job/stage_out/output_set.h"

#include "common/clock.h"
#include "job/changes/changes.h"
#include "job/changes/decision.h"
#include "rpc/fanout.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define KEY_DIGITS 16

/* One of the records of REQUEST_COMPARE. */
struct content {
    const char *record;
    size_t node;
};

static int by_record(const void *left, const void *right)
{
    return strcmp(((const struct content *)left)->record, ((const struct content *)right)->record);
}

static const char *description_of(const struct content *content)
{
    return strchrnul(content->record, ' ');
}

static const char *path_of(const struct content *content)
{
    const char *description = description_of(content);
    const char *space = *description ? strchr(description + 1, ' ') : NULL;
    return space ? space + 1 : description;
}

static size_t rule_of(const struct job_plan *plan, const struct content *content)
{
    return strtoul(strchrnul(content->record, ',') + 1, NULL, 16) % plan->count;
}

static void note_clash(struct output_set *outputs, const struct content *first,
                       const struct content *second)
{
    struct job *job = outputs->round.job;
    size_t rules[] = {rule_of(&job->plan, first), rule_of(&job->plan, second)};
    struct error error;
    if (text_equal(path_of(first), path_of(second)) && first->node != second->node) {
        error_set(
            &error,
            "%s differs between %s and %s; give each node's file its own name, or put %%N in to=",
            path_of(first), job->identity.nodes.items[MIN(first->node, second->node)],
            job->identity.nodes.items[MAX(first->node, second->node)]);
    } else {
        const struct location *target = &job->plan.routes[rules[0]].target;
        AUTO_FREE char *url = location_url(target, target->path);
        error_set(
            &error,
            "%s and %s differ, and would land on one name at %s; give each its own to=, which "
            "ends in / if it is a directory",
            path_of(first), path_of(second), url);
    }
    if (!outputs->round.script_runs && !journal_field(&job->journal, FIELD_UNDELIVERABLE))
        journal_set(&job->journal, FIELD_UNDELIVERABLE, true);
    for (size_t i = 0; i < COUNT_OF(rules); i++)
        if (!outputs->clashes[rules[i]])
            *(outputs->clashes[rules[i]] = memory_new(sizeof(error))) = error;
}

/* Each node that runs the program rewrites it, and any node's will do. */
static bool is_cache_file(const struct content *content)
{
    AUTO_FREE char *path = text_format("/%s", path_of(content));
    return decision_is_cache_file(path);
}

static void find_clashes(struct output_set *outputs, const struct buffer *replies)
{
    AUTO_FREE struct content *contents = NULL;
    size_t count = 0;
    for (size_t node = 0; node < outputs->duplicates.node_count; node++)
        for (size_t at = 0; at < replies[node].length; at += strlen(replies[node].data + at) + 1)
            if (strchr(replies[node].data + at, ','))
                *ARRAY_APPEND(contents, count) = (struct content){replies[node].data + at, node};
    if (contents)
        qsort(contents, count, sizeof(*contents), by_record);
    for (size_t first = 0, i = 1; i < count; i++) {
        const char *description = description_of(&contents[first]);
        if (strncmp(contents[first].record, contents[i].record, KEY_DIGITS) != 0)
            first = i;
        else if (strncmp(description, description_of(&contents[i]),
                         (size_t)(path_of(&contents[first]) - description)) != 0 &&
                 !is_cache_file(&contents[first]))
            note_clash(outputs, &contents[first], &contents[i]);
    }
}

static bool has_lost_nodes(const struct fanout *fanout)
{
    for (size_t i = 0; fanout && i < fanout->count; i++)
        if (fanout->followers[i].lost)
            return true;
    return false;
}

bool output_set_may_go_on(const struct output_set *outputs, const struct transfer *transfer)
{
    const struct fanout *fanout = outputs->round.job->fanout;
    if (!transfer->failed)
        return true;
    /* A lost node's own failure is the only one that is not in some node's outcome. */
    for (size_t i = 0; fanout && i < fanout->count; i++)
        if (json_text(json_member(fanout->followers[i].reply.head, "outcome", json_type_object),
                      "error"))
            return false;
    AUTO_FREE char *own = text_format("%s: ", outputs->round.job->identity.node);
    return has_lost_nodes(fanout) && transfer->error.kind != ERROR_CANCELLED &&
           !text_starts(transfer->error.text, own);
}

/* Leaves each node's records in `replies`. */
static bool gather(struct output_set *outputs, enum request_kind kind, const struct buffer *given,
                   struct buffer *replies)
{
    struct step_result result;
    steps_run(&(struct step){kind, outputs->round}, given, replies, &result);
    decision_free(&result.decision);
    if (!output_set_may_go_on(outputs, &result.transfer))
        *(outputs->failure = memory_new(sizeof(struct error))) = result.transfer.error;
    return !outputs->failure;
}

void output_set_find(struct output_set *outputs, const struct round *round)
{
    struct job *job = round->job;
    size_t count = 1 + (job->fanout ? job->fanout->count : 0);
    *outputs = (struct output_set){*round, .clashes = memory_new(job->plan.count * sizeof(void *))};
    outputs->round.number = clock_nanoseconds();
    struct duplicates *duplicates = &outputs->duplicates;
    duplicates_init(duplicates, count);
    AUTO_FREE struct buffer *replies = memory_new(count * sizeof(*replies));

    bool listed = gather(outputs, REQUEST_LIST_OUTPUTS, duplicates->yielded, replies);
    for (size_t node = 0; node < count; node++) {
        duplicates_add(duplicates, (uint32_t)node, &replies[node]);
        buffer_free(&replies[node]);
    }
    duplicates_settle(duplicates);

    bool contested = false;
    for (size_t node = 0; node < count; node++)
        contested |= duplicates->contested[node].length > 0;
    if (listed && contested && gather(outputs, REQUEST_COMPARE, duplicates->contested, replies))
        find_clashes(outputs, replies);
    for (size_t node = 0; node < count; node++)
        buffer_free(&replies[node]);
    outputs->lacks_nodes = has_lost_nodes(job->fanout);
}

void output_set_step(const struct output_set *outputs, struct step step, struct step_result *result)
{
    step.round = outputs->round;
    step.lacks_nodes = outputs->lacks_nodes;
    const struct error *failure = outputs->failure
                                      ?: step.kind == REQUEST_CHECK_OVERWRITES
                                         ? NULL
                                         : outputs->clashes[step.rule];
    if (!failure) {
        steps_run(&step, outputs->duplicates.yielded, NULL, result);
        return;
    }
    *result = (struct step_result){
        .transfer = {&step.round.job->plan.routes[step.rule], .failed = true, .error = *failure}};
}

struct u64_map output_set_keys(const struct output_set *outputs)
{
    const struct duplicates *duplicates = &outputs->duplicates;
    struct u64_map keys = {0};
    for (size_t i = 0; i < duplicates->count; i++) {
        const struct candidate *candidate = &duplicates->all[i];
        bool wins = i == 0 || candidate->key != duplicates->all[i - 1].key;
        if (wins && !duplicates_is_removal(candidate->rank))
            u64_map_put(&keys, candidate->key, true);
    }
    return keys;
}

void output_set_free(struct output_set *outputs)
{
    if (!outputs->clashes)
        return;
    struct job *job = outputs->round.job;
    for (size_t i = 0; i < job->plan.count; i++)
        free(outputs->clashes[i]);
    free(outputs->clashes);
    free(outputs->failure);
    duplicates_free(&outputs->duplicates);
    changes_free(job->tracking.changes);
    *outputs = (struct output_set){0};
}
