#include "job/stage_in/sharing_leader.h"

#include "common/message.h"
#include "job/nodes/leader.h"

#include <sys/param.h>

/* Manifests of this size cost the leader less to send to each node than a tree would take. */
#define SMALL_MANIFESTS (32 * KIB)

static void add_address(struct sharing_leader *leader, const char *host, uint64_t port)
{
    struct json_object *address = json_object_new_object();
    json_set_text(address, "host", host);
    json_set_number(address, "port", port);
    json_object_array_add(leader->addresses, address);
}

void sharing_leader_start(struct sharing_leader *leader, struct job *job, bool has_inputs)
{
    *leader = (struct sharing_leader){.own.key = supervisor_key(job->fanout->supervisor)};
    sharing_init(&leader->own, job);
    unsigned port =
        has_inputs && job->plan.settings.shares_inputs ? sharing_listen(&leader->own) : 0;
    if (!port)
        return;
    leader->addresses = json_object_new_array();
    leader->readers = json_object_new_object();
    add_address(leader, NULL, port);
    AUTO_JSON struct json_object *request =
        leader_new_request(&job->plan, &job->journal, REQUEST_LISTEN);
    leader_request_all(job, request);
}

/* A follower that fails here fails stage-in too, and is named then. */
void sharing_leader_collect_ports(struct sharing_leader *leader)
{
    struct job *job = leader->own.job;
    if (!leader->addresses)
        return;
    leader_wait(job, &(struct error){0});
    for (size_t i = 0; i < job->fanout->count; i++) {
        AUTO_FREE char *host = supervisor_address(job->fanout->supervisor, i);
        add_address(leader, host, json_number(job->fanout->followers[i].reply.head, SHARING_PORT));
    }
}

static bool sends_manifests(const struct sharing_leader *leader)
{
    return leader->own.manifests.length <= SMALL_MANIFESTS;
}

struct json_object *sharing_leader_describe(const struct sharing_leader *leader, size_t node)
{
    if (!leader->addresses)
        return NULL;
    size_t count = leader->own.job->identity.nodes.count;
    size_t steps = layout_step_count(count);
    struct json_object *parents = json_object_new_array();
    for (size_t step = 0; step <= steps; step++)
        json_object_array_add(
            parents, json_object_get(json_object_array_get_idx(
                         leader->addresses, step < steps ? layout_parent(node, count, step) : 0)));
    struct json_object *part = json_object_new_object();
    json_set_number(part, SHARING_NUMBER, node);
    json_object_object_add(part, SHARING_PARENTS, parents);
    json_object_object_add(part, SHARING_READERS, json_object_get(leader->readers));
    if (sends_manifests(leader))
        json_set_number(part, SHARING_MANIFESTS, leader->own.manifests.length);
    return part;
}

void sharing_leader_request(struct sharing_leader *leader, enum request_kind kind,
                            struct partition *partition)
{
    struct job *job = leader->own.job;
    const struct buffer *manifests = !leader->addresses        ? &partition->shared
                                     : sends_manifests(leader) ? &leader->own.manifests
                                                               : NULL;
    for (size_t i = 0; i < job->fanout->count; i++) {
        AUTO_JSON struct json_object *request = leader_new_request(&job->plan, &job->journal, kind);
        if (leader->addresses)
            json_object_object_add(request, SHARING_KEY, sharing_leader_describe(leader, i + 1));
        fanout_request(job->fanout, i, request, manifests,
                       kind == REQUEST_STAGE_IN ? &partition->own[i + 1] : NULL);
    }
}

static uint64_t count_bytes(struct manifest manifest)
{
    uint64_t bytes = 0;
    for (struct manifest_entry entry; manifest_next(&manifest, &entry);)
        bytes += manifest_may_share(&entry) ? entry.size : 0;
    return bytes;
}

/*
 * If some nodes have most of a rule in their caches, those that have the most supply all of it.
 * But an unpacked tree cannot supply its archive, so those that have the fewest read the source.
 */
