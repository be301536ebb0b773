#include "job/stage_in/inputs.h"

#include "common/path.h"
#include "common/plugin_protocol.h"
#include "fs/digest.h"
#include "fs/mkdirs.h"
#include "job/changes/baseline.h"
#include "job/changes/destination_key.h"
#include "job/stage_in/no_space.h"
#include "job/state/job_file.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/statvfs.h>

#define SECTOR_SIZE 512
#define FEW_INODES 16

struct input {
    struct inputs *inputs;
    struct cache_hooks cache_hooks;
    char **local_path;
    char *resolved_root;          /* of a source on a file system */
    const struct route **outputs; /* that may send its files */
    size_t output_count;
    bool returns; /* one of them to where they came from */
};

/* Cached inputs reserve space one by one, which would find this out only when the disk is full. */
static int check_capacity(struct inputs *inputs, const struct entry *entry, struct error *error)
{
    uint64_t capacity = inputs->reservation_client.capacity;
    uint64_t usable =
        capacity - MIN(capacity, units_share_of(inputs->job->plan.settings.min_free, capacity));
    uint64_t size = entry->status.st_ino
                        ? MIN(entry->size, (uint64_t)entry->status.st_blocks * SECTOR_SIZE)
                        : entry->size;
    uint64_t needed = atomic_fetch_add(&inputs->found_bytes, size) + size;
    if (capacity == 0 || needed <= usable)
        return 0;
    inputs->wait.is_cancelled = true;
    return error_set(
        error,
        "No space left in scratch: the inputs need at least %s, but all of it holds %s beyond "
        "min-free=; "
        "stage less, fetch shards from the script with sstage cp, or use a node with more disk",
        units_size(needed).text, units_size(usable).text);
}

bool inputs_is_log(const struct inputs *inputs, const struct entry *entry)
{
    for (size_t i = 0; i < inputs->log_count; i++)
        if (entry->status.st_ino == inputs->logs[i].st_ino &&
            entry->status.st_dev == inputs->logs[i].st_dev)
            return true;
    return false;
}

static enum admission admit(struct transfer *transfer, const struct entry *entry,
                            struct error *error)
{
    struct inputs *inputs = ((struct input *)transfer->context)->inputs;
    if (inputs_is_log(inputs, entry))
        return ADMIT_SKIP;
    if (entry->is_archive)
        return ADMIT_MOVE;
    return check_capacity(inputs, entry, error) < 0 ? ADMIT_FAIL : ADMIT_MOVE;
}

/* Only an input that some rule will compare is worth reading once more. */
static bool needs_digest(const struct input *input, const struct route *route,
                         const struct entry *entry)
{
    if (entry->kind == ENTRY_DIRECTORY || rule_option(route->rule, OPTION_CACHE))
        return false;
    const struct job *job = input->inputs->job;
    for (size_t i = 0; i < input->output_count; i++)
        if (path_below(input->outputs[i]->source.path, entry->target) &&
            (!job->tracking.times_are_reliable || input->returns))
            return true;
    return false;
}

static void landed(struct transfer *transfer, const struct entry *entry)
{
    struct input *input = transfer->context;
    struct job *job = input->inputs->job;
    struct journal *journal = &job->journal;
    const struct route *route = transfer->route;
    bool is_single = !*entry->name && entry->kind != ENTRY_DIRECTORY;
    if (is_single)
        text_replace(input->local_path, text_copy(entry->target));
    stage_report_add(&job->report, &job->identity, &job->plan, transfer, entry);

    /* An output may name the same place by way of other links. */
    AUTO_FREE char *resolved =
        route->source.scheme == SCHEME_FILE ? path_join(input->resolved_root, entry->name) : NULL;
    struct baseline baseline =
        baseline_of(&job->identity, &job->plan, route, entry, FIRST_OF(resolved, entry->source));
    bool is_cached = rule_option(route->rule, OPTION_CACHE);
    if (needs_digest(input, route, entry))
        baseline.digest = digest_of(entry->target, entry->kind == ENTRY_LINK, DIGEST_WHOLE);
    if (!job->tracking.times_are_reliable && !is_cached && entry->kind == ENTRY_FILE)
        baseline.flags |= BASELINE_UNRELIABLE;
    if (baseline.digest && (baseline.flags & BASELINE_UNRELIABLE))
        journal_put(journal, TABLE_DIGESTS, baseline.fingerprint, baseline.digest);
    if (job->identity.nodes.count > 1 || is_cached)
        journal_put(journal, TABLE_INPUTS, baseline.fingerprint, baseline_path_hash(entry->target));

    /* Nothing goes back into an archive, or to a web server. */
    if (rule_option(route->rule, OPTION_EXTRACT) || !location_can(&route->source, SCHEME_WRITES))
        return;
    baseline_record(&job->journal, &baseline);
    if (resolved && !text_equal(resolved, entry->source))
        journal_put(journal, TABLE_INPUTS, destination_key(route, entry->source),
                    baseline.fingerprint);
}

