#include "job/state/spool_task.h"

#include "common/io.h"
#include "common/path.h"

#include <string.h>

#define FETCH_FILE "fetch.json"
#define RESULT_FILE "result.json"

int spool_task_save_json(const char *path, struct json_object *json, struct error *error)
{
    json_set_number(json, "spool-format", SPOOL_FORMAT);
    return io_save_file_synced(path, json_line(json), strlen(json_line(json)), error);
}

struct json_object *spool_task_load_json(const char *path, struct error *error)
{
    struct json_object *json = json_load(path, error);
    if (json && json_number(json, "spool-format") > SPOOL_FORMAT) {
        error_set(error, "%s was written by a newer sstage; upgrade this one", path);
        json_release(&json);
    }
    return json;
}

bool spool_task_may_keep_due(const struct spool_result *result)
{
    return result->keeps_due || (result->has_begun && !result->has_closed);
}

static struct json_object *load(const char *task, const char *name)
{
    AUTO_FREE char *path = path_join(task, name);
    return spool_task_load_json(path, &(struct error){0});
}

struct spool_fetch spool_task_read_fetch(const char *task)
{
    AUTO_JSON struct json_object *json = load(task, FETCH_FILE);
    return (struct spool_fetch){json_flag(json, "skipped")   ? FETCH_SKIPPED
                                : json_flag(json, "fetched") ? FETCH_DONE
                                                             : FETCH_UNFINISHED,
                                text_copy(json_text(json, "writer"))};
}

int spool_task_save_fetch(const char *task, const struct spool_fetch *fetch, struct error *error)
{
    AUTO_FREE char *path = path_join(task, FETCH_FILE);
    AUTO_JSON struct json_object *json = json_object_new_object();
    json_set_flag(json, "skipped", fetch->state == FETCH_SKIPPED);
    json_set_flag(json, "fetched", fetch->state == FETCH_DONE);
    json_set_text(json, "writer", fetch->attempt_id);
    return spool_task_save_json(path, json, error);
}

struct spool_result spool_task_read_result(const char *task)
{
    AUTO_JSON struct json_object *json = load(task, RESULT_FILE);
    return (struct spool_result){json != NULL,
                                 json_flag(json, "closed"),
                                 (unsigned)json_number(json, "attempt"),
                                 json_flag(json, "succeeded"),
                                 json_flag(json, "keeps-due"),
                                 (unsigned)json_number(json, "exit-status")};
}

char *spool_task_read_log(const char *task)
{
    AUTO_JSON struct json_object *json = load(task, RESULT_FILE);
    return text_copy(json_text(json, "log"));
}

int spool_task_save_result(const char *task, const struct spool_result *result, const char *log,
                           struct error *error)
{
    if (spool_task_read_result(task).attempt > result->attempt)
        return 0;
    AUTO_FREE char *path = path_join(task, RESULT_FILE);
    AUTO_JSON struct json_object *json = json_object_new_object();
    json_set_flag(json, "closed", result->has_closed);
    json_set_number(json, "attempt", result->attempt);
    json_set_flag(json, "succeeded", result->succeeded);
    json_set_flag(json, "keeps-due", result->keeps_due);
    json_set_number(json, "exit-status", result->exit_status);
    json_set_text(json, "log", log);
    return spool_task_save_json(path, json, error);
}
