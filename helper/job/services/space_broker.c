#include "job/services/space_broker.h"

#include "cache/cache_dir.h"
#include "common/clock.h"
#include "common/plugin_protocol.h"
#include "common/io.h"
#include "common/path.h"
#include "job/recovery/undeclared_eviction.h"
#include "job/state/job.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/statvfs.h>
#include <unistd.h>

/* Holding the cache to its bound reads all of it, so within a job it is done now and then. */
#define TRIMS_PER_CACHE 16
#define IDLE_SHARE_OF_MEMORY 0.25

struct borrower {
    pid_t pid;
    struct amount amount;
    double lapses;
};

static void find_own(void *space, struct strings *owners)
{
    strings_add(owners, ((struct space *)space)->shelf);
}

static void survey_own(void *context, const char *shelf, struct buffer *lines)
{
    (void)context;
    shelf_survey(shelf, lines);
}

static void evict_own(void *context, const char *shelf, struct idle_group share)
{
    (void)context;
    shelf_evict(shelf, share);
}

static void survey_undeclared(void *context, const char *shelf, struct buffer *lines)
{
    (void)context;
    eviction_survey(shelf, lines);
}

static void evict_undeclared(void *context, const char *shelf, struct idle_group share)
{
    (void)context;
    eviction_run(shelf, share);
}

void space_init(struct space *space)
{
    *space = (struct space){
        .room.promise.fd = -1, .lock = PTHREAD_MUTEX_INITIALIZER, .lookout.stop = -1};
}

int space_open(struct job *job, struct error *error)
{
    struct space *space = &job->space;
    if (space->shelf)
        return 0;
    space->shelf = shelf_of_job(job->directory, space->ask_root != NULL);
    space->patience = room_patience(&job->settings);
    struct statvfs disk;
    if (statvfs(job->directory, &disk) < 0)
        return error_system(error, "cannot measure %s", job->directory);
    space->cache = (struct cache){space->shelf,
                                  room_cache_limit(&job->settings, disk.f_blocks * disk.f_frsize)};
    if (space->ask_root)
        return 0;
    AUTO_FREE char *ledger = path_join(space->shelf, ROOM_FILE);
    if (shelf_make_private(space->shelf, error) < 0 ||
        room_open(&space->room, ledger, &job->settings,
                  &(struct room_caches){find_own, survey_own, evict_own, space}, error) < 0)
        return -1;
    space->room.undeclared =
        (struct room_caches){find_own, survey_undeclared, evict_undeclared, space};
    return 0;
}

static bool is_gone(const struct borrower *borrower)
{
    return clock_monotonic() > borrower->lapses || (kill(borrower->pid, 0) < 0 && errno == ESRCH);
}

/* The job holds one promise: the sum of what those of its processes want that are still at work. */
static struct room_answer ask_for(struct space *space, pid_t pid, struct amount wanted)
{
    pthread_mutex_lock(&space->lock);
    struct amount others = {0};
    struct borrower *own = NULL;
    for (size_t i = space->borrower_count; i-- > 0;)
        if (is_gone(&space->borrowers[i]))
            space->borrowers[i] = space->borrowers[--space->borrower_count];
    for (size_t i = 0; i < space->borrower_count; i++)
        if (space->borrowers[i].pid == pid)
            own = &space->borrowers[i];
        else
            others = amount_sum(others, space->borrowers[i].amount);
    struct amount all = amount_sum(others, wanted);
    struct room_answer answer =
        space->ask_root ? space->ask_root(all, false) : room_ask(&space->room, all);
    if (answer.granted)
        *(own ?: ARRAY_APPEND(space->borrowers, space->borrower_count)) =
            (struct borrower){pid, wanted, clock_monotonic() + space->patience};
    answer.available = amount_excess(answer.available, others);
    pthread_mutex_unlock(&space->lock);
    return answer;
}

static struct room_answer ask_for_agent(void *space, struct amount wanted)
{
    return ask_for(space, getpid(), wanted);
}

static void trim(void *context, uint64_t ahead)
{
    struct space *space = context;
    pthread_mutex_lock(&space->lock);
    if (space->ask_root)
        space->ask_root((struct amount){ahead}, true);
    else
        room_trim(&space->room, ahead);
    pthread_mutex_unlock(&space->lock);
}

int space_allow(struct job *job, struct allowance *allowance, struct error *error)
{
    if (space_open(job, error) < 0 ||
        allowance_init(allowance, job->stage_dir, job->engine.memory, error) < 0)
        return -1;
    job->space.memory_limit = allowance->memory_limit;
    allowance->ask = ask_for_agent;
    allowance->context = &job->space;
    return 0;
}

void space_watch(struct job *job)
{
    struct space *space = &job->space;
    struct error ignored;
    if (space->lookout.stop >= 0 || space_open(job, &ignored) < 0)
        return;
    space->lookout = (struct lookout){job->directory, &job->settings, trim, space};
    lookout_start(&space->lookout);
}

void space_stop_watching(struct space *space)
{
    lookout_stop(&space->lookout);
}

void space_tidy(struct job *job)
{
    if (job->space.room.promise.fd >= 0)
        trim(&job->space, 0);
}

void space_free(struct space *space)
{
    space_stop_watching(space);
    io_close(&space->room.promise.fd);
    free(space->borrowers);
    free(space->shelf);
}

/* A tmpfs charges a file to the job that wrote it, even when only the cache still holds it. */
static void spare_memory(struct job *job, uint64_t added)
{
    struct space *space = &job->space;
    if (!space->memory_limit)
        return;
    pthread_mutex_lock(&space->lock);
    space->added_to_memory += added;
    if ((double)space->added_to_memory > (double)space->memory_limit * IDLE_SHARE_OF_MEMORY) {
        shelf_evict_used_since(space->shelf, job->journal.facts[FACT_SCRIPT_STARTED]);
        space->added_to_memory = added;
    }
    pthread_mutex_unlock(&space->lock);
}

int space_answer(struct job *job, struct json_object *request, struct json_object *reply)
{
    struct space *space = &job->space;
    struct json_object *asked = json_member(request, SPACE_REQUEST, json_type_object);
    if (!asked)
        return 1;
    if (!space->shelf)
        return 0;
    journal_add(&job->journal, FACT_CACHE_HITS, json_number(asked, "hits"));
    journal_add(&job->journal, FACT_CACHE_BYTES, json_number(asked, "saved"));
    spare_memory(job, json_number(asked, "added"));
    pthread_mutex_lock(&space->lock);
    bool is_trim_due = (space->added_since_trim += json_number(asked, "added")) >
                       space->cache.limit / TRIMS_PER_CACHE;
    space->added_since_trim *= !is_trim_due;
    pthread_mutex_unlock(&space->lock);
    struct amount wanted = {json_number(asked, "bytes"), json_number(asked, "inodes")};
    struct room_answer answer = ask_for(space, (pid_t)MAX(json_number(asked, "pid"), 1), wanted);
    if (is_trim_due)
        trim(space, 0);
    json_set_flag(reply, "refused", !answer.granted);
    json_set_number(reply, "bytes", answer.available.bytes);
    json_set_number(reply, "inodes", answer.available.inodes);
    json_set_number(reply, "reserve", answer.reserve);
    json_set_text(reply, "shelf", space->shelf);
    json_set_number(reply, "limit", space->cache.limit);
    return 0;
}
