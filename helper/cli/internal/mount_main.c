/*
 * sstage-mount DIRECTORY: serves the mounts of the job in that directory, on one node. It is a
 * process of its own, since one that looked into its own mount could never be killed. It is a
 * program of its own, so that only mounts need libfuse.
 */
#include "cache/cache_dir.h"
#include "common/io.h"
#include "common/message.h"
#include "common/mount_points.h"
#include "common/path.h"
#include "common/plugin_protocol.h"
#include "common/process.h"
#include "engine/engine.h"
#include "engine/workers/side_thread.h"
#include "job/services/credential_broker.h"
#include "job/services/pin_broker.h"
#include "job/services/space_client.h"
#include "job/state/job_file.h"
#include "mount/life.h"
#include "mount/protocol.h"
#include "mount/session.h"

#include <fcntl.h>
#include <malloc.h>
#include <poll.h>
#include <sys/mman.h>
#include <unistd.h>

#define LARGEST_DESCRIPTION (64 * MIB)
#define TICK_MILLISECONDS 250
#define MOST_BLOCKS_IN_MEMORY (32 * MIB)
/* Of the job's memory: for blocks that scratch has no room for, and for all if it is a tmpfs. */
#define SHARE_FOR_BLOCKS 16
#define SHARE_FOR_TMPFS 4

/* Threads use all of it until the process ends. */
static struct job_identity identity;
static struct job_plan plan;
static struct engine engine;
static struct block_cache cache;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct mount_report *reports;
static struct mount *mounts;

static int read_job(const char *directory, struct error *error)
{
    AUTO_BUFFER struct buffer text = {0};
    if (io_read_all(STDIN_FILENO, LARGEST_DESCRIPTION, &text) < 0)
        return error_system(error, "cannot read the job");
    AUTO_JSON struct json_object *json = json_parse(buffer_text(&text), "the job", error);
    if (!json || job_file_from_description(&identity, &plan, directory, json, error) < 0)
        return -1;
    reports = mmap(NULL, plan.count * sizeof(*reports), PROT_READ | PROT_WRITE, MAP_SHARED,
                   MOUNT_REPORTS_FD, 0);
    if (reports == MAP_FAILED || setenv(STAGE_DIR_VARIABLE, identity.stage_dir, true) < 0)
        return error_system(error, "cannot start");
    engine_init(&engine, &plan.settings, message);
    engine.memory = json_number(json, "memory");
    credential_broker_use_agent(engine.stores.keyring);
    pin_broker_use_agent(&engine.stores.pins);
    mounts = memory_new(plan.count * sizeof(*mounts));
    return 0;
}

static int open_cache(struct error *error)
{
    struct cache found;
    struct reservation_client disk;
    if (space_client_find_cache(&found, error) < 0 ||
        reservation_client_init(&disk, identity.stage_dir, engine.memory, error) < 0)
        return -1;
    AUTO_FREE char *suffix = cache_dir_suffix("start", path_name(identity.directory));
    char *oldest = cache_dir_locate(found.cache_dir, NULL, &(struct location){SCHEME_FILE},
                                    identity.stage_dir, "", suffix);
    cache_dir_save(found.cache_dir, oldest, &(struct buffer){0});
    uint64_t limit =
        disk.memory_limit ? MIN(found.limit, disk.memory_limit / SHARE_FOR_TMPFS) : found.limit;
    cache = (struct block_cache){{&plan.settings, found.cache_dir, oldest, limit, space_client_ask,
                                  PTHREAD_MUTEX_INITIALIZER},
                                 .memory_limit =
                                     MIN(MOST_BLOCKS_IN_MEMORY, engine.memory / SHARE_FOR_BLOCKS),
                                 .window = WIDEST_READ_AHEAD};
    return 0;
}

static int open_mount(void *context, struct error *error)
{
    struct mount *mount = context;
    size_t rule = (size_t)(mount - mounts);
    const struct route *route = &plan.routes[rule];
    struct transfer *transfer = &reports[rule].transfer;
    *transfer = (struct transfer){route, TRANSFER_NOTHING};
    *mount = (struct mount){
        .lock = &lock,
        .cache = &cache,
        .owner = rule_option(route->rule, OPTION_CACHE) ? NULL : path_name(identity.directory)};
    if (life_open(mount, &engine, transfer, error) == 0) {
        reports[rule].is_file = S_ISREG(mount->tree.root->mode);
    } else {
        transfer->error = *error;
        transfer->absent = error->kind == ERROR_ABSENT && mount->active;
        transfer->failed = !transfer->absent || !rule_option(route->rule, OPTION_OPTIONAL);
    }
    return 0;
}

static void open_mounts(void)
{
    AUTO_FREE struct side_thread *threads = memory_new(plan.count * sizeof(*threads));
    struct error error;
    for (size_t i = 0; i < plan.count; i++)
        if (rule_option(plan.routes[i].rule, OPTION_MOUNT) &&
            side_thread_start(&threads[i], open_mount, &mounts[i], &error) < 0)
            open_mount(&mounts[i], &error);
    for (size_t i = 0; i < plan.count; i++)
        side_thread_join(&threads[i], &error);
}

/* Returns false once the agent has gone. */
static bool report_and_wait(void)
{
    char step;
    if (io_write(MOUNT_CHANNEL_FD, MOUNT_STEP, 1) < 0)
        return false;
    while (poll(&(struct pollfd){MOUNT_CHANNEL_FD, POLLIN, 0}, 1, TICK_MILLISECONDS) <= 0) {
        block_space_rest(&cache.space);
        for (size_t i = 0; i < plan.count; i++)
            if (mounts[i].prefetch)
                life_tick(&mounts[i]);
    }
    return read(MOUNT_CHANNEL_FD, &step, 1) == 1;
}

int main(int count, char **words)
{
    /* A buffer that goes back to the kernel after each read costs a fault for every page. */
    mallopt(M_MMAP_THRESHOLD, 2 * MOUNT_BLOCK);
    mallopt(M_TRIM_THRESHOLD, 2 * MOUNT_BLOCK);
    mallopt(M_ARENA_MAX, 2); /* Each would keep buffers of its own. */
    process_widen_descriptor_table();
    struct error error;
    error_set(&error, "only a job's agent starts " MOUNT_DAEMON);
    if (count != 2 || fcntl(MOUNT_CHANNEL_FD, F_SETFD, FD_CLOEXEC) < 0 ||
        fcntl(MOUNT_REPORTS_FD, F_SETFD, FD_CLOEXEC) < 0 || read_job(words[1], &error) < 0 ||
        open_cache(&error) < 0) {
        message("%s", error.text);
        _exit(EXIT_USAGE);
    }
    open_mounts();
    bool goes_on = report_and_wait();
    for (size_t i = 0; goes_on && i < plan.count; i++)
        if (*reports[i].point && session_start(&mounts[i], reports[i].point, &error) < 0) {
            reports[i].transfer.error = error;
            reports[i].transfer.failed = true;
        }
    if (plan.settings.origin[SETTING_RETRIES] == ORIGIN_DEFAULT)
        engine.outage_policy = OUTAGE_WAITS;
    if (goes_on)
        report_and_wait();
    mount_points_detach(identity.directory);
    _exit(EXIT_SUCCESS);
}