/* Whether the output's target may lie in the input's source, or the reverse. */
static bool may_return(const struct input *input, const struct route *route,
                       const struct route *output)
{
    if (route->source.scheme != output->target.scheme || rule_option(route->rule, OPTION_EXTRACT) ||
        !text_equal(route->source.bucket, output->target.bucket))
        return false;
    const char *source = FIRST_OF(input->resolved_root, route->source.path);
    AUTO_FREE char *target = input->resolved_root ? path_resolve(output->target.path, NULL)
                                                  : text_copy(output->target.path);
    return path_below(source, target) || path_below(target, source);
}

static void find_outputs(const struct job_plan *plan, const struct route *route,
                         struct input *input)
{
    for (size_t i = 0; i < plan->count; i++) {
        const struct route *output = &plan->routes[i];
        if (output->rule->kind != RULE_OUT ||
            !(path_below(output->source.path, route->target.path) ||
              path_below(route->target.path, output->source.path)))
            continue;
        *ARRAY_APPEND(input->outputs, input->output_count) = output;
        input->returns = input->returns || may_return(input, route, output);
    }
}

/* Even a job whose inputs take no space must not start on a disk that others have filled. */
static int wait_if_full(struct inputs *inputs, struct error *error)
{
    struct job *job = inputs->job;
    struct statvfs disk;
    if (!job->identity.has_plugin || statvfs(job->identity.stage_dir, &disk) < 0)
        return 0;
    uint64_t reserve = units_share_of(job->plan.settings.min_free, disk.f_blocks * disk.f_frsize);
    if (disk.f_bavail * disk.f_frsize >= reserve / 2 &&
        (disk.f_files == 0 || disk.f_favail >= FEW_INODES))
        return 0;
    return reservation_client_reserve(&inputs->reservation_client, &(struct disk_usage){1, 1},
                                      error);
}

/* Any other fault would come back in the next attempt. So would a destination that is full. */
static void find_cause(const struct inputs *inputs, struct error *error)
{
    for (size_t i = 0; error->kind == ERROR_NO_SPACE && i < inputs->job->plan.count; i++) {
        const struct transfer *transfer = &inputs->transfers[i];
        if (transfer->failed && transfer->error.kind != ERROR_CANCELLED &&
            (transfer->error.kind != ERROR_NO_SPACE || transfer->mode != TRANSFER_MOVE))
            error_set(error, "%s", transfer->error.text);
    }
}

static int run_transfers(struct inputs *inputs, struct error *error)
{
    struct job *job = inputs->job;
    if (inputs->sharing_part)
        sharing_begin(inputs->sharing, inputs->sharing_part, inputs->transfers,
                      &inputs->reservation_client, &inputs->space->cache);
    int result = job_run_transfers(job, "stage-in", inputs->transfers, job->plan.count, error);
    if (inputs->sharing_part && sharing_finish(inputs->sharing, inputs->transfers, error) < 0)
        return -1;
    return result;
}

