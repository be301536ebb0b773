#include "job/services/space_broker.h"

#include "cache/cache_dir.h"
#include "common/clock.h"
#include "common/io.h"
#include "common/path.h"
#include "common/plugin_protocol.h"
#include "job/retention/undeclared_eviction.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/statvfs.h>
#include <unistd.h>

/* Holding the cache to its bound reads all of it, so within a job it is done now and then. */
#define TRIMS_PER_CACHE 16
#define IDLE_SHARE_OF_MEMORY 0.25

struct process_reservation {
    pid_t pid;
    struct disk_usage amount;
    double expires;
};

static void find_own(void *space, struct strings *owners)
{
    strings_add(owners, ((struct space_broker *)space)->cache_dir);
}

static void own_usage(void *context, const char *cache_dir, struct buffer *lines)
{
    (void)context;
    cache_dir_usage(cache_dir, lines);
}

static void evict_own(void *context, const char *cache_dir, struct idle_group share)
{
    (void)context;
    cache_dir_evict(cache_dir, share);
}

static void undeclared_usage(void *context, const char *cache_dir, struct buffer *lines)
{
    (void)context;
    undeclared_eviction_usage(cache_dir, lines);
}

static void evict_undeclared(void *context, const char *cache_dir, struct idle_group share)
{
    (void)context;
    undeclared_eviction_run(cache_dir, share);
}

void space_broker_init(struct space_broker *space, struct job *job)
{
    *space = (struct space_broker){
        .job = job, .manager.reservation.fd = -1, .lock = PTHREAD_MUTEX_INITIALIZER};
}

/* Once the job's directory exists. */
static int open_manager(struct space_broker *space, struct error *error)
{
    struct job *job = space->job;
    if (space->cache_dir)
        return 0;
    space->cache_dir = cache_path_of_job(job->identity.directory, space->ask_root != NULL);
    space->timeout = space_manager_lapse_seconds(&job->plan.settings);
    struct statvfs disk;
    if (statvfs(job->identity.directory, &disk) < 0)
        return error_system(error, "cannot measure %s", job->identity.directory);
    space->cache = (struct cache){
        space->cache_dir,
        space_manager_cache_limit(&job->plan.settings, disk.f_blocks * disk.f_frsize),
        &space->held};
    if (space->ask_root)
        return 0;
    AUTO_FREE char *reservations_file = path_join(space->cache_dir, RESERVATIONS_FILE);
    if (cache_dir_make_private(space->cache_dir, error) < 0 ||
        space_manager_open(&space->manager, reservations_file, &job->plan.settings,
                           &(struct space_manager_caches){find_own, own_usage, evict_own, space},
                           error) < 0)
        return -1;
    space->manager.undeclared =
        (struct space_manager_caches){find_own, undeclared_usage, evict_undeclared, space};
    return 0;
}

static bool is_gone(const struct process_reservation *process_reservation)
{
    return clock_monotonic() > process_reservation->expires ||
           (kill(process_reservation->pid, 0) < 0 && errno == ESRCH);
}

/* The job holds one reservation: the sum of what those of its processes want that are still at
 * work. */
static struct space_manager_answer ask_for(struct space_broker *space, pid_t pid,
                                           struct disk_usage wanted)
{
    pthread_mutex_lock(&space->lock);
    struct disk_usage others = {0};
    struct process_reservation *own = NULL;
    for (size_t i = space->reservation_count; i-- > 0;)
        if (is_gone(&space->reservations[i]))
            space->reservations[i] = space->reservations[--space->reservation_count];
    for (size_t i = 0; i < space->reservation_count; i++)
        if (space->reservations[i].pid == pid)
            own = &space->reservations[i];
        else
            others = disk_usage_sum(others, space->reservations[i].amount);
    struct disk_usage all = disk_usage_sum(others, wanted);
    struct space_manager_answer answer =
        space->ask_root ? space->ask_root(all, false) : space_manager_ask(&space->manager, all);
    if (answer.granted)
        *(own ?: ARRAY_APPEND(space->reservations, space->reservation_count)) =
            (struct process_reservation){pid, wanted, clock_monotonic() + space->timeout};
    answer.available = disk_usage_excess(answer.available, others);
    pthread_mutex_unlock(&space->lock);
    return answer;
}

static struct space_manager_answer ask_for_agent(void *space, struct disk_usage wanted)
{
    return ask_for(space, getpid(), wanted);
}

