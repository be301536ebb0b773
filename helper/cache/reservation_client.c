#include "cache/reservation_client.h"

#include "common/clock.h"
#include "common/path.h"
#include "fs/tree_usage.h"

#include <inttypes.h>
#include <linux/magic.h>
#include <sys/param.h>
#include <sys/vfs.h>

#define LARGEST_STEP (64 * MIB)
#define STEPS_IN_A_DISK 512
#define INODE_STEP 1024
/* The agent and the script need some memory too. */
#define SHARE_OF_MEMORY 0.9
/* Another job's reservation may be about to shrink, or its directory to go. */
#define SECOND_THOUGHTS 2
#define PAUSE_SECONDS 0.2
#define REPORT_INTERVAL 1.0
/* What even an empty scratch holds: the file system's own files, and root's records. */
#define OVERHEAD (256 * KIB)
#define OVERHEAD_INODES 32
/* As in space_manager.c. */
#define MOST_INODES_RESERVED 0.05

int reservation_client_init(struct reservation_client *client, const char *directory,
                            uint64_t memory, struct error *error)
{
    struct statfs disk;
    if (statfs(directory, &disk) < 0)
        return error_system(error, "cannot measure %s", directory);
    *client = (struct reservation_client){
        .directory = directory,
        .capacity = (disk.f_blocks - (disk.f_bfree - disk.f_bavail)) * (uint64_t)disk.f_frsize,
        .inode_capacity = disk.f_files,
        .turn = PTHREAD_MUTEX_INITIALIZER,
        .memory_limit = disk.f_type == TMPFS_MAGIC && memory < UINT64_MAX ? memory : 0,
        .block_size = (uint64_t)MAX(disk.f_frsize, 1),
        .lock = PTHREAD_MUTEX_INITIALIZER};
    return 0;
}

static uint64_t step_size(const struct reservation_client *client)
{
    return MIN(client->capacity / STEPS_IN_A_DISK, LARGEST_STEP);
}

/* A request that was refused, and the answer. */
struct refusal {
    struct disk_usage wanted; /* with what was reserved before, and is not on the disk yet */
    struct space_manager_answer answer;
};

static struct disk_usage usable(const struct reservation_client *client, uint64_t reserve)
{
    double share = MIN((double)reserve / (double)MAX(client->capacity, 1), MOST_INODES_RESERVED);
    return (struct disk_usage){client->capacity - MIN(client->capacity, reserve),
                               (uint64_t)((double)client->inode_capacity * (1 - share))};
}

/* `own` is what the job has on the disk. */
static int explain(const struct reservation_client *client, const struct refusal *refusal,
                   struct disk_usage own, struct error *error)
{
    struct disk_usage needed = disk_usage_sum(own, refusal->wanted);
    struct disk_usage possible = disk_usage_sum(own, refusal->answer.available);
    struct disk_usage most = disk_usage_excess(usable(client, refusal->answer.reserve),
                                               (struct disk_usage){OVERHEAD, OVERHEAD_INODES});
    /* Bytes first: where inodes are made on demand, a full disk seems to have few. */
    if (needed.bytes <= possible.bytes) {
        bool could_fit = needed.inodes <= most.inodes;
        return error_set_kind(error, could_fit ? ERROR_NO_SPACE : ERROR_FAILED,
                              "No space left in scratch: the job's files need at least %" PRIu64
                              " inodes, but only %" PRIu64 " can be freed; %s",
                              needed.inodes, possible.inodes,
                              could_fit ? "others hold the rest"
                                        : "stage the files as one archive");
    }
    bool could_fit = needed.bytes <= most.bytes;
    return error_set_kind(
        error, could_fit ? ERROR_NO_SPACE : ERROR_FAILED,
        "No space left in scratch: the job's files need at least %s, but only %s can be freed, "
        "beyond the %s that min-free= reserves; %s",
        units_size(needed.bytes).text, units_size(possible.bytes).text,
        units_size(refusal->answer.reserve).text,
        could_fit ? "others hold the rest" : "stage less, or use a node with more disk");
}

/* Asks for what is reserved and not yet filled, and for `spare` beyond it. */
static struct space_manager_answer report(struct reservation_client *client,
                                          struct disk_usage spare)
{
    struct space_manager_answer answer =
        client->ask(client->context, disk_usage_sum(client->unfilled, spare));
    client->spare = answer.granted ? spare : (struct disk_usage){0};
    client->filled_unreported = 0;
    client->reported_at = clock_monotonic();
    return answer;
}

