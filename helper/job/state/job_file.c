#include "job/state/job_file.h"

#include "common/clock.h"
#include "common/io.h"
#include "common/path.h"
#include "common/plugin_protocol.h"
#include "fs/tree.h"
#include "job/state/attempt_id.h"
#include "job/state/mount_record.h"
#include "job/state/spool_notes.h"
#include "plan/plan_json.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define SYNC_DELAY 1.0
#define LARGEST_RECORD (64 * MIB)
/* Format 2 added "shared-rules", and a plan of format 2. Its "writer" is as in attempt_id.h. */
#define JOB_FORMAT 2

static const char *const ORIGIN_KEYS[] = {
    [ORIGIN_SITE] = "site-settings", [ORIGIN_COMMAND_LINE] = "own-settings"};

/* Whoever finishes the job later may have another environment, but must mean the same servers. */
static void pin_endpoints(struct job *job)
{
    for (size_t i = 0; i < job->plan.expanded.count; i++) {
        struct rule *rule = &job->plan.expanded.rules[i];
        const struct location *remote = route_remote(&job->plan.routes[i]);
        if (remote->scheme == SCHEME_FILE)
            continue;
        /* Opening a store also enters its identity, which is then kept fresh for the epilog. */
        struct error ignored;
        const struct store *store = registry_open(&job->engine.stores, remote, rule, &ignored);
        if (store && store->endpoint && !rule_option(rule, OPTION_ENDPOINT))
            strings_add(&rule->values[OPTION_ENDPOINT], store->endpoint);
    }
}

static struct json_object *to_json(const struct job_identity *identity, const struct job_plan *plan,
                                   const char *node, const char *attempt_id,
                                   const struct plan *rules)
{
    struct json_object *json = json_object_new_object();
    json_set_number(json, "format", JOB_FORMAT);
    json_set_text(json, "id", identity->id);
    json_set_number(json, "attempt", identity->attempt);
    json_set_text(json, "node", node);
    json_set_strings(json, "nodes", &identity->nodes);
    json_set_flag(json, "plugin", identity->has_plugin);
    json_set_text(json, "writer", attempt_id);
    json_set_number(json, "umask", identity->umask);
    json_set_text(json, "work-dir", identity->work_dir);
    json_set_strings(json, "logs", &identity->logs);
    json_set_strings(json, "shared-targets", &plan->shared_targets);
    json_set_text(json, "shared-rules", plan->shared_rules.data);
    json_object_object_add(json, "plan", plan_to_json(rules));
    for (enum setting_origin origin = ORIGIN_SITE; origin <= ORIGIN_COMMAND_LINE; origin++) {
        AUTO_STRINGS struct strings assignments = {0};
        settings_export(&plan->settings, origin, &assignments);
        json_set_strings(json, ORIGIN_KEYS[origin], &assignments);
    }
    return json;
}

struct json_object *job_file_describe(const struct job_identity *identity,
                                      const struct job_plan *plan, const char *node)
{
    struct plan rules;
    struct error error;
    AUTO_FREE char *attempt_id = attempt_id_for_node(identity, node);
    bool expanded = job_expand_for(plan, node, &rules, &error) == 0;
    struct json_object *json =
        expanded ? to_json(identity, plan, node, attempt_id, &rules) : json_object_new_object();
    plan_free(&rules);
    json_set_strings(json, "variables", &plan->variables);
    json_set_strings(json, "path-variables", &plan->path_variables);
    return json;
}

struct json_object *job_file_describe_own(const struct job *job)
{
    return to_json(&job->identity, &job->plan, job->identity.node, job->identity.attempt_id,
                   &job->plan.expanded);
}

/* An input's URL may be signed, and nothing that reads this file later will fetch it. */
static void hide_signatures(const struct job_plan *plan, struct json_object *json)
{
    struct json_object *rules =
        json_member(json_member(json, "plan", json_type_object), "rules", json_type_array);
    for (size_t i = 0; i < plan->count; i++) {
        const struct location *source = &plan->routes[i].source;
        if (!location_can(source, SCHEME_KEEPS_URL))
            continue;
        AUTO_FREE char *url = location_url(source, source->path);
        AUTO_BUFFER struct buffer pattern = {0};
        glob_add_escaped(&pattern, url);
        json_set_text(json_object_array_get_idx(rules, i), RULE_KIND_NAMES[RULE_IN], pattern.data);
    }
}

