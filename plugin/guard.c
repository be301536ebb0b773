#include "guard.h"

#include "as_user.h"
#include "background.h"
#include "common/clock.h"
#include "common/io.h"
#include "common/trusted_path.h"
#include "filler.h"
#include "space.h"
#include "spare.h"
#include "system_log.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#define STEPS_FILE "steps"
#define SHORTEST_PAUSE 0.004
#define LONGEST_PAUSE 1.0
#define FRUITLESS_PAUSE 5.0
/* Space is kept free for twice this many seconds of writing. */
#define FORESIGHT 5.0
/* A burst of writes is over after this long with less than this share of the floor written. */
#define QUIET_SECONDS 1.0
#define QUIET_SHARE 0.125
/* Paused scripts wait this long at most for an eviction, and again for a stopped job's space. */
#define ROOM_TIMEOUT 30.0
#define ROOM_POLL_INTERVAL 0.05
#define TELL_TIMEOUT 5.0

/* We look often enough for a script that takes this much in a second. */
static const double FASTEST_WRITER[] = {4.0 * GIB, 200000};

struct guard {
    const struct settings *settings;
    int steps;
    bool affects_slurm;
    bool has_spare;
    struct disk_level level;
    struct disk_level second_began;
    struct disk_history history;
    double expected; /* bytes that the disk has lately lost, fading over the foresight */
    int trimmer;     /* reads as ended once the process that evicts has; -1 if there is none */
    struct disk_level at_trim;
    double trim_pause;
};

static bool has_ended(int fd, double seconds)
{
    return poll(&(struct pollfd){fd, POLLIN, 0}, 1, (int)(seconds * 1000)) > 0;
}

static bool is_short(const struct guard *guard)
{
    return disk_level_is_below(&guard->level, guard->level.floor);
}

/* A burst is over after a quiet second, or once the space that it took has come back. */
static void follow_burst(struct guard *guard, const struct disk_level *last)
{
    const struct disk_level *now = &guard->level;
    struct disk_history *history = &guard->history;
    bool is_next_second = now->time < guard->second_began.time ||
                          now->time > guard->second_began.time + QUIET_SECONDS;
    bool is_quiet = is_next_second;
    bool is_back = true;
    bool has_risen = false;
    for (int kind = 0; kind < RESOURCE_COUNT; kind++) {
        double free = now->free[kind];
        history->burst[kind] += MAX(last->free[kind] - free, 0);
        is_quiet &= free >= guard->second_began.free[kind] - now->floor[kind] * QUIET_SHARE;
        is_back &= free >= history->before_burst.free[kind] - now->floor[kind];
        has_risen |= free > last->free[kind] + now->floor[kind];
    }
    if (!is_short(guard) && (is_quiet || (has_risen && is_back))) {
        history->before_burst = *now;
        history->burst[BYTES] = history->burst[INODES] = 0;
    }
    if (is_next_second)
        guard->second_began = *now;
}

static void look(struct guard *guard)
{
    struct disk_history *history = &guard->history;
    struct disk_level last = guard->level;
    struct disk_level now = guard->level = disk_level_read(guard->settings);
    guard->expected *= FORESIGHT / (FORESIGHT + MAX(now.time - last.time, 0));
    guard->expected = MAX(guard->expected + last.free[BYTES] - now.free[BYTES], 0);
    follow_burst(guard, &last);
    for (int kind = 0; kind < RESOURCE_COUNT; kind++)
        history->most_free[kind] = MAX(history->most_free[kind], now.free[kind]);
    if (!disk_level_is_below(&now, now.low_water)) {
        history->had_room = now.time;
        filler_free_jobs(&history->measured);
    }
    if (guard->trimmer >= 0 && has_ended(guard->trimmer, 0))
        io_close(&guard->trimmer);
}

/* In another process, since it can take long. */
static void start_trim(struct guard *guard, double ahead)
{
    int ends[2];
    if (guard->trimmer >= 0 || pipe2(ends, O_CLOEXEC) < 0)
        return;
    if (background_fork("sstage-trim", &ends[1], 1) == 0) {
        struct space_manager manager;
        struct error ignored;
        if (space_open_manager(&manager, guard->settings, &ignored) == 0)
            space_manager_trim(&manager, (uint64_t)ahead);
        _exit(EXIT_SUCCESS);
    }
    close(ends[1]);
    guard->trimmer = ends[0];
    guard->at_trim = guard->level;
}

