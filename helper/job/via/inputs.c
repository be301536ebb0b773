#include "job/via/inputs.h"

#include "common/io.h"
#include "common/message.h"
#include "common/path.h"
#include "job/state/job_file.h"
#include "job/state/spool_notes.h"
#include "plan/checks/prediction.h"
#include "plan/tasks/array.h"
#include "stores/spool/spool_index.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define LIST_ENDING ".list"
#define LOCK_PLACES (1 << 30)

struct fetched {
    const struct route *declared;
    char *name;
    char *unfinished; /* the directory that it is fetched to */
    struct rule rule;
    struct route route;
    uint64_t place;
    _Atomic uint64_t *room;
    pthread_mutex_t lock;
    struct buffer records;
};

static char *input_path(const struct spool *spool, const char *name, const char *ending)
{
    return text_format("%s/" SPOOL_INPUTS "/%s%s", spool->directory, name, ending);
}

static int open_locks(const struct spool *spool)
{
    AUTO_FREE char *path = input_path(spool, "locks", "");
    return open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
}

/* Where locks do not work, two tasks may both fetch an input. The first to finish then counts. */
static bool set_lock(int locks, const char *name, int command, short type)
{
    struct flock lock = {.l_type = type,
                         .l_start = (off_t)(text_hash(name, strlen(name), 0) % LOCK_PLACES),
                         .l_len = 1};
    return TEMP_FAILURE_RETRY(fcntl(locks, command, &lock)) == 0 ||
           (errno != EAGAIN && errno != EACCES);
}

static enum admission admit(struct transfer *transfer, const struct entry *entry,
                            struct error *error)
{
    const struct fetched *input = transfer->context;
    uint64_t before = atomic_fetch_sub(input->room, entry->size);
    if (before >= entry->size)
        return ADMIT_MOVE;
    *input->room = 0;
    return error_set(error,
                     "the spool's file system has too little space; name another with --spool=");
}

static void landed(struct transfer *transfer, const struct entry *entry)
{
    struct fetched *input = transfer->context;
    bool is_directory = entry->kind == ENTRY_DIRECTORY;
    AUTO_FREE char *source = text_format("%s%s", entry->source, is_directory ? "/" : "");
    AUTO_FREE char *key = spool_index_key(input->place, input->route.source.scheme, source);
    AUTO_FREE char *file = text_format(SPOOL_INPUTS "/%s/%s", input->name,
                                       path_below(input->unfinished, entry->target));
    pthread_mutex_lock(&input->lock);
    spool_index_format(&(struct spool_entry){key, entry->size, entry->status.st_mtim.tv_sec,
                                             entry->version, is_directory ? NULL : file},
                       &input->records);
    pthread_mutex_unlock(&input->lock);
}

/* The files are wanted as the store has them. What the job does with them comes later. */
static int prepare(struct fetched *input, struct job *job, const char *task, struct error *error)
{
    static const enum rule_option_id LATER[] = {OPTION_CACHE, OPTION_MOUNT, OPTION_SPLIT,
                                                OPTION_EXTRACT, OPTION_SETUP};
    const struct route *declared = input->declared;
    input->rule = *declared->rule;
    for (size_t i = 0; i < COUNT_OF(LATER); i++)
        input->rule.values[LATER[i]] = (struct strings){0};
    input->unfinished = text_format("%s/fetching.%s", task, input->name);
    input->route = *declared;
    input->route.rule = &input->rule;
    input->route.entries = (struct selection){0};
    /* An archive's own target is a directory. */
    input->route.target.path = path_join(input->unfinished, "data");
    const struct store *store =
        registry_open(&job->engine.stores, &declared->source, declared->rule, error);
    if (!store)
        return -1;
    input->place = spool_index_place(&declared->source, store);
    /* An earlier try of this job may have got halfway. */
    job_file_remove_directory(input->unfinished, &(struct error){0});
    return mkdir(input->unfinished, S_IRWXU) < 0
               ? error_system(error, "cannot create %s", input->unfinished)
               : 0;
}

