#include "job/via/spool.h"

#include "common/io.h"
#include "common/path.h"
#include "config/site.h"
#include "job/state/spool_task.h"
#include "plan/plan_json.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

#define RECORD "submission.json"

static const char *const ID_KEYS[VIA_JOB_COUNT] = {"fetch", "job", "deliver", "tidy"};

char *spool_root(const char *base)
{
    return text_format("%s/" SELECTION_SPOOL_PREFIX "%u", base, getuid());
}

/* The base may be open to all, so a root that is there already could be anybody's. */
static int make_root(const char *root, struct error *error)
{
    struct stat status;
    if ((mkdir(root, S_IRWXU) < 0 && errno != EEXIST) || lstat(root, &status) < 0)
        return error_system(error, "cannot create the spool %s", root);
    if (!S_ISDIR(status.st_mode) || status.st_uid != getuid() ||
        (status.st_mode & (S_IWGRP | S_IWOTH)))
        return error_set(error, "%s is not a directory that only you can write to", root);
    return 0;
}

int spool_create(struct spool *spool, const char *base, struct error *error)
{
    static const char *const PARTS[] = {SPOOL_INPUTS, SPOOL_TASKS, SPOOL_DONE};
    AUTO_FREE char *root = spool_root(base);
    char chance[13];
    text_random(chance, sizeof(chance));
    AUTO_FREE char *directory = path_join(root, chance);
    /* Another submission's last job may remove the root meanwhile. */
    int result;
    do {
        if (make_root(root, error) < 0)
            return -1;
    } while ((result = mkdir(directory, S_IRWXU)) < 0 && errno == ENOENT);
    if (result == 0)
        spool->directory = text_copy(directory);
    for (size_t i = 0; result == 0 && i < COUNT_OF(PARTS); i++) {
        AUTO_FREE char *part = path_join(directory, PARTS[i]);
        result = mkdir(part, S_IRWXU);
    }
    return result < 0 ? error_system(error, "cannot create the spool %s", directory) : 0;
}

int spool_save(const struct spool *spool, struct error *error)
{
    AUTO_JSON struct json_object *json = json_object_new_object();
    json_object_object_add(json, "plan", plan_to_json(&spool->plan));
    json_set_strings(json, "own-settings", &spool->settings);
    for (size_t i = 0; i < VIA_JOB_COUNT; i++)
        json_set_text(json, ID_KEYS[i], spool->ids[i]);
    json_set_text(json, "cluster", spool->cluster);
    json_set_text(json, "partition", spool->partition);
    json_set_text(json, "account", spool->account);
    json_set_text(json, "job-name", spool->job_name);
    json_set_text(json, "work-dir", spool->work_dir);
    json_set_text(json, "array", spool->array);
    json_set_text(json, "dependency", spool->dependency);
    json_set_number(json, "ahead", spool->ahead);
    AUTO_FREE char *path = path_join(spool->directory, RECORD);
    return spool_task_save_json(path, json, error);
}

int spool_load(struct spool *spool, const char *directory, struct error *error)
{
    AUTO_FREE char *path = path_join(directory, RECORD);
    AUTO_JSON struct json_object *json = spool_task_load_json(path, error);
    *spool = (struct spool){text_copy(directory),
                            .cluster = text_copy(json_text(json, "cluster")),
                            .partition = text_copy(json_text(json, "partition")),
                            .account = text_copy(json_text(json, "account")),
                            .job_name = text_copy(json_text(json, "job-name")),
                            .work_dir = text_copy(json_text(json, "work-dir")),
                            .array = text_copy(json_text(json, "array")),
                            .dependency = text_copy(json_text(json, "dependency")),
                            .ahead = (unsigned)json_number(json, "ahead")};
    if (!json)
        return -1;
    json_strings(json, "own-settings", &spool->settings);
    bool is_whole = spool->work_dir && spool->job_name && spool->partition && spool->ahead > 0;
    for (size_t i = 0; i < VIA_JOB_COUNT; i++)
        is_whole &= (spool->ids[i] = text_copy(json_text(json, ID_KEYS[i]))) != NULL;
    if (!is_whole)
        return error_set(error, "%s is damaged", path);
    return plan_from_json(json_member(json, "plan", json_type_object), &spool->plan, error);
}

void spool_free(struct spool *spool)
{
    free(spool->directory);
    plan_free(&spool->plan);
    strings_free(&spool->settings);
    for (size_t i = 0; i < VIA_JOB_COUNT; i++)
        free(spool->ids[i]);
    free(spool->cluster);
    free(spool->partition);
    free(spool->account);
    free(spool->job_name);
    free(spool->work_dir);
    free(spool->array);
    free(spool->dependency);
}

char *spool_task_path(const struct spool *spool, uint64_t task)
{
    return text_format("%s/" SPOOL_TASKS "/%" PRIu64, spool->directory, task);
}

static int ascending(const void *left, const void *right)
{
    uint64_t first = *(const uint64_t *)left;
    uint64_t second = *(const uint64_t *)right;
    return (first > second) - (first < second);
}

size_t spool_list_tasks(const struct spool *spool, uint64_t **tasks)
{
    AUTO_FREE char *directory = path_join(spool->directory, SPOOL_TASKS);
    AUTO_STRINGS struct strings names = {0};
    io_list_directory(directory, &names);
    *tasks = memory_new(names.count * sizeof(**tasks));
    size_t count = 0;
    for (size_t i = 0; i < names.count; i++)
        count += text_to_number(names.items[i], &(*tasks)[count]);
    qsort(*tasks, count, sizeof(**tasks), ascending);
    return count;
}

static char *done_path(const struct spool *spool, uint64_t task)
{
    return text_format("%s/" SPOOL_DONE "/%" PRIu64, spool->directory, task);
}

void spool_note_done(const struct spool *spool, uint64_t task)
{
    AUTO_FREE char *path = done_path(spool, task);
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    (void)fd;
}

bool spool_is_done(const struct spool *spool, uint64_t task)
{
    AUTO_FREE char *path = done_path(spool, task);
    return access(path, F_OK) == 0;
}

char *spool_job_id(const struct spool *spool, enum via_job job, uint64_t task)
{
    return spool->array && job != VIA_TIDY ? text_format("%s_%" PRIu64, spool->ids[job], task)
                                           : text_copy(spool->ids[job]);
}

int spool_init_job(const struct spool *spool, uint64_t task, struct job *job, struct error *error)
{
    struct strings *overrides = &job->plan.values.overrides;
    job->identity.id = spool_job_id(spool, VIA_USER, task);
    job->identity.node = text_copy(FIRST_OF(getenv("SLURMD_NODENAME"), "unknown"));
    job->identity.work_dir = text_copy(spool->work_dir);
    strings_take(overrides, text_format("SLURM_JOB_NAME=%s", spool->job_name));
    if (spool->array)
        strings_take(overrides, text_format("SLURM_ARRAY_JOB_ID=%s", spool->ids[VIA_USER]));
    if (site_load_settings(&job->plan.settings, error) < 0)
        return -1;
    for (size_t i = 0; i < spool->settings.count; i++)
        if (settings_apply(&job->plan.settings, spool->settings.items[i], ORIGIN_COMMAND_LINE,
                           error) < 0)
            return -1;
    return 0;
}