static void choose_readers(struct sharing_leader *leader, size_t rule, struct manifest manifest,
                           struct json_object *own_survey)
{
    const struct fanout *fanout = leader->own.job->fanout;
    size_t count = fanout->count + 1;
    AUTO_FREE uint64_t *cached = memory_new(count * sizeof(*cached));
    uint64_t least = UINT64_MAX;
    uint64_t most = 0;
    for (size_t node = 0; node < count; node++) {
        struct json_object *survey = node == 0 || !own_survey
                                         ? own_survey
                                         : json_member(fanout->followers[node - 1].reply.head,
                                                       SHARING_SURVEY, json_type_array);
        cached[node] = survey ? json_object_get_uint64(json_object_array_get_idx(survey, rule)) : 0;
        least = MIN(least, cached[node]);
        most = MAX(most, cached[node]);
    }
    AUTO_FREE bool *reads = memory_new(count);
    bool extracts = rule_option(leader->own.job->plan.routes[rule].rule, OPTION_EXTRACT);
    for (size_t node = 0; node < count; node++)
        reads[node] = cached[node] == (extracts ? least : most);
    AUTO_FREE char *key = text_format("%zu", rule);
    uint64_t total = count_bytes(manifest);
    if (most <= (extracts ? 0 : total / 2))
        json_set_flag(leader->readers, key, true);
    else if (least < total)
        request_set_flags(leader->readers, key, reads, count);
}

void sharing_leader_plan(struct sharing_leader *leader, struct partition *partition,
                         const struct cache *cache)
{
    struct job *job = leader->own.job;
    if (!leader->addresses)
        return;
    sharing_set_manifests(&leader->own, &partition->shared);
    AUTO_FREE struct manifest *manifests = memory_new(job->plan.count * sizeof(*manifests));
    partition_read(&leader->own.manifests, manifests, job->plan.count);
    bool is_any_cached = false;
    for (size_t i = 0; i < job->plan.count; i++)
        is_any_cached |= manifests[i].length && rule_option(job->plan.routes[i].rule, OPTION_CACHE);
    AUTO_JSON struct json_object *own_survey = NULL;
    if (is_any_cached && cache) {
        sharing_leader_request(leader, REQUEST_SURVEY, partition);
        own_survey = sharing_survey(&leader->own, cache);
        leader_wait(job, &(struct error){0});
    }
    for (size_t i = 0; i < job->plan.count; i++)
        if (manifests[i].length)
            choose_readers(leader, i, manifests[i], own_survey);
}

static void tell_of_failures(const struct sharing *own)
{
    const struct job *job = own->job;
    const char *node = job->identity.node;
    const char *first = own->failure;
    size_t count = first != NULL;
    for (size_t i = 0; i < job->fanout->count; i++) {
        const struct fanout_node *follower = &job->fanout->followers[i];
        const char *failure = json_text(follower->reply.head, SHARING_FAILURE);
        if (failure && count++ == 0) {
            node = follower->node;
            first = failure;
        }
    }
    if (count > 0)
        message("%zu of %zu nodes turned to the source for what a peer was to send; %s gave up %s",
                count, job->identity.nodes.count, node, first);
}

void sharing_leader_conclude(struct sharing_leader *leader, bool has_failed)
{
    struct sharing *own = &leader->own;
    struct job *job = own->job;
    /* A node that fails is lost to its peers too, which would hide the cause. */
    if (!has_failed)
        tell_of_failures(own);
    uint64_t damaged = own->damage.is_found ? own->damage.file + 1 : 0;
    for (size_t i = 0; !damaged && i < job->fanout->count; i++)
        damaged = json_number(job->fanout->followers[i].reply.head, SHARING_DAMAGED_FILE);
    if (!damaged)
        return;
    AUTO_JSON struct json_object *request =
        leader_new_request(&job->plan, &job->journal, REQUEST_DISTRUST_CACHE);
    json_set_number(request, SHARING_DAMAGED_FILE, damaged);
    leader_request_all(job, request);
    sharing_distrust_cache(own, damaged - 1);
    leader_wait(job, &(struct error){0});
}

void sharing_leader_free(struct sharing_leader *leader)
{
    sharing_end(&leader->own);
    json_release(&leader->addresses);
    json_release(&leader->readers);
}
