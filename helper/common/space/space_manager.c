#include "common/space/space_manager.h"

#include "common/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define MOST_EVICTIONS 4
#define STEPS_TO_EMPTY 32
#define LARGEST_GROUP (RESERVATION_LARGEST / 64) /* so that no sum overflows */
#define MOST_INODES_RESERVED 0.05
/* A request that stalls is retried after stall-timeout=, and gets as long again. */
#define STALLS_TOLERATED 2
/* Time to pass over one slow move and make another, before our reservation lapses. */
#define STALLS_FOR_MOVES 1.5
#define FIRST_PAUSE 0.05
#define LONGEST_PAUSE 1.0

struct group {
    struct idle_group idle;
    size_t owner;
};

struct usage {
    struct strings owners; /* of caches, and then of undeclared files */
    size_t cache_owners;
    struct group *groups; /* least recently used first */
    size_t count;
    struct disk_usage total;
    struct disk_usage cached; /* the part of the total that is cache */
};

struct disk {
    uint64_t total;
    uint64_t reserve;
    struct disk_usage free;
    struct disk_usage spoken_for; /* by min-free= and by others */
};

int space_manager_open(struct space_manager *manager, const char *path,
                       const struct settings *settings, const struct space_manager_caches *caches,
                       struct error *error)
{
    int fd = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    *manager = (struct space_manager){{fd}, settings, *caches};
    return fd < 0 ? error_system(error, "cannot open %s", path) : 0;
}

double space_manager_lapse_seconds(const struct settings *settings)
{
    return STALLS_TOLERATED * settings->stall_seconds;
}

uint64_t space_manager_low_water(const struct settings *settings, uint64_t total)
{
    uint64_t reserve = units_share_of(settings->min_free, total);
    return settings->cache_leaves_free ? MAX(reserve, units_share_of(settings->cache_size, total))
                                       : reserve;
}

uint64_t space_manager_cache_limit(const struct settings *settings, uint64_t total)
{
    uint64_t share = units_share_of(settings->cache_size, total);
    return settings->cache_leaves_free ? total - MIN(share, total) : share;
}

struct disk_usage space_manager_min_free(const struct settings *settings,
                                         const struct statvfs *disk)
{
    uint64_t total = disk->f_blocks * disk->f_frsize;
    uint64_t bytes = units_share_of(settings->min_free, total);
    double share = total ? MIN((double)bytes / (double)total, MOST_INODES_RESERVED) : 0;
    return (struct disk_usage){bytes, (uint64_t)((double)disk->f_files * share)};
}

/* Reservations are read first: a job fills its space before it releases its reservation. */
static struct disk measure(const struct space_manager *manager)
{
    struct disk disk = {.free = {UINT64_MAX / 2, UINT64_MAX / 2},
                        .spoken_for = reservation_others(&manager->reservation)};
    struct statvfs status;
    if (fstatvfs(manager->reservation.fd, &status) < 0 || status.f_blocks == 0)
        return disk;
    disk.total = status.f_blocks * status.f_frsize;
    disk.free.bytes = status.f_bavail * status.f_frsize;
    struct disk_usage spared = space_manager_min_free(manager->settings, &status);
    disk.reserve = spared.bytes;
    disk.spoken_for = disk_usage_sum(disk.spoken_for, spared);
    if (status.f_files > 0)
        disk.free.inodes = status.f_favail;
    return disk;
}

static struct disk_usage lacking_for_min_free(const struct disk *disk, struct disk_usage wanted)
{
    return disk_usage_excess(disk_usage_sum(wanted, disk->spoken_for), disk->free);
}

/* What idle cache should give up for `wanted`. */
static struct disk_usage lacking(const struct space_manager *manager, const struct disk *disk,
                                 struct disk_usage wanted)
{
    wanted.bytes += space_manager_low_water(manager->settings, disk->total) - disk->reserve;
    return lacking_for_min_free(disk, wanted);
}

static int by_last_use(const void *left, const void *right)
{
    uint64_t a = ((const struct group *)left)->idle.last_use;
    uint64_t b = ((const struct group *)right)->idle.last_use;
    return (a > b) - (a < b);
}