int job_file_save(struct job *job, struct error *error)
{
    pin_endpoints(job);
    if (spool_notes_save_rules(job, error) < 0)
        return -1;
    AUTO_JSON struct json_object *json = job_file_describe_own(job);
    hide_signatures(&job->plan, json);
    AUTO_FREE char *path = job_path(&job->identity, JOB_RECORD);
    /* The first is synced as the script starts. A later one replaces a record that was. */
    if (!journal_field(&job->journal, FIELD_SCRIPT_STARTED))
        return json_save(path, json, error);
    return io_save_file_synced(path, json_line(json), strlen(json_line(json)), error);
}

int job_file_open_journal(const struct job_identity *identity, struct journal *journal,
                          struct error *error)
{
    AUTO_FREE char *path = job_path(identity, JOB_JOURNAL);
    return journal_open(journal, path, error);
}

int job_file_create(struct job *job, struct error *error)
{
    if (mkdir(job->identity.stage_dir, ACCESSPERMS) < 0 && errno != EEXIST)
        return error_system(error, "cannot create %s", job->identity.stage_dir);
    return job_file_open_journal(&job->identity, &job->journal, error) < 0
               ? -1
               : job_file_save(job, error);
}

static void *sync_records(void *directory)
{
    static const char *const NAMES[] = {JOB_RECORD, JOB_JOURNAL, ".", ".."};
    AUTO_CLOSE int parent = open(directory, O_PATH | O_DIRECTORY | O_CLOEXEC);
    free(directory);
    clock_sleep(SYNC_DELAY);
    for (size_t i = 0; i < COUNT_OF(NAMES); i++) {
        AUTO_CLOSE int fd = openat(parent, NAMES[i], O_RDONLY | O_CLOEXEC);
        fsync(fd);
    }
    return NULL;
}

/*
 * On a busy disk the sync can take seconds, and we cannot exit meanwhile. So it runs beside the
 * script, and not at all for one that ends at once.
 */
void job_file_note_start(const struct job_identity *identity, struct journal *journal)
{
    journal_set(journal, FIELD_SCRIPT_STARTED, clock_next_tick());
    char *directory = text_copy(identity->directory);
    pthread_t thread;
    if (pthread_create(&thread, NULL, sync_records, directory) == 0)
        pthread_detach(thread);
    else
        sync_records(directory);
}

static int read_settings(struct job_plan *plan, struct json_object *json, struct error *error)
{
    settings_init(&plan->settings);
    for (enum setting_origin origin = ORIGIN_SITE; origin <= ORIGIN_COMMAND_LINE; origin++) {
        AUTO_STRINGS struct strings assignments = {0};
        json_strings(json, ORIGIN_KEYS[origin], &assignments);
        for (size_t i = 0; i < assignments.count; i++)
            if (settings_apply(&plan->settings, assignments.items[i], origin, error) < 0)
                return -1;
    }
    return 0;
}

static int read_plan(const struct job_identity *identity, struct job_plan *plan,
                     struct json_object *json, struct error *error)
{
    buffer_truncate(&plan->shared_rules, 0);
    buffer_add_text(&plan->shared_rules, FIRST_OF(json_text(json, "shared-rules"), ""));
    plan_free(&plan->expanded);
    if (plan_from_json(json_member(json, "plan", json_type_object), &plan->expanded, error) < 0)
        return -1;
    return job_find_routes(identity, plan, error);
}

static void set_directories(struct job_identity *identity, const char *directory)
{
    identity->directory = text_copy(directory);
    identity->stage_dir = job_path(identity, JOB_DATA);
}