/* Beside a staged job its agent looks ahead, which can tell a script's writes from a stage-in. */
static void trim_if_due(struct guard *guard)
{
    const struct disk_level *now = &guard->level;
    double wanted[] = {now->low_water[BYTES] + guard->expected, now->low_water[INODES]};
    if (guard->expected >= 1 && record_any_running(guard->settings)) {
        guard->expected = 0;
        wanted[BYTES] = now->low_water[BYTES];
    }
    const double *before = guard->at_trim.free;
    if (!disk_level_is_below(now, wanted)) {
        guard->trim_pause = 0;
    } else if (guard->trimmer < 0 &&
               (now->time >= guard->at_trim.time + guard->trim_pause ||
                disk_level_is_below(now, (double[]){before[BYTES] / 2, before[INODES] / 2}))) {
        guard->trim_pause = MIN(2 * guard->trim_pause + ROOM_POLL_INTERVAL, FRUITLESS_PAUSE);
        start_trim(guard, 2 * guard->expected);
    }
}

/* Also those that have started since the last call. */
static void pause_scripts(struct guard *guard, struct running_jobs *jobs, const char *except)
{
    filler_list_jobs(jobs, guard->settings);
    for (struct running_job *job = jobs->items; job < jobs->items + jobs->count; job++)
        if (!text_equal(job->record.name, except))
            job_processes_pause(&job->processes, guard->steps, &job->record);
}

/* Until the job `stopped`, if there is one, has ended, and nothing more is giving way. */
static void wait_for_room(struct guard *guard, struct running_jobs *jobs, uint32_t stopped)
{
    double deadline = clock_monotonic() + ROOM_TIMEOUT;
    bool has_trimmed = false;
    bool was_busy = false;
    for (look(guard); is_short(guard) && clock_monotonic() < deadline; look(guard)) {
        AUTO_FREE char *ending = record_find_running(guard->settings, stopped);
        if (!ending && guard->trimmer < 0) {
            bool is_busy = record_any_in_cleanup(guard->settings, RECORDS_ACTIVE) ||
                           record_any_in_cleanup(guard->settings, RECORDS_KEPT);
            if (has_trimmed && !is_busy && !was_busy)
                return;
            /* A clean-up may leave something more to evict. */
            if (!has_trimmed || !is_busy)
                start_trim(guard, 0);
            has_trimmed = true;
            was_busy = is_busy;
        }
        if (!has_ended(guard->trimmer, ROOM_POLL_INTERVAL))
            pause_scripts(guard, jobs, ending);
    }
}

static void stop_script(struct guard *guard, struct running_job *job)
{
    AUTO_FREE char *reason =
        text_format("the script was stopped: it was filling scratch=%s, which %s too. It had taken "
                    "%s and %.0f inodes",
                    guard->settings->text[SETTING_SCRATCH],
                    guard->affects_slurm ? "Slurm needs" : "another user's job needs",
                    units_size((uint64_t)job->output[BYTES]).text, job->output[INODES]);
    system_log(&job->record, reason);
    as_user_run(&job->record, guard->settings,
                &(struct user_command){"tell", reason, NULL, clock_monotonic() + TELL_TIMEOUT},
                NULL);
    job_processes_kill(guard->steps, &job->record);
    job_processes_resume(&job->processes, &job->record);
}

static bool is_needed_by_others(const struct guard *guard, const struct running_jobs *jobs)
{
    for (size_t i = 0; i < jobs->count; i++)
        if (guard->affects_slurm || jobs->items[i].record.uid != jobs->items[0].record.uid)
            return true;
    return false;
}

/* Scripts are paused again only once a good part of what was left has gone. */
static bool has_got_worse(const struct guard *guard)
{
    double limits[RESOURCE_COUNT];
    for (int kind = 0; kind < RESOURCE_COUNT; kind++) {
        double floor = guard->level.floor[kind];
        double left = guard->history.most_free[kind];
        limits[kind] =
            guard->history.measured.count ? MIN(floor, left - MIN(floor / 4, left / 2)) : floor;
    }
    return disk_level_is_below(&guard->level, limits);
}

