#include "job/via/remove.h"

#include "common/message.h"
#include "common/path.h"
#include "engine/target_ops.h"
#include "job/changes/destination.h"
#include "job/changes/exclusion.h"
#include "job/via/send.h"

#include <string.h>

struct removing {
    struct waiting *waiting;
    const struct waiting_rule *rule;
    bool first;
    _Atomic uint64_t *count;
    struct u64_map written; /* the rule's keys, and their directories with a slash */
    struct strings unseen;  /* by the user's job */
};

static uint64_t hash_start(const char *key, size_t length)
{
    return text_hash(key, length, 0);
}

static void note_written(struct removing *removing)
{
    for (size_t i = 0; i < removing->rule->saved.count; i++) {
        const char *key = spool_index_plain_key(removing->rule->writes[i]);
        u64_map_put(&removing->written, hash_start(key, strlen(key)), true);
        for (const char *slash = key; (slash = strchr(slash, '/')); slash++)
            u64_map_put(&removing->written, hash_start(key, (size_t)(slash + 1 - key)), true);
    }
}

/* An object where a directory is to be, or one below the name of a file. */
static bool is_in_the_way(const struct removing *removing, const char *key)
{
    AUTO_FREE char *as_directory = text_format("%s/", key);
    bool is = u64_map_get(&removing->written, hash_start(as_directory, strlen(as_directory)));
    for (const char *slash = key; !is && (slash = strchr(slash, '/')); slash++)
        is = u64_map_get(&removing->written, hash_start(key, (size_t)(slash - key)));
    return is;
}

static int remove_key(struct removing *removing, const char *key, struct error *error)
{
    if (target_remove_path(&removing->waiting->job.engine, removing->rule->route, key, error) < 0)
        return -1;
    *removing->count += !text_ends(key, "/");
    return 0;
}

/* `delete` takes a file only if it is still as the job saw it. */
static int remove_recorded(void *context, size_t index, struct error *error)
{
    struct removing *removing = context;
    struct waiting *waiting = removing->waiting;
    const struct route *route = removing->rule->route;
    const struct spool_entry *entry = removing->rule->removals[index];
    const char *key = spool_index_plain_key(entry);
    if (is_in_the_way(removing, key) != removing->first)
        return 0;
    struct baseline baseline = spool_send_baseline(waiting, route, entry);
    struct destination found = {.finding = FOUND_KNOWN};
    if (rule_deletion(route->rule) != DELETE_ALL && !text_ends(key, "/") &&
        destination_look(&waiting->job, route, key, &baseline, &found, error) < 0)
        return error_prefix(error, "delete");
    /* What the job pushed, and then removed, would have replaced a file that it never saw. */
    bool is_ours = found.finding == FOUND_KNOWN ||
                   (found.finding == FOUND_OTHER && !baseline.version && !found.is_recent);
    if (is_ours && remove_key(removing, key, error) < 0)
        return -1;
    if (!is_ours && found.finding != FOUND_NOTHING) {
        AUTO_FREE char *url = location_url(&route->target, key);
        message("%s stays: the script removed it, but it has changed there since", url);
    }
    waiting_note_delivered(waiting, entry);
    return 0;
}

/* The marker, the place of another rule, and what an input's filters have kept from the script. */
static bool is_spared(const struct removing *removing, const char *path, bool is_directory)
{
    const struct job_plan *plan = &removing->waiting->job.plan;
    const struct route *own = removing->rule->route;
    for (const struct route *route = plan->routes; route < plan->routes + plan->count; route++) {
        const char *place = route_remote(route)->path;
        const char *inside = path_below(own->target.path, place);
        const char *name = path_below(place, path);
        if (route == own || !inside || !name || !exclusion_is_same_store(route, own))
            continue;
        if (route->rule->kind == RULE_IN
                ? !*inside && !selection_wants(&route->selection, name, is_directory)
                : *inside != '\0')
            return true;
    }
    return false;
}

/* The user's job has decided about every key that the spool knows. */
static void consider(struct removing *removing, uint64_t place, const char *key)
{
    const struct route *route = removing->rule->route;
    bool is_directory = text_ends(key, "/");
    AUTO_FREE char *path = text_slice(key, strlen(key) - is_directory);
    AUTO_FREE char *full = spool_index_key(place, route->target.scheme, key);
    const char *name = path_below(route->target.path, path);
    if (name && *name && !spool_index_find(removing->waiting->index, full) &&
        selection_wants(&route->selection, name, is_directory) &&
        !is_spared(removing, path, is_directory) && is_in_the_way(removing, key) == removing->first)
        strings_add(&removing->unseen, key);
}

static int find_unseen(struct removing *removing, struct error *error)
{
    struct engine *engine = &removing->waiting->job.engine;
    const struct route *route = removing->rule->route;
    const struct store *store = registry_open(&engine->stores, &route->target, route->rule, error);
    if (!store)
        return -1;
    AUTO_FREE char *prefix = text_format("%s/", route->target.path);
    struct page page = {0};
    int result;
    do {
        result = target_list(engine, route, prefix, &page, error);
        for (size_t i = 0; result == 0 && i < page.count; i++)
            consider(removing, spool_index_place(&route->target, store), page.entries[i].key);
    } while (result == 0 && page.cursor);
    page_free(&page);
    return result;
}

static int remove_unseen(void *context, size_t index, struct error *error)
{
    struct removing *removing = context;
    return remove_key(removing, removing->unseen.items[index], error);
}

int spool_remove(struct waiting *waiting, const struct waiting_rule *rule, bool first,
                 _Atomic uint64_t *count, struct error *error)
{
    struct engine *engine = &waiting->job.engine;
    if (rule->removal_count == 0 && !rule->deletes_all)
        return 0;
    struct removing removing = {waiting, rule, first, count};
    note_written(&removing);
    int result = engine_for_each(engine, rule->route, rule->removal_count, remove_recorded,
                                 &removing, error);
    if (result == 0 && rule->deletes_all)
        result = find_unseen(&removing, error) < 0
                     ? -1
                     : engine_for_each(engine, rule->route, removing.unseen.count, remove_unseen,
                                       &removing, error);
    if (result == 0 && rule->deletes_all && !first)
        waiting_note_all_deleted(waiting, rule);
    u64_map_free(&removing.written);
    strings_free(&removing.unseen);
    return result;
}