static int fetch(struct inputs *inputs, struct error *error)
{
    struct job *job = inputs->job;
    if (space_broker_connect(inputs->space, &inputs->reservation_client, error) < 0)
        return -1;
    inputs->reservation_client.wait = &inputs->wait;
    space_wait_attach(&inputs->wait, &job->engine, no_space_begin_wait, job);
    int result = wait_if_full(inputs, error) < 0 ? -1 : mounts_begin(inputs->mounts, error);
    for (size_t i = 0; result == 0 && i < job->plan.count; i++)
        if (inputs->transfers[i].mode == TRANSFER_MOVE)
            result = cache_hooks_begin(&inputs->by_rule[i].cache_hooks, &inputs->transfers[i],
                                       &job->engine, &inputs->reservation_client,
                                       inputs->space->cache, error);
    if (result == 0)
        result = run_transfers(inputs, error);
    for (size_t i = 0; i < job->plan.count; i++)
        cache_hooks_end(&inputs->by_rule[i].cache_hooks);
    reservation_client_end(&inputs->reservation_client);
    space_wait_detach(&inputs->wait);
    if (result < 0)
        find_cause(inputs, error);
    return result < 0
               ? -1
               : mounts_attach(inputs->mounts, inputs->transfers, inputs->local_paths, error);
}

static int make_output_directories(const struct job_identity *identity, const struct job_plan *plan,
                                   struct error *error)
{
    struct mkdirs directories;
    mkdirs_init(&directories);
    mkdirs_trust(&directories, identity->stage_dir);
    int result = 0;
    for (size_t i = 0; result == 0 && i < plan->count; i++)
        if (plan->expanded.rules[i].kind == RULE_OUT &&
            text_ends(plan->expanded.rules[i].path, "/"))
            result = mkdirs_ensure(&directories, plan->routes[i].source.path, error);
    for (size_t i = 0; result == 0 && i < plan->path_variables.count; i++) {
        AUTO_FREE char *folder = path_parent(strchr(plan->path_variables.items[i], '=') + 1);
        AUTO_FREE char *path = path_join(identity->stage_dir, folder);
        result = mkdirs_ensure(&directories, path, error);
    }
    mkdirs_free(&directories);
    return result;
}

/* The script writes to the path in env=. An input may have brought its directory, or a link. */
static int make_variable_directories(const struct job_plan *plan, struct error *error)
{
    struct mkdirs directories;
    mkdirs_init(&directories);
    int result = 0;
    for (const struct route *route = plan->routes;
         result == 0 && route < plan->routes + plan->count; route++) {
        if (route->rule->kind != RULE_OUT || !rule_option(route->rule, OPTION_ENV))
            continue;
        AUTO_FREE char *path = route->selection.must_be_directory ? text_copy(route->source.path)
                                                                  : path_parent(route->source.path);
        mkdirs_trust(&directories, route->stage_dir);
        result = path_is_directory(path) ? 0 : mkdirs_ensure(&directories, path, error);
    }
    mkdirs_free(&directories);
    return result;
}

static void set_variables(struct script_env *script_env, const struct strings *pairs,
                          const char *directory)
{
    for (size_t i = 0; i < pairs->count; i++) {
        AUTO_FREE char *name = text_slice(pairs->items[i], strcspn(pairs->items[i], "="));
        const char *value = pairs->items[i] + strlen(name) + 1;
        AUTO_FREE char *path = directory ? path_absolute(directory, value) : NULL;
        script_env_set(script_env, name, FIRST_OF(path, value));
    }
}

static void describe_script_env(const struct job_identity *identity, const struct job_plan *plan,
                                char *const *local_paths, struct script_env *script_env)
{
    set_variables(script_env, &plan->variables, NULL);
    set_variables(script_env, &plan->path_variables, identity->stage_dir);
    script_env_set(script_env, STAGE_DIR_VARIABLE, identity->stage_dir);
    for (size_t i = 0; i < plan->settings.stage_dir_aliases.count; i++)
        script_env_set(script_env, plan->settings.stage_dir_aliases.items[i], identity->stage_dir);
    for (size_t i = 0; i < plan->count; i++)
        if (rule_option(&plan->expanded.rules[i], OPTION_ENV))
            script_env_set(script_env, rule_option(&plan->expanded.rules[i], OPTION_ENV),
                           local_paths[i]);
    for (size_t i = 0; i < plan->expanded.env_lines.count; i++) {
        const char *pair = plan->expanded.env_lines.items[i];
        AUTO_FREE char *name = text_slice(pair, strcspn(pair, "="));
        AUTO_FREE char *value =
            plan_env_value(&plan->expanded, pair + strlen(name) + 1, local_paths);
        script_env_set(script_env, name, value);
    }
    if (plan->expanded.chdir)
        script_env->directory = text_copy(identity->stage_dir);
}