static void add_usage(struct usage *usage, const struct space_manager_caches *caches)
{
    AUTO_STRINGS struct strings owners = {0};
    caches->find(caches->context, &owners);
    size_t first = usage->owners.count;
    strings_append(&usage->owners, &owners);
    for (size_t owner = first; owner < usage->owners.count; owner++) {
        AUTO_BUFFER struct buffer lines = {0};
        AUTO_STRINGS struct strings words = {0};
        caches->survey(caches->context, usage->owners.items[owner], &lines);
        strings_split(&words, buffer_text(&lines), " \n");
        for (size_t i = 0; i + 3 <= words.count && i / 3 < SPACE_USAGE_LINES; i += 3) {
            struct idle_group idle;
            if (!text_to_number(words.items[i], &idle.last_use) ||
                !text_to_number(words.items[i + 1], &idle.amount.bytes) ||
                !text_to_number(words.items[i + 2], &idle.amount.inodes))
                break;
            idle.amount =
                disk_usage_least(idle.amount, (struct disk_usage){LARGEST_GROUP, LARGEST_GROUP});
            *ARRAY_APPEND(usage->groups, usage->count) = (struct group){idle, owner};
            usage->total = disk_usage_sum(usage->total, idle.amount);
        }
    }
}

static struct usage measure_usage(const struct space_manager *manager, bool space_is_short)
{
    struct usage usage = {0};
    add_usage(&usage, &manager->caches);
    usage.cache_owners = usage.owners.count;
    usage.cached = usage.total;
    if (space_is_short && manager->undeclared.find)
        add_usage(&usage, &manager->undeclared);
    if (usage.groups)
        qsort(usage.groups, usage.count, sizeof(struct group), by_last_use);
    return usage;
}

static void survey_free(struct usage *usage)
{
    strings_free(&usage->owners);
    free(usage->groups);
}

/* What the caches give up, however recently they were used. */
static struct disk_usage due_from_caches(const struct space_manager *manager,
                                         const struct disk *disk, struct disk_usage cached,
                                         struct disk_usage wanted)
{
    struct disk_usage lack = lacking(manager, disk, wanted);
    bool has_own_floor = space_manager_low_water(manager->settings, disk->total) > disk->reserve;
    struct disk_usage due = {has_own_floor ? lack.bytes : 0};
    /* Each eviction reads every entry, so a cache of many gives way in large steps. */
    if (cached.inodes > SPACE_USAGE_LINES) {
        due.bytes = lack.bytes ? MAX(due.bytes, cached.bytes / STEPS_TO_EMPTY) : 0;
        due.inodes = lack.inodes ? cached.inodes / STEPS_TO_EMPTY : 0;
    }
    uint64_t limit = space_manager_cache_limit(manager->settings, disk->total);
    due.bytes = MAX(due.bytes, cached.bytes - MIN(cached.bytes, limit));
    return disk_usage_least(due, cached);
}

/*
 * A share ends at a time of last use. Jobs that evict at once therefore remove the same entries,
 * and not each its own amount.
 */
static void evict(const struct space_manager *manager, const struct usage *usage,
                  struct disk_usage wanted)
{
    struct disk disk = measure(manager);
    struct disk_usage from_caches = due_from_caches(manager, &disk, usage->cached, wanted);
    struct disk_usage from_any =
        disk_usage_excess(lacking_for_min_free(&disk, wanted), from_caches);

    AUTO_FREE struct idle_group *shares = memory_new(usage->owners.count * sizeof(*shares));
    for (size_t i = 0; i < usage->count; i++) {
        const struct group *group = &usage->groups[i];
        struct disk_usage rest = group->idle.amount;
        struct disk_usage due = from_any;
        if (group->owner < usage->cache_owners) {
            due = disk_usage_sum(due, from_caches);
            rest = disk_usage_excess(rest, from_caches);
            from_caches = disk_usage_excess(from_caches, group->idle.amount);
        }
        from_any = disk_usage_excess(from_any, rest);
        if (disk_usage_is_zero(due))
            continue;
        struct idle_group *share = &shares[group->owner];
        share->amount = disk_usage_sum(share->amount, disk_usage_least(due, group->idle.amount));
        share->last_use = group->idle.last_use;
    }
    for (size_t owner = 0; owner < usage->owners.count; owner++) {
        const struct space_manager_caches *caches =
            owner < usage->cache_owners ? &manager->caches : &manager->undeclared;
        if (!disk_usage_is_zero(shares[owner].amount))
            caches->evict(caches->context, usage->owners.items[owner], shares[owner]);
    }
}