/* The directory's name is what says that the input is whole. */
static int publish(const struct spool *spool, const struct fetched *input, struct error *error)
{
    AUTO_FREE char *directory = input_path(spool, input->name, "");
    AUTO_FREE char *list = input_path(spool, input->name, LIST_ENDING);
    AUTO_FREE char *unfinished_list = text_format("%s" LIST_ENDING, input->unfinished);
    AUTO_CLOSE int fd = open(input->unfinished, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (path_is_directory(directory))
        return job_file_remove_directory(input->unfinished, error);
    if (io_save_file(unfinished_list, buffer_text(&input->records), input->records.length, error) <
        0)
        return -1;
    if (syncfs(fd) < 0 || rename(unfinished_list, list) < 0 ||
        (rename(input->unfinished, directory) < 0 && !path_is_directory(directory)))
        return error_system(error, "cannot write %s", directory);
    return 0;
}

static void tell(const struct fetched *input, const struct transfer *transfer)
{
    AUTO_FREE char *url = location_url(&input->declared->source, input->declared->source.path);
    AUTO_FREE char *summary = transfer ? progress_summary(transfer) : NULL;
    if (!transfer || !transfer->failed)
        message("fetch %s: %s", url,
                !transfer          ? "it is in the spool already"
                : transfer->absent ? "absent, passed over"
                                   : summary);
}

static int fetch_all(const struct spool *spool, const char *task, struct job *job,
                     struct fetched **inputs, size_t count, struct error *error)
{
    static const struct transfer_hooks HOOKS = {.admit = admit, .landed = landed};
    struct statvfs disk;
    _Atomic uint64_t room =
        statvfs(task, &disk) == 0 && disk.f_blocks ? disk.f_bavail * disk.f_frsize : UINT64_MAX;
    AUTO_FREE struct transfer *transfers = memory_new(count * sizeof(*transfers));
    for (size_t i = 0; i < count; i++) {
        inputs[i]->room = &room;
        if (prepare(inputs[i], job, task, error) < 0)
            return -1;
        transfers[i] = (struct transfer){&inputs[i]->route, TRANSFER_MOVE, &HOOKS, inputs[i],
                                         .scratch = inputs[i]->unfinished};
    }
    int result = count > 0 ? job_run_transfers(job, "fetch", transfers, count, error) : 0;
    for (size_t i = 0; result == 0 && i < count; i++) {
        tell(inputs[i], &transfers[i]);
        result = publish(spool, inputs[i], error);
    }
    return result;
}

/*
 * Fetches side by side all that no other task is fetching. With `waits`, takes each in turn, so
 * that no two tasks wait for each other.
 */
static int fetch_round(const struct spool *spool, const char *task, struct job *job,
                       struct fetched *inputs, size_t count, bool waits, struct error *error)
{
    AUTO_CLOSE int locks = open_locks(spool);
    AUTO_FREE struct fetched **missing = memory_new(count * sizeof(struct fetched *));
    size_t missing_count = 0;
    for (struct fetched *input = inputs; input < inputs + count; input++) {
        AUTO_FREE char *directory = input_path(spool, input->name, "");
        if (input->unfinished ||
            !set_lock(locks, input->name, waits ? F_OFD_SETLKW : F_OFD_SETLK, F_WRLCK))
            continue;
        if (!path_is_directory(directory)) {
            missing[missing_count++] = input;
            continue;
        }
        input->unfinished = text_copy("");
        set_lock(locks, input->name, F_OFD_SETLK, F_UNLCK);
        tell(input, NULL);
    }
    return fetch_all(spool, task, job, missing, missing_count, error);
}

/* The link comes first, since it keeps another task's delivery from removing the input. */
static int add_input(struct fetched **inputs, size_t *count, const char *task, struct job *job,
                     const struct route *route, struct error *error)
{
    AUTO_FREE char *name = spool_notes_input_name(&job->engine, route, error);
    if (!name)
        return rule_blame(route->rule, error);
    for (size_t i = 0; i < *count; i++)
        if (text_equal((*inputs)[i].name, name))
            return 0;
    AUTO_FREE char *link = text_format("%s/" SPOOL_RECORDS "/%s", task, name);
    AUTO_FREE char *list = text_format("../../../" SPOOL_INPUTS "/%s" LIST_ENDING, name);
    if (symlink(list, link) < 0 && errno != EEXIST)
        return error_system(error, "cannot write %s", link);
    *ARRAY_APPEND(*inputs, *count) =
        (struct fetched){route, text_copy(name), .lock = PTHREAD_MUTEX_INITIALIZER};
    return 0;
}

int spool_inputs_fetch(const struct spool *spool, const char *task, struct job *job,
                       struct error *error)
{
    AUTO_FREE struct fetched *inputs = NULL;
    size_t count = 0;
    int result = 0;
    for (const struct route *route = job->plan.routes;
         result == 0 && route < job->plan.routes + job->plan.count; route++)
        if (route->rule->kind == RULE_IN && route->source.scheme != SCHEME_FILE)
            result = add_input(&inputs, &count, task, job, route, error);
    if (result == 0)
        result = fetch_round(spool, task, job, inputs, count, false, error);
    for (size_t i = 0; result == 0 && i < count; i++)
        result = fetch_round(spool, task, job, &inputs[i], 1, true, error);
    for (size_t i = 0; i < count; i++) {
        free(inputs[i].name);
        free(inputs[i].unfinished);
        free(inputs[i].route.target.path);
        buffer_free(&inputs[i].records);
    }
    return result;
}

/* What the tasks that are still to come will ask for, as far as that can be told. */
static struct u64_map foresee(const struct spool *spool, const struct job *job)
{
    struct u64_map selections = {0};
    struct array array;
    struct prediction prediction;
    struct known_context known_context = {spool->work_dir, .values = &job->plan.values};
    array_parse(&array, spool->array);
    AUTO_FREE char *done = path_join(spool->directory, SPOOL_DONE);
    AUTO_STRINGS struct strings names = {0};
    io_list_directory(done, &names);
    struct u64_map done_tasks = {0};
    for (size_t i = 0; i < names.count; i++)
        u64_map_put(&done_tasks, strtoull(names.items[i], NULL, 10) + 1, true);
    if (prediction_init(&prediction, &spool->plan, &known_context, &(struct error){0}) == 0)
        for (size_t i = 0; i < array.count; i++)
            for (size_t rule = 0;
                 !u64_map_get(&done_tasks, array.tasks[i] + 1) && rule < prediction.count; rule++)
                u64_map_put(&selections,
                            prediction_selection(&prediction, rule, array.tasks[i]) | 1, true);
    u64_map_free(&done_tasks);
    prediction_free(&prediction);
    array_free(&array);
    return selections;
}

static bool is_in_use(const struct spool *spool, const char *name)
{
    AUTO_FREE uint64_t *tasks = NULL;
    size_t count = spool_list_tasks(spool, &tasks);
    for (size_t i = 0; i < count; i++) {
        AUTO_FREE char *task = spool_task_path(spool, tasks[i]);
        AUTO_FREE char *link = text_format("%s/" SPOOL_RECORDS "/%s", task, name);
        if (lstat(link, &(struct stat){0}) == 0 && !spool_is_done(spool, tasks[i]))
            return true;
    }
    return false;
}

/* The list stays, since a later delivery compares the destination with it. */
void spool_inputs_release(const struct spool *spool, const char *task, const struct job *job)
{
    AUTO_FREE char *records = path_join(task, SPOOL_RECORDS);
    AUTO_STRINGS struct strings names = {0};
    io_list_directory(records, &names);
    struct u64_map foreseen = foresee(spool, job);
    for (size_t i = 0; i < names.count; i++) {
        const char *name = names.items[i];
        AUTO_FREE char *directory = input_path(spool, name, "");
        AUTO_FREE char *leaving = text_format("%s/leaving.%s", task, name);
        AUTO_CLOSE int locks = open_locks(spool);
        bool is_unused = path_is_directory(directory) &&
                         !u64_map_get(&foreseen, strtoull(name, NULL, 16) | 1) &&
                         set_lock(locks, name, F_OFD_SETLK, F_WRLCK) && !is_in_use(spool, name);
        if (is_unused && rename(directory, leaving) == 0)
            job_file_remove_directory(leaving, &(struct error){0});
    }
    u64_map_free(&foreseen);
}