static bool has_target_alone(const struct job_plan *plan, const struct route *route)
{
    for (const struct route *other = plan->routes; other < plan->routes + plan->count; other++) {
        if (other == route || other->rule->kind == RULE_DONE)
            continue;
        bool is_input = other->rule->kind == RULE_IN;
        const char *path = is_input ? other->target.path : other->source.path;
        if (path_below(path, route->target.path) || path_below(route->target.path, path))
            return false;
    }
    return true;
}

static struct transfer describe_transfer(const struct job_identity *identity,
                                         const struct job_plan *plan, const struct route *route,
                                         struct input *input)
{
    static const struct transfer_hooks HOOKS = {.admit = admit, .landed = landed};
    if (route->rule->kind != RULE_IN) {
        *input->local_path = text_copy(route->source.path);
        /* Any node may lack a mount, but one answer from a store will do for all. */
        bool checks = job_is_leader_node(identity) || route->target.scheme == SCHEME_FILE;
        return (struct transfer){.route = route,
                                 .mode = checks ? TRANSFER_CHECK : TRANSFER_NOTHING};
    }
    *input->local_path = text_copy(route->target.path);
    if (rule_option(route->rule, OPTION_MOUNT))
        return (struct transfer){.route = route, .mode = TRANSFER_NOTHING};
    if (route->source.scheme == SCHEME_FILE && !input->inputs->job->hang_at_start)
        input->resolved_root = path_resolve(route->source.path, NULL);
    find_outputs(plan, route, input);
    return (struct transfer){.route = route,
                             .hooks = &HOOKS,
                             .context = input,
                             .scratch = identity->stage_dir,
                             .has_target_alone = rule_option(route->rule, OPTION_EXTRACT) &&
                                                 has_target_alone(plan, route),
                             .tolerate_growth = true};
}

void inputs_init(struct inputs *inputs, struct job *job, struct space_broker *space,
                 struct mounts *mounts)
{
    job_check_file_systems(job, &(struct error){0}); /* the first transfer reports a failure */
    job->tracking.times_are_reliable = digest_times_are_reliable(job->identity.stage_dir);
    *inputs = (struct inputs){.job = job,
                              .space = space,
                              .mounts = mounts,
                              .local_paths = memory_new(job->plan.count * sizeof(char *)),
                              .transfers = memory_new(job->plan.count * sizeof(struct transfer)),
                              .by_rule = memory_new(job->plan.count * sizeof(struct input))};
    for (size_t i = 0; i < job->plan.count; i++) {
        inputs->by_rule[i] = (struct input){inputs, .local_path = &inputs->local_paths[i]};
        inputs->transfers[i] = describe_transfer(&job->identity, &job->plan, &job->plan.routes[i],
                                                 &inputs->by_rule[i]);
    }
    for (size_t i = 0; i < job->identity.logs.count && i < COUNT_OF(inputs->logs); i++)
        inputs->log_count +=
            stat(job->identity.logs.items[i], &inputs->logs[inputs->log_count]) == 0;
}

int inputs_fetch(struct inputs *inputs, const struct manifest *manifests,
                 struct script_env *script_env, struct error *error)
{
    struct job *job = inputs->job;
    for (size_t i = 0; manifests && i < job->plan.count; i++)
        if (manifests[i].records)
            inputs->transfers[i].manifest = &manifests[i];
    if (stage_report_open(&job->report, &job->identity, &job->plan, error) < 0) {
        error->kind = ERROR_FAILED; /* It is not in scratch. */
        return -1;
    }
    if (make_output_directories(&job->identity, &job->plan, error) < 0 ||
        fetch(inputs, error) < 0 || make_variable_directories(&job->plan, error) < 0)
        return -1;
    describe_script_env(&job->identity, &job->plan, inputs->local_paths, script_env);
    return job_file_save_script_env(&job->identity, script_env, error);
}

void inputs_free(struct inputs *inputs)
{
    for (size_t i = 0; i < inputs->job->plan.count; i++) {
        free(inputs->local_paths[i]);
        free(inputs->by_rule[i].resolved_root);
        free(inputs->by_rule[i].outputs);
    }
    free(inputs->by_rule);
    free(inputs->local_paths);
    free(inputs->transfers);
}