/* Reserves `wanted` if it would fit without `idle`. This alone is done under the node's lock. */
static struct space_manager_answer decide(struct space_manager *manager, struct disk_usage wanted,
                                          struct disk_usage idle)
{
    TEMP_FAILURE_RETRY(flock(manager->reservation.fd, LOCK_EX));
    struct disk disk = measure(manager);
    struct disk_usage available =
        disk_usage_excess(disk_usage_sum(disk.free, idle), disk.spoken_for);
    bool fits = disk_usage_fits(wanted, available);
    if (fits)
        reservation_make(&manager->reservation, wanted,
                         space_manager_lapse_seconds(manager->settings));
    flock(manager->reservation.fd, LOCK_UN);
    return (struct space_manager_answer){fits, available, disk.reserve};
}

static struct disk_usage movable(const struct space_manager *manager)
{
    return manager->move_kept ? manager->move_kept(manager->settings, (struct disk_usage){0})
                              : (struct disk_usage){0};
}

/* False if nothing is lacking, or if what can move will not do. */
static bool move_kept(const struct space_manager *manager, struct disk_usage wanted)
{
    struct disk disk = measure(manager);
    struct disk_usage lack = lacking_for_min_free(&disk, wanted);
    if (!manager->move_kept || disk_usage_is_zero(lack))
        return false;
    struct disk_usage coming = manager->move_kept(manager->settings, lack);
    /* A move may have ended meanwhile. */
    disk = measure(manager);
    return disk_usage_fits(lacking_for_min_free(&disk, wanted), coming);
}

/* A move that takes longer goes on, for the next job's sake. */
static void wait_for_moves(const struct space_manager *manager, struct disk_usage wanted,
                           double deadline)
{
    double pause = FIRST_PAUSE;
    while (move_kept(manager, wanted) && clock_monotonic() < deadline) {
        clock_sleep(pause);
        pause = MIN(2 * pause, LONGEST_PAUSE);
    }
}

struct space_manager_answer space_manager_ask(struct space_manager *manager,
                                              struct disk_usage wanted)
{
    struct disk_usage before = reservation_own(&manager->reservation);
    wanted =
        disk_usage_least(wanted, (struct disk_usage){RESERVATION_LARGEST, RESERVATION_LARGEST});
    if (disk_usage_fits(wanted, before)) {
        reservation_make(&manager->reservation, wanted,
                         space_manager_lapse_seconds(manager->settings));
        return (struct space_manager_answer){true};
    }
    struct space_manager_answer answer = decide(manager, wanted, (struct disk_usage){0});
    struct disk disk = measure(manager);
    if (answer.granted && !disk_usage_is_zero(lacking(manager, &disk, wanted)))
        space_manager_trim(manager, 0);
    /* Others write and ask meanwhile, so one eviction may fall short. */
    bool may_fit = true;
    double deadline = clock_monotonic() + STALLS_FOR_MOVES * manager->settings->stall_seconds;
    for (int round = 0; !answer.granted && may_fit && round < MOST_EVICTIONS; round++) {
        struct usage usage = measure_usage(manager, true);
        /* The reservation comes first, so that what is evicted for us goes to nobody else. */
        answer = decide(manager, wanted, usage.total);
        bool needs_moves = !answer.granted && manager->move_kept && clock_monotonic() < deadline;
        if (needs_moves)
            answer = decide(manager, wanted, disk_usage_sum(usage.total, movable(manager)));
        may_fit = answer.granted;
        if (may_fit && (usage.count > 0 || needs_moves)) {
            evict(manager, &usage, wanted);
            if (needs_moves)
                wait_for_moves(manager, wanted, deadline);
            answer = decide(manager, wanted, (struct disk_usage){0});
        }
        survey_free(&usage);
    }
    /* Ours may have lapsed while we were at it, and then it is not revived unchecked. */
    if (!answer.granted)
        reservation_make(&manager->reservation,
                         disk_usage_least(before, reservation_own(&manager->reservation)),
                         space_manager_lapse_seconds(manager->settings));
    return answer;
}

void space_manager_trim(struct space_manager *manager, uint64_t ahead)
{
    struct disk_usage wanted = reservation_own(&manager->reservation);
    wanted.bytes += MIN(ahead, RESERVATION_LARGEST);
    struct disk disk = measure(manager);
    struct usage usage =
        measure_usage(manager, !disk_usage_is_zero(lacking_for_min_free(&disk, wanted)));
    evict(manager, &usage, wanted);
    survey_free(&usage);
    /* `ahead` is a forecast, and a move costs its user too much to be made on one. */
    move_kept(manager, reservation_own(&manager->reservation));
}