static void trim(void *context, uint64_t ahead)
{
    struct space_broker *space = context;
    pthread_mutex_lock(&space->lock);
    if (space->ask_root)
        space->ask_root((struct disk_usage){ahead}, true);
    else
        space_manager_trim(&space->manager, ahead);
    pthread_mutex_unlock(&space->lock);
}

int space_broker_connect(struct space_broker *space, struct reservation_client *reservation_client,
                         struct error *error)
{
    struct job *job = space->job;
    if (open_manager(space, error) < 0 ||
        reservation_client_init(reservation_client, job->identity.stage_dir, job->engine.memory,
                                error) < 0)
        return -1;
    space->memory_limit = reservation_client->memory_limit;
    reservation_client->ask = ask_for_agent;
    reservation_client->context = space;
    return 0;
}

const struct cache *space_broker_cache(struct space_broker *space)
{
    return open_manager(space, &(struct error){0}) == 0 ? &space->cache : NULL;
}

void space_broker_watch(struct space_broker *space)
{
    struct job *job = space->job;
    struct error ignored;
    if (space->disk_watcher.alarm.runs || open_manager(space, &ignored) < 0)
        return;
    space->disk_watcher =
        (struct disk_watcher){job->identity.directory, &job->plan.settings, trim, space};
    disk_watcher_start(&space->disk_watcher);
}

void space_broker_stop_watching(struct space_broker *space)
{
    disk_watcher_stop(&space->disk_watcher);
}

void space_broker_tidy(struct space_broker *space)
{
    held_trees_close(&space->held);
    if (space->manager.reservation.fd >= 0)
        trim(space, 0);
}

void space_broker_free(struct space_broker *space)
{
    space_broker_stop_watching(space);
    held_trees_close(&space->held);
    io_close(&space->manager.reservation.fd);
    free(space->reservations);
    free(space->cache_dir);
}

/* A tmpfs charges a file to the job that wrote it, even when only the cache still holds it. */
static void spare_memory(struct space_broker *space, uint64_t added)
{
    struct job *job = space->job;
    if (!space->memory_limit)
        return;
    pthread_mutex_lock(&space->lock);
    space->added_to_memory += added;
    if ((double)space->added_to_memory > (double)space->memory_limit * IDLE_SHARE_OF_MEMORY) {
        cache_dir_evict_used_since(space->cache_dir,
                                   journal_field(&job->journal, FIELD_SCRIPT_STARTED));
        space->added_to_memory = added;
    }
    pthread_mutex_unlock(&space->lock);
}

int space_broker_answer(struct space_broker *space, struct json_object *request,
                        struct json_object *reply)
{
    struct job *job = space->job;
    struct json_object *asked = json_member(request, SPACE_REQUEST, json_type_object);
    bool waits = json_flag(request, SPACE_WAIT_NOTICE);
    if (waits && job->host.ask_root)
        job->host.ask_root(REQUEST_LOG, "cp state=waiting reason=no-space");
    if (!asked)
        return !waits;
    if (!space->cache_dir)
        return 0;
    journal_add(&job->journal, FIELD_CACHE_HITS, json_number(asked, "hits"));
    journal_add(&job->journal, FIELD_CACHE_BYTES, json_number(asked, "saved"));
    if (!json_flag(asked, "bounds-itself"))
        spare_memory(space, json_number(asked, "added"));
    pthread_mutex_lock(&space->lock);
    bool is_trim_due = (space->added_since_trim += json_number(asked, "added")) >
                       space->cache.limit / TRIMS_PER_CACHE;
    space->added_since_trim *= !is_trim_due;
    pthread_mutex_unlock(&space->lock);
    struct disk_usage wanted = {json_number(asked, "bytes"), json_number(asked, "inodes")};
    struct space_manager_answer answer =
        ask_for(space, (pid_t)MAX(json_number(asked, "pid"), 1), wanted);
    if (is_trim_due || json_number(asked, "ahead"))
        trim(space, json_number(asked, "ahead"));
    json_set_flag(reply, "refused", !answer.granted);
    json_set_number(reply, "bytes", answer.available.bytes);
    json_set_number(reply, "inodes", answer.available.inodes);
    json_set_number(reply, "reserve", answer.reserve);
    json_set_text(reply, "shelf", space->cache_dir);
    json_set_number(reply, "limit", space->cache.limit);
    return 0;
}
