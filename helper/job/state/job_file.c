#include "job/state/job_file.h"

#include "common/clock.h"
#include "common/io.h"
#include "common/plugin_protocol.h"
#include "job/state/attempt_id.h"
#include "plan/plan_json.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define LARGEST_RECORD (64 * MIB)
/* Format 2 added "shared-rules", and a plan of format 2. Its writer has the form in writer.h. */
#define JOB_FORMAT 2

static const char *const ORIGIN_KEYS[] = {
    [ORIGIN_SITE] = "site-settings", [ORIGIN_COMMAND_LINE] = "own-settings"};

/* Whoever finishes the job later may have another environment, but must mean the same servers. */
static void pin_endpoints(struct job *job)
{
    for (size_t i = 0; i < job->plan.count; i++) {
        struct rule *rule = &job->plan.rules[i];
        const struct location *remote = route_remote(&job->routes[i]);
        if (remote->scheme == SCHEME_FILE)
            continue;
        /* Opening a store also enters its identity, which is then kept fresh for the epilog. */
        struct error ignored;
        const struct store *store = registry_open(&job->engine.stores, remote, rule, &ignored);
        if (store && store->endpoint && !rule_option(rule, OPTION_ENDPOINT))
            strings_add(&rule->values[OPTION_ENDPOINT], store->endpoint);
    }
}

static struct json_object *to_json(const struct job *job, const char *node, const char *writer,
                                   const struct plan *plan)
{
    struct json_object *json = json_object_new_object();
    json_set_number(json, "format", JOB_FORMAT);
    json_set_text(json, "id", job->id);
    json_set_number(json, "attempt", job->attempt);
    json_set_text(json, "node", node);
    json_set_strings(json, "nodes", &job->nodes);
    json_set_flag(json, "plugin", job->has_plugin);
    json_set_text(json, "writer", writer);
    json_set_number(json, "umask", job->umask);
    json_set_text(json, "work-dir", job->work_dir);
    json_set_strings(json, "logs", &job->logs);
    json_set_strings(json, "shared-targets", &job->shared_targets);
    json_set_text(json, "shared-rules", job->shared_rules.data);
    json_object_object_add(json, "plan", plan_to_json(plan));
    for (enum setting_origin origin = ORIGIN_SITE; origin <= ORIGIN_COMMAND_LINE; origin++) {
        AUTO_STRINGS struct strings assignments = {0};
        settings_export(&job->settings, origin, &assignments);
        json_set_strings(json, ORIGIN_KEYS[origin], &assignments);
    }
    return json;
}

struct json_object *job_file_describe(const struct job *job, const char *node)
{
    struct plan plan;
    struct error error;
    AUTO_FREE char *writer = attempt_id_for_node(job, node);
    bool expanded = job_expand_for(job, node, &plan, &error) == 0;
    struct json_object *json =
        expanded ? to_json(job, node, writer, &plan) : json_object_new_object();
    plan_free(&plan);
    json_set_strings(json, "variables", &job->variables);
    json_set_strings(json, "path-variables", &job->path_variables);
    return json;
}