static int from_json(struct job_identity *identity, struct job_plan *plan, struct json_object *json,
                     struct error *error)
{
    if (json_number(json, "format") > JOB_FORMAT)
        return error_set(error, "it was written by a newer sstage; upgrade this one");
    if (!json_text(json, "work-dir") || !json_text(json, "writer") || !json_text(json, "node"))
        return error_set(error, "the job's record is damaged");
    identity->format = (unsigned)json_number(json, "format");
    identity->id = text_copy(json_text(json, "id"));
    identity->attempt = (unsigned)json_number(json, "attempt");
    text_replace(&identity->node, text_copy(json_text(json, "node")));
    json_strings(json, "nodes", &identity->nodes);
    identity->has_plugin = json_flag(json, "plugin");
    text_fit(identity->attempt_id, sizeof(identity->attempt_id), json_text(json, "writer"));
    identity->umask = (mode_t)json_number(json, "umask");
    identity->work_dir = text_copy(json_text(json, "work-dir"));
    json_strings(json, "logs", &identity->logs);
    json_strings(json, "variables", &plan->variables);
    json_strings(json, "path-variables", &plan->path_variables);
    json_strings(json, "shared-targets", &plan->shared_targets);
    return read_settings(plan, json, error) < 0 ? -1 : read_plan(identity, plan, json, error);
}

int job_file_from_description(struct job_identity *identity, struct job_plan *plan,
                              const char *directory, struct json_object *description,
                              struct error *error)
{
    set_directories(identity, directory);
    return from_json(identity, plan, description, error);
}

int job_file_adopt(struct job *job, const char *directory, struct json_object *description,
                   struct error *error)
{
    if (job->identity.directory)
        return read_plan(&job->identity, &job->plan, description, error) < 0
                   ? -1
                   : job_file_save(job, error);
    if (job_file_from_description(&job->identity, &job->plan, directory, description, error) < 0)
        return -1;
    struct stat status;
    if (mkdir(directory, S_IRWXU) < 0 && (errno != EEXIST || lstat(directory, &status) < 0 ||
                                          !S_ISDIR(status.st_mode) || status.st_uid != getuid()))
        return error_system(error, "cannot create %s", directory);
    umask(job->identity.umask);
    return job_file_create(job, error);
}

int job_file_read(struct job_identity *identity, struct job_plan *plan, const char *directory,
                  struct error *error)
{
    set_directories(identity, directory);
    AUTO_FREE char *path = job_path(identity, JOB_RECORD);
    AUTO_BUFFER struct buffer text = {0};
    if (io_read_regular_file(path, LARGEST_RECORD, &text, error) < 0)
        return -1;
    AUTO_JSON struct json_object *json = json_parse(text.data, path, error);
    if (!json)
        return -1;
    return from_json(identity, plan, json, error) < 0 ? error_prefix(error, "%s", path) : 0;
}

int job_file_read_identity(struct job_identity *identity, const char *directory,
                           struct error *error)
{
    struct job_plan plan = {0};
    *identity = (struct job_identity){0};
    int result = job_file_read(identity, &plan, directory, error);
    job_plan_free(&plan);
    return result;
}

int job_file_open(struct job *job, const char *directory, struct error *error)
{
    if (job_file_read(&job->identity, &job->plan, directory, error) < 0)
        return -1;
    umask(job->identity.umask);
    if (job_file_open_journal(&job->identity, &job->journal, error) < 0)
        return -1;
    mount_record_clear(&job->identity);
    return 0;
}

int job_file_save_script_env(const struct job_identity *identity,
                             const struct script_env *script_env, struct error *error)
{
    AUTO_BUFFER struct buffer bytes = {0};
    AUTO_FREE char *path = job_path(identity, JOB_SCRIPT_ENV);
    script_env_encode(script_env, &bytes);
    return io_save_file(path, bytes.data, bytes.length, error);
}

bool job_file_read_script_env(const struct job_identity *identity, struct script_env *script_env)
{
    AUTO_FREE char *path = job_path(identity, JOB_SCRIPT_ENV);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    return fd >= 0 && script_env_read(fd, script_env);
}

void job_file_remove_script_env(const struct job_identity *identity)
{
    AUTO_FREE char *path = job_path(identity, JOB_SCRIPT_ENV);
    unlink(path);
}

int job_file_remove_directory(const char *directory, struct error *error)
{
    /* The data goes first, so that an interrupted removal can still be told from a kept job. */
    AUTO_FREE char *data = path_join(directory, JOB_DATA);
    struct error ignored;
    tree_empty(data, &ignored);
    if (tree_empty(directory, error) < 0)
        return -1;
    rmdir(directory);
    return 0;
}
