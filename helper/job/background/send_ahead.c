#include "job/background/send_ahead.h"

#include "common/clock.h"
#include "common/message.h"
#include "common/path.h"
#include "engine/transfer/parts.h"
#include "fs/digest.h"
#include "fs/lease.h"
#include "fs/log_file.h"
#include "job/changes/baseline.h"
#include "job/journal/fingerprint.h"
#include "job/stage_out/resume_notes.h"
#include "job/state/mount_record.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

/* A file that was written this recently may be opened again at once. */
#define QUIET_SECONDS 0.1
/* A pass that sends nothing costs this many times its duration in rest, of which a little is saved.
 */
#define REST_PER_LISTING 50
#define MOST_SAVED_REST 1.0
/* A note of this name holds the session whose parts have all moved. */
#define COMPLETE "complete"

/* A file leaves once it is closed, but passes that send are a period apart. Times are monotonic. */
struct schedule {
    double due;      /* for what no event tells of */
    double earliest; /* for what one does */
    double rested;   /* likewise, after the passes that sent nothing */
    double wanted;   /* because of an event, or of a file that was too new; 0 if not */
};

struct pass {
    struct send_ahead *ahead;
    struct job *job;
    size_t rule;
    bool has_event; /* or could not have had one */
    bool times_are_reliable;
    atomic_bool has_skipped;
    atomic_bool has_sent;
};

static bool is_at_rest(const struct entry *entry)
{
    double quiet = QUIET_SECONDS + (entry->status.st_ctim.tv_nsec == 0);
    return clock_wall() > clock_seconds(entry->status.st_ctim) + quiet &&
           !lease_may_have_writer(entry->source);
}

static bool is_needless(const struct pass *pass, const struct route *route,
                        const struct entry *entry)
{
    struct job *job = pass->job;
    uint64_t file = resume_notes_file(route, entry);
    AUTO_FREE char *session = resume_notes_get(job, file, PARTS_SESSION);
    AUTO_FREE char *complete = resume_notes_get(job, file, COMPLETE);
    /* Every node may have an input, and only one is going to send it. */
    return (complete && text_equal(complete, session)) ||
           fingerprint_is_at(&job->journal, baseline_key(route, entry->target, false),
                             &entry->status) ||
           (job->identity.nodes.count > 1 &&
            journal_get(&job->journal, TABLE_INPUTS, fingerprint_of(&entry->status)));
}

static void guard_content(struct transfer *transfer, const struct entry *entry)
{
    const struct pass *pass = transfer->context;
    if (pass->times_are_reliable && is_at_rest(entry))
        return;
    uint64_t digest = digest_of(entry->source, false, DIGEST_WHOLE);
    resume_notes_compare(pass->job, transfer->route, entry, digest);
    resume_notes_require(pass->job, transfer->route, entry, digest);
}

static enum admission admit(struct transfer *transfer, const struct entry *entry,
                            struct error *error)
{
    (void)error;
    struct pass *pass = transfer->context;
    if (entry->kind != ENTRY_FILE || entry->size < SMALLEST_AHEAD ||
        is_needless(pass, transfer->route, entry))
        return ADMIT_SKIP;
    if (!is_at_rest(entry)) {
        pass->has_skipped = true;
        return ADMIT_SKIP;
    }
    pass->has_sent = true;
    guard_content(transfer, entry);
    return ADMIT_MOVE;
}

static void landed(struct transfer *transfer, const struct entry *entry)
{
    const struct pass *pass = transfer->context;
    uint64_t file = resume_notes_file(transfer->route, entry);
    AUTO_FREE char *session = resume_notes_get(pass->job, file, PARTS_SESSION);
    if (session)
        resume_notes_put(pass->job, file, COMPLETE, session);
}

static void remember(struct transfer *transfer, const struct entry *entry, const char *name,
                     const char *value)
{
    const struct pass *pass = transfer->context;
    resume_notes_track(pass->job, transfer->route, entry, name, value);
}

static char *recall(struct transfer *transfer, const struct entry *entry, const char *name)
{
    const struct pass *pass = transfer->context;
    return resume_notes_get(pass->job, resume_notes_file(transfer->route, entry), name);
}

static void entered(struct transfer *transfer, const char *name, const struct stat *status)
{
    const struct pass *pass = transfer->context;
    AUTO_FREE char *path = path_join(transfer->route->source.path, name);
    if (status)
        change_watch_add(&pass->ahead->watch, pass->rule, path);
}

/* For a single file, or a directory that the script has yet to make. */
static void watch_above(struct send_ahead *ahead, size_t rule, const char *path)
{
    AUTO_FREE char *parent = path_parent(path);
    AUTO_FREE char *existing = NULL;
    free(path_resolve(parent, &existing));
    change_watch_add(&ahead->watch, rule, existing);
}

static bool is_stopped(void *context, const struct tally *total)
{
    (void)total;
    const struct send_ahead *ahead = context;
    return ahead->alarm.stops || ahead->job->tracking.ahead_must_yield;
}

/* With no event, a file that is skipped is still open, and its closing will give one. */
static bool wants_second_look(const struct pass *pass)
{
    return pass->has_event && pass->has_skipped;
}

