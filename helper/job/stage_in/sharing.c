#include "job/stage_in/sharing.h"

#include "common/path.h"
#include "job/nodes/leader.h"
#include "job/stage_in/partition.h"

void sharing_init(struct sharing *sharing, struct job *job)
{
    *sharing = (struct sharing){job, sharing->key, sharing->leader_host};
    serve_init(&sharing->server, &job->engine);
}

unsigned sharing_listen(struct sharing *sharing)
{
    sharing_end(sharing);
    return serve_start(&sharing->server, sharing->key, &(struct error){0});
}

void sharing_set_manifests(struct sharing *sharing, struct buffer *manifests)
{
    sharing->manifests = *manifests;
    *manifests = (struct buffer){0};
    serve_manifests(&sharing->server, &sharing->manifests);
}

/* The step after the last stands for the first node. */
static struct peer read_parent(const struct sharing *sharing, struct json_object *part, size_t step)
{
    const struct strings *nodes = &sharing->job->identity.nodes;
    size_t own = json_number(part, SHARING_NUMBER);
    size_t number =
        step < layout_step_count(nodes->count) ? layout_parent(own, nodes->count, step) : 0;
    struct json_object *address =
        json_object_array_get_idx(json_member(part, SHARING_PARENTS, json_type_array), step);
    return (struct peer){number, nodes->items[number],
                         number == 0 ? sharing->leader_host : json_text(address, "host"),
                         (unsigned)json_number(address, "port")};
}

static int fetch_manifests(const struct sharing *sharing, struct json_object *part, size_t step,
                           struct buffer *manifests, struct error *error)
{
    const struct job *job = sharing->job;
    const struct settings *settings = &job->plan.settings;
    struct peer parent = read_parent(sharing, part, step);
    return peer_fetch_manifests(&parent, sharing->key,
                                parent.number ? peer_patience(settings) : settings->stall_seconds,
                                job->should_stop, job->stop_context, manifests, error);
}

int sharing_get_manifests(struct sharing *sharing, const struct frame *request, struct error *error)
{
    struct json_object *part = json_member(request->head, SHARING_KEY, json_type_object);
    size_t length = json_number(part, SHARING_MANIFESTS);
    size_t leader = layout_step_count(sharing->job->identity.nodes.count);
    size_t parent = layout_step_in_tree(json_number(part, SHARING_NUMBER));
    struct buffer manifests = {0};
    if (!part || sharing->manifests.data)
        return 0;
    if (length > 0 && length <= request->body.length)
        buffer_add(&manifests, request->body.data, length);
    else if (fetch_manifests(sharing, part, parent, &manifests, error) < 0 &&
             fetch_manifests(sharing, part, leader, &manifests, error) < 0)
        return error_prefix(error, "cannot get the list of inputs from the job's first node");
    sharing_set_manifests(sharing, &manifests);
    return 0;
}

static struct manifest *read_manifests(const struct sharing *sharing)
{
    size_t count = sharing->job->plan.count;
    struct manifest *manifests = memory_new(count * sizeof(*manifests));
    partition_read(&sharing->manifests, manifests, count);
    return manifests;
}

struct json_object *sharing_survey(const struct sharing *sharing, const struct cache *cache)
{
    struct job *job = sharing->job;
    AUTO_FREE struct manifest *manifests = read_manifests(sharing);
    struct json_object *survey = json_object_new_array();
    for (size_t rule = 0; rule < job->plan.count; rule++) {
        uint64_t bytes = 0;
        for (struct manifest_entry entry; manifest_next(&manifests[rule], &entry);)
            if (manifest_may_share(&entry) &&
                cache_hooks_has(cache, &job->engine, &job->plan.routes[rule], &entry))
                bytes += entry.size;
        json_object_array_add(survey, json_object_new_uint64(bytes));
    }
    return survey;
}

