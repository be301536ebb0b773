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
/* Another job's promise may be about to shrink, or its directory to go. */
#define SECOND_THOUGHTS 2
#define PAUSE_SECONDS 0.2
#define REPORT_INTERVAL 1.0

int allowance_init(struct allowance *allowance, const char *directory, uint64_t memory,
                   struct error *error)
{
    struct statfs disk;
    if (statfs(directory, &disk) < 0)
        return error_system(error, "cannot measure %s", directory);
    *allowance = (struct allowance){
        .capacity = disk.f_blocks * (uint64_t)disk.f_frsize,
        .memory_limit = disk.f_type == TMPFS_MAGIC && memory < UINT64_MAX ? memory : 0,
        .block_size = (uint64_t)MAX(disk.f_frsize, 1),
        .lock = PTHREAD_MUTEX_INITIALIZER};
    return 0;
}

static uint64_t step_size(const struct allowance *allowance)
{
    return MIN(allowance->capacity / STEPS_IN_A_DISK, LARGEST_STEP);
}

static int refuse(const struct allowance *allowance, struct amount wanted,
                  struct room_answer answer, struct error *error)
{
    struct amount placed = amount_excess(allowance->claimed_in_all, allowance->unfilled);
    struct amount needed = amount_sum(placed, wanted);
    struct amount possible = amount_sum(placed, answer.available);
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

/* Asks for what is claimed and not yet filled, and for `spare` beyond it. */
static struct room_answer report(struct allowance *allowance, struct amount spare)
{
    struct room_answer answer =
        allowance->ask(allowance->context, amount_sum(allowance->unfilled, spare));
    allowance->spare = answer.granted ? spare : (struct amount){0};
    allowance->filled_unreported = 0;
    allowance->reported_at = clock_monotonic();
    return answer;
}

static int ask_for_more(struct allowance *allowance, struct amount amount, struct error *error)
{
    struct amount step = {step_size(allowance), INODE_STEP};
    /* A promise that does not grow is granted unchecked, so first give back what is used up. */
    report(allowance, (struct amount){0});
    struct room_answer answer = report(allowance, amount_sum(amount, step));
    if (!answer.granted)
        answer = report(allowance, amount);
    allowance->has_lapsed &= !answer.granted;
    return answer.granted
               ? 0
               : refuse(allowance, amount_sum(allowance->unfilled, amount), answer, error);
}

static int check_memory(const struct allowance *allowance, uint64_t bytes, struct error *error)
{
    uint64_t in_all = allowance->claimed_in_all.bytes + bytes;
    if (!allowance->memory_limit ||
        (double)in_all <= (double)allowance->memory_limit * SHARE_OF_MEMORY)
        return 0;
    return error_set(
        error,
        "scratch is a tmpfs, so the inputs count against the job's %s of memory, and they "
        "need at least %s; raise --mem",
        units_size(allowance->memory_limit).text, units_size(in_all).text);
}

static int try_to_claim(struct allowance *allowance, struct amount amount, struct error *error)
{
    pthread_mutex_lock(&allowance->lock);
    int result = check_memory(allowance, amount.bytes, error);
    if (result == 0 && (allowance->has_lapsed || !amount_fits(amount, allowance->spare)))
        result = ask_for_more(allowance, amount, error);
    if (result == 0) {
        allowance->spare = amount_excess(allowance->spare, amount);
        allowance->unfilled = amount_sum(allowance->unfilled, amount);
        allowance->claimed_in_all = amount_sum(allowance->claimed_in_all, amount);
    }
    pthread_mutex_unlock(&allowance->lock);
    return result;
}

/* The pauses are outside the lock, so that our other workers can report what they have written. */
int allowance_claim(struct allowance *allowance, struct amount *amount, struct error *error)
{
    amount->bytes = roundup(amount->bytes, allowance->block_size);
    int result = try_to_claim(allowance, *amount, error);
    for (int tries = 1; result < 0 && tries <= SECOND_THOUGHTS; tries++) {
        clock_sleep(tries * PAUSE_SECONDS);
        result = try_to_claim(allowance, *amount, error);
    }
    return result;
}

int allowance_release(struct allowance *allowance, struct amount amount, struct error *error)
{
    pthread_mutex_lock(&allowance->lock);
    allowance->unfilled = amount_excess(allowance->unfilled, amount);
    /* Until it is reported, what has been written counts twice against other jobs. */
    allowance->filled_unreported += amount.bytes;
    bool is_due = allowance->filled_unreported > step_size(allowance) ||
                  clock_monotonic() > allowance->reported_at + REPORT_INTERVAL;
    bool lapsed_now =
        is_due && !allowance->has_lapsed && !report(allowance, allowance->spare).granted;
    allowance->has_lapsed |= lapsed_now;
    pthread_mutex_unlock(&allowance->lock);
    return lapsed_now ? allowance_claim(allowance, &(struct amount){0}, error) : 0;
}

void allowance_end(struct allowance *allowance)
{
    allowance->ask(allowance->context, (struct amount){0});
}