/* An input's URL may be signed, and nothing that reads this file later will fetch it. */
static void hide_signatures(const struct job *job, struct json_object *json)
{
    struct json_object *rules =
        json_member(json_member(json, "plan", json_type_object), "rules", json_type_array);
    for (size_t i = 0; i < job->route_count; i++) {
        const struct location *source = &job->routes[i].source;
        if (source->scheme != SCHEME_HTTP)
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
    AUTO_JSON struct json_object *json = to_json(job, job->node, job->writer, &job->plan);
    hide_signatures(job, json);
    AUTO_FREE char *path = job_path(job, JOB_RECORD);
    /* The first is synced as the script starts. A later one replaces a record that was. */
    if (!journal_field(&job->journal, FIELD_SCRIPT_STARTED))
        return json_save(path, json, error);
    return io_save_file_synced(path, json_line(json), strlen(json_line(json)), error);
}

int job_file_open_journal(struct job *job, struct error *error)
{
    AUTO_FREE char *path = job_path(job, JOB_JOURNAL);
    return journal_open(&job->journal, path, error);
}

int job_file_create(struct job *job, struct error *error)
{
    if (mkdir(job->stage_dir, ACCESSPERMS) < 0 && errno != EEXIST)
        return error_system(error, "cannot create %s", job->stage_dir);
    return job_file_open_journal(job, error) < 0 ? -1 : job_file_save(job, error);
}

static void *sync_records(void *directory)
{
    static const char *const NAMES[] = {JOB_RECORD, JOB_JOURNAL, ".", ".."};
    AUTO_CLOSE int parent = open(directory, O_PATH | O_DIRECTORY | O_CLOEXEC);
    free(directory);
    for (size_t i = 0; i < COUNT_OF(NAMES); i++) {
        AUTO_CLOSE int fd = openat(parent, NAMES[i], O_RDONLY | O_CLOEXEC);
        fsync(fd);
    }
    return NULL;
}

/* The sync runs beside the script, since on a busy disk it can take seconds. */
void job_file_note_start(struct job *job)
{
    journal_set(&job->journal, FIELD_SCRIPT_STARTED, clock_next_tick());
    char *directory = text_copy(job->directory);
    pthread_t thread;
    if (pthread_create(&thread, NULL, sync_records, directory) == 0)
        pthread_detach(thread);
    else
        sync_records(directory);
}

static int read_settings(struct job *job, struct json_object *json, struct error *error)
{
    settings_init(&job->settings);
    for (enum setting_origin origin = ORIGIN_SITE; origin <= ORIGIN_COMMAND_LINE; origin++) {
        AUTO_STRINGS struct strings assignments = {0};
        json_strings(json, ORIGIN_KEYS[origin], &assignments);
        for (size_t i = 0; i < assignments.count; i++)
            if (settings_apply(&job->settings, assignments.items[i], origin, error) < 0)
                return -1;
    }
    return 0;
}

static int read_plan(struct job *job, struct json_object *json, struct error *error)
{
    buffer_truncate(&job->shared_rules, 0);
    buffer_add_text(&job->shared_rules, FIRST_OF(json_text(json, "shared-rules"), ""));
    plan_free(&job->plan);
    if (plan_from_json(json_member(json, "plan", json_type_object), &job->plan, error) < 0)
        return -1;
    return job_find_routes(job, error);
}

static void settle_in(struct job *job, const char *directory)
{
    job->directory = text_copy(directory);
    job->stage_dir = job_path(job, JOB_DATA);
}

static int from_json(struct job *job, struct json_object *json, struct error *error)
{
    if (json_number(json, "format") > JOB_FORMAT)
        return error_set(error, "it was written by a newer sstage; upgrade this one");
    if (!json_text(json, "work-dir") || !json_text(json, "writer") || !json_text(json, "node"))
        return error_set(error, "the job's record is damaged");
    job->format = (unsigned)json_number(json, "format");
    job->id = text_copy(json_text(json, "id"));
    job->attempt = (unsigned)json_number(json, "attempt");
    text_replace(&job->node, text_copy(json_text(json, "node")));
    json_strings(json, "nodes", &job->nodes);
    job->has_plugin = json_flag(json, "plugin");
    text_fit(job->writer, sizeof(job->writer), json_text(json, "writer"));
    job->umask = (mode_t)json_number(json, "umask");
    job->work_dir = text_copy(json_text(json, "work-dir"));
    json_strings(json, "logs", &job->logs);
    json_strings(json, "variables", &job->variables);
    json_strings(json, "path-variables", &job->path_variables);
    json_strings(json, "shared-targets", &job->shared_targets);
    return read_settings(job, json, error) < 0 ? -1 : read_plan(job, json, error);
}

int job_file_adopt(struct job *job, const char *directory, struct json_object *description,
                   struct error *error)
{
    if (job->directory)
        return read_plan(job, description, error) < 0 ? -1 : job_file_save(job, error);
    settle_in(job, directory);
    if (from_json(job, description, error) < 0)
        return -1;
    struct stat status;
    if (mkdir(directory, S_IRWXU) < 0 && (errno != EEXIST || lstat(directory, &status) < 0 ||
                                          !S_ISDIR(status.st_mode) || status.st_uid != getuid()))
        return error_system(error, "cannot create %s", directory);
    umask(job->umask);
    return job_file_create(job, error);
}

int job_file_read(struct job *job, const char *directory, struct error *error)
{
    settle_in(job, directory);
    AUTO_FREE char *path = job_path(job, JOB_RECORD);
    AUTO_BUFFER struct buffer text = {0};
    if (io_read_regular_file(path, LARGEST_RECORD, &text, error) < 0)
        return -1;
    AUTO_JSON struct json_object *json = json_parse(text.data, path, error);
    if (!json)
        return -1;
    return from_json(job, json, error) < 0 ? error_prefix(error, "%s", path) : 0;
}

int job_file_open(struct job *job, const char *directory, struct error *error)
{
    if (job_file_read(job, directory, error) < 0)
        return -1;
    umask(job->umask);
    return job_file_open_journal(job, error);
}

int job_file_save_script_env(const struct job *job, const struct script_env *script_env,
                             struct error *error)
{
    AUTO_BUFFER struct buffer bytes = {0};
    AUTO_FREE char *path = job_path(job, JOB_SCRIPT_ENV);
    script_env_encode(script_env, &bytes);
    return io_save_file(path, bytes.data, bytes.length, error);
}

bool job_file_read_script_env(const struct job *job, struct script_env *script_env)
{
    AUTO_FREE char *path = job_path(job, JOB_SCRIPT_ENV);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    return fd >= 0 && script_env_read(fd, script_env);
}

void job_file_remove_script_env(const struct job *job)
{
    AUTO_FREE char *path = job_path(job, JOB_SCRIPT_ENV);
    unlink(path);
}