static void send_rule(struct pass *pass)
{
    static const struct transfer_hooks HOOKS = {
        admit, landed, remember, recall, .looked_again = guard_content, .entered = entered};
    struct send_ahead *ahead = pass->ahead;
    struct job *job = pass->job;
    size_t rule = pass->rule;
    const struct route *route = &job->plan.routes[rule];
    if (!change_watch_is_due(&ahead->watch, rule, route->source.path))
        return;
    change_watch_begin(&ahead->watch, rule, route->source.path);
    if (!path_is_directory(route->source.path))
        watch_above(ahead, rule, route->source.path);
    resume_notes_discard_stale(job, rule, is_stopped, ahead);

    pass->times_are_reliable = digest_times_are_reliable(job->identity.stage_dir);
    AUTO_ROUTE_VIEW struct route view;
    struct transfer transfer = {&view,
                                TRANSFER_MOVE,
                                &HOOKS,
                                pass,
                                .attempt_id = job->identity.attempt_id,
                                .lane = LANE_AHEAD};
    struct error error;
    bool failed = mount_record_view(&job->identity, route, &view, &error) < 0 ||
                  (engine_run_watched(&job->engine, &transfer, 1, is_stopped, ahead, &error) < 0 &&
                   !transfer.absent);
    if (!failed && !pass->has_skipped)
        change_watch_settle(&ahead->watch, rule);
    if (failed && error.kind != ERROR_CANCELLED && error.kind != ERROR_CHANGED &&
        !ahead->has_failed) {
        message("could not send %s ahead, and will try again: %s", route->rule->path, error.text);
        ahead->has_failed = true;
    }
    /* After these the next pass comes soon, and wants the connections. */
    if (transfer.tally.files == 0 && !wants_second_look(pass))
        engine_rest(&job->engine);
}

static double period_of(const struct job *job, size_t rule)
{
    const struct rule *expanded = &job->plan.expanded.rules[rule];
    return resume_notes_go_ahead(expanded) ? rule_period(expanded) : 0;
}

static double next_pass(const struct schedule *schedule)
{
    double early = MAX(schedule->wanted, MAX(schedule->earliest, schedule->rested));
    return schedule->wanted > 0 ? MIN(schedule->due, early) : schedule->due;
}

static void make_pass(struct send_ahead *ahead, size_t rule, double period)
{
    pthread_mutex_t *lock = &ahead->job->tracking.ahead_lock;
    struct schedule *schedule = &ahead->schedules[rule];
    bool is_first = !(schedule->due > 0);
    struct pass pass = {ahead, ahead->job, rule,
                        is_first || change_watch_has_event(&ahead->watch, rule)};
    double start = clock_monotonic();
    if (!is_stopped(ahead, NULL) && pthread_mutex_trylock(lock) == 0) {
        send_rule(&pass);
        pthread_mutex_unlock(lock);
    }
    double now = clock_monotonic();
    schedule->due = start + period;
    schedule->wanted = wants_second_look(&pass) ? now + QUIET_SECONDS : 0;
    if (pass.has_sent)
        schedule->earliest = schedule->due;
    else
        schedule->rested = MIN(schedule->due, MAX(schedule->rested, now - MOST_SAVED_REST) +
                                                  REST_PER_LISTING * (now - start));
}

static double work(void *context)
{
    struct send_ahead *ahead = context;
    size_t count = ahead->job->plan.count;
    for (size_t i = 0; i < count; i++) {
        double period = period_of(ahead->job, i);
        if (period > 0 && clock_monotonic() >= next_pass(&ahead->schedules[i]))
            make_pass(ahead, i, period);
    }
    double next = __builtin_inf();
    for (size_t i = 0; i < count; i++) {
        struct schedule *schedule = &ahead->schedules[i];
        if (change_watch_has_event(&ahead->watch, i) && !(schedule->wanted > 0))
            schedule->wanted = clock_monotonic() + QUIET_SECONDS;
        if (period_of(ahead->job, i) > 0)
            next = MIN(next, next_pass(schedule));
    }
    return next;
}

void send_ahead_init(struct send_ahead *ahead, struct job *job)
{
    *ahead =
        (struct send_ahead){job,
                            {work, ahead, .has_low_priority = true, .events = &ahead->watch.events},
                            CHANGE_WATCH_IDLE};
}

void send_ahead_mention_logs(const struct job *job)
{
    for (size_t i = 0; i < job->plan.count; i++)
        if (period_of(job, i) > 0 && log_file_has_name_of_one(job->plan.routes[i].source.path))
            message("note: %s appears only when the job ends; to follow it, add when=always",
                    job->plan.routes[i].rule->path);
}

void send_ahead_start(struct send_ahead *ahead)
{
    bool any = false;
    for (size_t i = 0; i < ahead->job->plan.count; i++)
        any |= period_of(ahead->job, i) > 0;
    if (!any)
        return;
    ahead->watch.awaits_closing = true;
    ahead->schedules = memory_new(ahead->job->plan.count * sizeof(*ahead->schedules));
    if (alarm_ring(&ahead->alarm) < 0)
        message("cannot send outputs ahead: %s", strerror(errno));
}

void send_ahead_stop(struct send_ahead *ahead)
{
    alarm_stop(&ahead->alarm);
    change_watch_free(&ahead->watch);
    free(ahead->schedules);
    ahead->schedules = NULL;
}