/* Returns false if the disk is one user's to fill. */
static bool protect(struct guard *guard)
{
    struct running_jobs jobs = {0};
    filler_list_jobs(&jobs, guard->settings);
    if (!is_needed_by_others(guard, &jobs)) {
        filler_free_jobs(&jobs);
        return false;
    }
    pause_scripts(guard, &jobs, NULL);
    look(guard);
    /* What is freed from here on must not hide who took the space. */
    struct disk_level level = guard->level;
    double had_room = guard->history.had_room;
    spare_release(guard->settings);
    guard->has_spare = false;
    wait_for_room(guard, &jobs, 0);
    if (is_short(guard)) {
        guard->history.had_room = had_room;
        struct running_job *filler = filler_find(&jobs, &guard->history, &level, guard->settings);
        if (filler && filler->processes.has_script)
            stop_script(guard, filler);
        if (filler && jobs.count > 1)
            wait_for_room(guard, &jobs, filler->record.job_id);
    }
    look(guard);
    for (size_t i = 0; i < jobs.count; i++)
        job_processes_resume(&jobs.items[i].processes, &jobs.items[i].record);
    filler_free_jobs(&guard->history.measured);
    memcpy(guard->history.most_free, guard->level.free, sizeof(guard->level.free));
    if (is_short(guard))
        guard->history.measured = jobs;
    else
        filler_free_jobs(&jobs);
    return true;
}

/* Returns the time until the next look. */
static double act(struct guard *guard)
{
    const struct disk_level *now = &guard->level;
    look(guard);
    bool is_protected = has_got_worse(guard) && protect(guard);
    trim_if_due(guard);
    if (!guard->has_spare && !disk_level_is_below(now, now->low_water))
        guard->has_spare = spare_restore(guard->settings, guard->affects_slurm);
    if (has_got_worse(guard) && !is_protected)
        return ROOM_POLL_INTERVAL;
    double pause = LONGEST_PAUSE;
    for (int kind = 0; kind < RESOURCE_COUNT; kind++) {
        double ahead = kind == BYTES ? guard->expected : 0;
        pause = MIN(pause, (now->free[kind] - now->low_water[kind] - ahead) / FASTEST_WRITER[kind]);
    }
    return MAX(pause, SHORTEST_PAUSE);
}

static int open_steps(const struct settings *settings)
{
    struct error ignored;
    AUTO_CLOSE int scratch = trusted_path_open(settings->text[SETTING_SCRATCH], false, &ignored);
    return openat(scratch, STEPS_FILE, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
}

/* If the step ends meanwhile, SIGIO ends us. */
static bool wait_for_turn(int steps, int step)
{
    return fcntl(step, F_SETOWN, getpid()) == 0 && fcntl(step, F_SETFL, O_ASYNC) == 0 &&
           !has_ended(step, 0) && flock(steps, LOCK_EX) == 0 && signal(SIGIO, SIG_IGN) != SIG_ERR;
}

static void watch(const struct settings *settings, int step)
{
    struct guard guard = {settings, open_steps(settings), disk_level_affects_slurm(settings),
                          .trimmer = -1};
    guard.level = guard.second_began = disk_level_read(settings);
    guard.history = (struct disk_history){guard.level, .had_room = guard.level.time};
    while (!has_ended(step, act(&guard)))
        continue;
    /* The step's last moments may have filled the disk. */
    act(&guard);
}

void guard_start(spank_t spank, const struct settings *settings, bool has_agent)
{
    AUTO_FREE char *running = record_path(settings, RECORDS_RUNNING, "");
    uint32_t job_id = 0;
    pid_t stepd = getpid();
    int ends[2];
    if (access(running, F_OK) < 0 || pipe2(ends, O_CLOEXEC) < 0)
        return;
    spank_get_item(spank, S_JOB_ID, &job_id);
    if (background_fork("sstage-guard", ends, 1) == 0) {
        int steps = open_steps(settings);
        job_processes_announce(steps, job_id, stepd, has_agent);
        if (wait_for_turn(steps, ends[0]))
            watch(settings, ends[0]);
        _exit(EXIT_SUCCESS);
    }
    /* The other end stays open until slurmstepd exits. */
    close(ends[0]);
}