static bool ask_for_more(struct reservation_client *client, struct disk_usage amount,
                         struct refusal *refusal)
{
    struct disk_usage step = {step_size(client), INODE_STEP};
    /* A reservation that does not grow is granted unchecked, so first give back what is used up. */
    report(client, (struct disk_usage){0});
    struct space_manager_answer answer = report(client, disk_usage_sum(amount, step));
    if (!answer.granted)
        answer = report(client, amount);
    client->has_lapsed &= !answer.granted;
    *refusal = (struct refusal){disk_usage_sum(client->unfilled, amount), answer};
    return answer.granted;
}

static bool fits_memory(const struct reservation_client *client, uint64_t bytes)
{
    return !client->memory_limit || (double)bytes <= (double)client->memory_limit * SHARE_OF_MEMORY;
}

static void take_back(struct reservation_client *client)
{
    if (client->bytes_borrowed > 0)
        client->give_back(client->borrower);
    client->bytes_borrowed = 0;
}

static int check_memory(struct reservation_client *client, uint64_t bytes, struct error *error)
{
    uint64_t in_all = atomic_fetch_add(&client->bytes_in_all, bytes) + bytes;
    if (!fits_memory(client, in_all + client->bytes_borrowed))
        take_back(client);
    if (fits_memory(client, in_all))
        return 0;
    return error_set(
        error,
        "scratch is a tmpfs, so the inputs count against the job's %s of memory, and they "
        "need at least %s; raise --mem",
        units_size(client->memory_limit).text, units_size(in_all).text);
}

static bool try_to_reserve(struct reservation_client *client, struct disk_usage amount,
                           struct refusal *refusal)
{
    pthread_mutex_lock(&client->lock);
    bool granted = (!client->has_lapsed && disk_usage_fits(amount, client->spare)) ||
                   ask_for_more(client, amount, refusal);
    if (granted) {
        client->spare = disk_usage_excess(client->spare, amount);
        client->unfilled = disk_usage_sum(client->unfilled, amount);
    }
    pthread_mutex_unlock(&client->lock);
    return granted;
}

/* The pauses are outside the lock, so that our other workers can report what they have written. */
static int keep_asking(struct reservation_client *client, struct disk_usage amount,
                       struct error *error)
{
    struct refusal refusal;
    struct disk_usage own = {0};
    double since = clock_monotonic();
    for (int tries = 0; !try_to_reserve(client, amount, &refusal); tries++) {
        if (tries < SECOND_THOUGHTS) {
            clock_sleep((tries + 1) * PAUSE_SECONDS);
            continue;
        }
        if (tries == SECOND_THOUGHTS) {
            AUTO_FREE char *job_directory = path_parent(client->directory);
            own = tree_usage(job_directory);
        }
        explain(client, &refusal, own, error);
        if (error->kind != ERROR_NO_SPACE || space_wait_pause(client->wait, &since, error) < 0)
            return -1;
    }
    return 0;
}

int reservation_client_reserve(struct reservation_client *client, struct disk_usage *amount,
                               struct error *error)
{
    struct refusal refusal;
    amount->bytes = roundup(amount->bytes, client->block_size);
    if (check_memory(client, amount->bytes, error) < 0)
        return -1;
    if (try_to_reserve(client, *amount, &refusal))
        return 0;
    take_back(client);
    pthread_mutex_lock(&client->turn);
    if (!client->has_failed)
        client->has_failed = keep_asking(client, *amount, &client->failure) < 0;
    int result = client->has_failed ? -1 : 0;
    if (result < 0)
        *error = client->failure;
    pthread_mutex_unlock(&client->turn);
    return result;
}

bool reservation_client_borrow(struct reservation_client *client, uint64_t bytes)
{
    uint64_t borrowed = atomic_fetch_add(&client->bytes_borrowed, bytes) + bytes;
    return fits_memory(client, client->bytes_in_all + borrowed) &&
           try_to_reserve(client, (struct disk_usage){bytes, 0}, &(struct refusal){0});
}

int reservation_client_release(struct reservation_client *client, struct disk_usage amount,
                               struct error *error)
{
    pthread_mutex_lock(&client->lock);
    client->unfilled = disk_usage_excess(client->unfilled, amount);
    /* Until it is reported, what has been written counts twice against other jobs. */
    client->filled_unreported += amount.bytes;
    bool is_due = client->filled_unreported > step_size(client) ||
                  clock_monotonic() > client->reported_at + REPORT_INTERVAL;
    if (is_due && !client->has_lapsed)
        client->has_lapsed = !report(client, client->spare).granted;
    /* No worker may write on while one of them waits. */
    bool must_renew = client->has_lapsed && !client->has_failed;
    pthread_mutex_unlock(&client->lock);
    return must_renew ? reservation_client_reserve(client, &(struct disk_usage){0}, error) : 0;
}

void reservation_client_end(struct reservation_client *client)
{
    client->ask(client->context, (struct disk_usage){0});
}