static void make_layout(struct sharing *sharing, struct json_object *part)
{
    const struct job_plan *plan = &sharing->job->plan;
    size_t node_count = sharing->job->identity.nodes.count;
    struct json_object *readers = json_member(part, SHARING_READERS, json_type_object);
    AUTO_FREE struct manifest *manifests = read_manifests(sharing);
    AUTO_FREE struct layout_rule *rules = memory_new(plan->count * sizeof(*rules));
    AUTO_FREE bool *marks = memory_new(plan->count * node_count);
    for (size_t i = 0; i < plan->count; i++) {
        AUTO_FREE char *key = text_format("%zu", i);
        bool *own_marks = marks + i * node_count;
        bool has_marks = request_get_flags(readers, key, own_marks, node_count);
        if (has_marks || json_flag(readers, key))
            rules[i] = (struct layout_rule){manifests[i],
                                            rule_option(plan->routes[i].rule, OPTION_EXTRACT),
                                            has_marks ? own_marks : NULL};
    }
    layout_init(&sharing->layout, rules, plan->count, json_number(part, SHARING_NUMBER),
                node_count);
}

void sharing_begin(struct sharing *sharing, struct json_object *part, struct transfer *transfers,
                   struct reservation_client *space, const struct cache *cache)
{
    struct job *job = sharing->job;
    const struct layout *layout = &sharing->layout;
    make_layout(sharing, part);
    AUTO_FREE bool *is_cached = memory_new(layout->file_count);
    for (size_t i = 0; i < layout->file_count; i++)
        is_cached[i] = cache_hooks_has(
            cache, &job->engine, &job->plan.routes[layout->files[i].rule], &layout->files[i].entry);
    holdings_init(&sharing->holdings, layout, job->plan.routes, space);
    arrivals_init(&sharing->arrivals, &sharing->holdings, transfers, job->plan.count, is_cached);
    serve_holdings(&sharing->server, &sharing->holdings);

    size_t steps = layout_step_count(layout->node_count);
    sharing->parents = memory_new(steps * sizeof(*sharing->parents));
    for (size_t step = 0; step < steps; step++)
        sharing->parents[step] = read_parent(sharing, part, step);
    sharing->receivers =
        receive_start(&sharing->arrivals, sharing->parents, sharing->key, &job->engine);
}

int sharing_finish(struct sharing *sharing, struct transfer *transfers, struct error *error)
{
    arrivals_end(&sharing->arrivals);
    sharing->failure = receive_finish(sharing->receivers);
    packed_file_stop_writing(&sharing->holdings.packed);
    sharing->damage = sharing->arrivals.damage;
    arrivals_free(&sharing->arrivals);
    if (!sharing->damage.is_found)
        return 0;
    const struct shared_file *file = &sharing->layout.files[sharing->damage.file];
    const struct location *source = &transfers[file->rule].route->source;
    AUTO_FREE char *path = path_join(source->path, file->entry.name);
    AUTO_FREE char *url = location_url(source, path);
    error_set(error, "the copy of %s on %s is damaged, so its disk or memory may be failing", url,
              sharing->job->identity.nodes.items[sharing->damage.node]);
    leader_fail_transfer(&transfers[file->rule], error);
    return -1;
}

/* The file is a link to the cache's entry, and an entry that can be written counts as altered. */
void sharing_distrust_cache(struct sharing *sharing, size_t file)
{
    if (file >= sharing->layout.file_count || !sharing->holdings.files[file].is_cached)
        return;
    AUTO_FREE char *path = holdings_path(&sharing->holdings, &sharing->layout.files[file]);
    struct stat status;
    if (stat(path, &status) == 0)
        chmod(path, (status.st_mode & ACCESSPERMS) | S_IWUSR);
}

void sharing_end(struct sharing *sharing)
{
    serve_stop(&sharing->server);
    if (sharing->parents)
        holdings_free(&sharing->holdings);
    layout_free(&sharing->layout);
    buffer_free(&sharing->manifests);
    free(sharing->parents);
    free(sharing->failure);
    sharing_init(sharing, sharing->job);
}
