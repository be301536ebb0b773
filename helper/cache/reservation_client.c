#include "cache/reservation_client.h"

#include "common/clock.h"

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

int reservation_client_init(struct reservation_client *client, const char *directory,
                            uint64_t memory, struct error *error)
{
    struct statfs disk;
    if (statfs(directory, &disk) < 0)
        return error_system(error, "cannot measure %s", directory);
    *client = (struct reservation_client){
        .capacity = disk.f_blocks * (uint64_t)disk.f_frsize,
        .memory_limit = disk.f_type == TMPFS_MAGIC && memory < UINT64_MAX ? memory : 0,
        .block_size = (uint64_t)MAX(disk.f_frsize, 1),
        .lock = PTHREAD_MUTEX_INITIALIZER};
    return 0;
}

static uint64_t step_size(const struct reservation_client *client)
{
    return MIN(client->capacity / STEPS_IN_A_DISK, LARGEST_STEP);
}

static int refuse(const struct reservation_client *client, struct disk_usage wanted,
                  struct space_manager_answer answer, struct error *error)
{
    struct disk_usage placed = disk_usage_excess(client->reserved_in_all, client->unfilled);
    struct disk_usage needed = disk_usage_sum(placed, wanted);
    struct disk_usage possible = disk_usage_sum(placed, answer.available);
    if (needed.bytes <= possible.bytes)
        return error_set(error,
                         "No space left in scratch: the inputs need at least %" PRIu64
                         " inodes, but only %" PRIu64
                         " can be freed; stage the files as one archive",
                         needed.inodes, possible.inodes);
    return error_set(
        error,
        "No space left in scratch: the inputs need at least %s, but only %s can be freed, beyond "
        "the %s that min-free= reserves; stage less, or use a node with more disk",
        units_size(needed.bytes).text, units_size(possible.bytes).text,
        units_size(answer.reserve).text);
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

static int ask_for_more(struct reservation_client *client, struct disk_usage amount,
                        struct error *error)
{
    struct disk_usage step = {step_size(client), INODE_STEP};
    /* A reservation that does not grow is granted unchecked, so first give back what is used up. */
    report(client, (struct disk_usage){0});
    struct space_manager_answer answer = report(client, disk_usage_sum(amount, step));
    if (!answer.granted)
        answer = report(client, amount);
    client->has_lapsed &= !answer.granted;
    return answer.granted ? 0
                          : refuse(client, disk_usage_sum(client->unfilled, amount), answer, error);
}

static int check_memory(const struct reservation_client *client, uint64_t bytes,
                        struct error *error)
{
    uint64_t in_all = client->reserved_in_all.bytes + bytes;
    if (!client->memory_limit || (double)in_all <= (double)client->memory_limit * SHARE_OF_MEMORY)
        return 0;
    return error_set(
        error,
        "scratch is a tmpfs, so the inputs count against the job's %s of memory, and they "
        "need at least %s; raise --mem",
        units_size(client->memory_limit).text, units_size(in_all).text);
}

static int try_to_reserve(struct reservation_client *client, struct disk_usage amount,
                          struct error *error)
{
    pthread_mutex_lock(&client->lock);
    int result = check_memory(client, amount.bytes, error);
    if (result == 0 && (client->has_lapsed || !disk_usage_fits(amount, client->spare)))
        result = ask_for_more(client, amount, error);
    if (result == 0) {
        client->spare = disk_usage_excess(client->spare, amount);
        client->unfilled = disk_usage_sum(client->unfilled, amount);
        client->reserved_in_all = disk_usage_sum(client->reserved_in_all, amount);
    }
    pthread_mutex_unlock(&client->lock);
    return result;
}

/* The pauses are outside the lock, so that our other workers can report what they have written. */
int reservation_client_reserve(struct reservation_client *client, struct disk_usage *amount,
                               struct error *error)
{
    amount->bytes = roundup(amount->bytes, client->block_size);
    int result = try_to_reserve(client, *amount, error);
    for (int tries = 1; result < 0 && tries <= SECOND_THOUGHTS; tries++) {
        clock_sleep(tries * PAUSE_SECONDS);
        result = try_to_reserve(client, *amount, error);
    }
    return result;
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
    bool lapsed_now = is_due && !client->has_lapsed && !report(client, client->spare).granted;
    client->has_lapsed |= lapsed_now;
    pthread_mutex_unlock(&client->lock);
    return lapsed_now ? reservation_client_reserve(client, &(struct disk_usage){0}, error) : 0;
}

void reservation_client_end(struct reservation_client *client)
{
    client->ask(client->context, (struct disk_usage){0});
}
