#include "job/background/periodic.h"

#include "common/clock.h"
#include "common/message.h"
#include "job/background/snapshot_steps.h"
#include "job/changes/exclusion.h"
#include "job/changes/write_watch.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define MOST_TAKES 8
#define LONGEST_QUIET 1.0
#define LONGEST_PATIENCE 60.0
#define SHORTEST_PAUSE 0.05
#define LONGEST_PAUSE 5.0

/* What one try has taken. */
struct attempt {
    unsigned seen;
    bool must_repeat;
    char unfinished[PATH_MAX];
};

static bool is_always(const struct job *job, size_t rule)
{
    return rule_when(&job->plan.expanded.rules[rule]) == WHEN_ALWAYS;
}

static double period_of(const struct job *job, size_t rule)
{
    return is_always(job, rule) ? rule_period(&job->plan.expanded.rules[rule]) : 0;
}

double periodic_next(struct periodic *periodic)
{
    double next = __builtin_inf();
    for (size_t i = 0; i < periodic->job->plan.count; i++) {
        double period = period_of(periodic->job, i);
        if (i == periodic->count)
            *ARRAY_APPEND(periodic->rules, periodic->count) =
                (struct periodic_rule){period > 0 ? clock_monotonic() + period : __builtin_inf()};
        next = MIN(next, periodic->rules[i].due);
    }
    return next;
}

/* A later rule, such as `latest`, may pick out some of this one's files, or name one that goes. */
static bool wants_later_rule(const struct job *job, size_t rule, const bool *taken, bool *wanted)
{
    const struct route *routes = job->plan.routes;
    bool deletes = rule_deletion(routes[rule].rule) >= DELETE_REMOVED;
    bool wants = false;
    for (size_t i = rule + 1; i < job->plan.count; i++)
        if (!taken[i] && is_always(job, i) &&
            ((deletes && !rule_option(routes[i].rule, OPTION_PACK)) ||
             exclusion_may_hold_back(&routes[rule], &routes[i])))
            wants = wanted[i] = true;
    return wants;
}

/*
 * The last rule comes first, on all nodes, so that what it refers to is in the snapshots of the
 * earlier ones. Those go with it even if they are not due, unless only its logs have grown.
 */
static int take_rules(struct job *job, struct take *take, bool *wanted, struct periodic_push *push,
                      struct attempt *attempt, struct error *error)
{
    size_t count = job->plan.count;
    memset(push->chosen, 0, count);
    push->first_held = count;
    for (size_t i = count; i-- > 0;) {
        const struct rule *rule = &job->plan.expanded.rules[i];
        if (!wanted[i] && !((attempt->seen & SEEN_NEWS) && is_always(job, i)))
            continue;
        if ((attempt->must_repeat = wants_later_rule(job, i, push->chosen, wanted)))
            return 0;
        push->chosen[i] = true;
        struct take_result result = {0};
        take->rule = i;
        if (!rule_option(rule, OPTION_PACK) && snapshot_steps_take(job, take, &result, error) < 0)
            return rule_blame(rule, error);
        attempt->seen |= result.seen;
        if (result.seen & SEEN_UNFINISHED) {
            push->first_held = i;
            text_fit(attempt->unfinished, sizeof(attempt->unfinished), result.unfinished);
        }
    }
    return 0;
}

/* A script that has moved `latest` on may have removed the checkpoint that we saw it name. */
static int check_rules(struct job *job, const struct periodic_push *push, struct attempt *attempt,
                       struct error *error)
{
    int outdated = attempt->seen & SEEN_NEWS
                       ? snapshot_steps_are_outdated(job, push->snapshot, push->chosen, error)
                       : 0;
    attempt->must_repeat = outdated > 0;
    return outdated < 0 ? -1 : 0;
}

static int take_consistently(struct job *job, double period, bool *wanted,
                             struct periodic_push *push, struct attempt *attempt,
                             struct error *error)
{
    struct take take = {push->snapshot, .is_periodic = true,
                        .quiet = MIN(period / 8, LONGEST_QUIET)};
    for (int takes = 0; takes == 0 || attempt->must_repeat;) {
        *attempt = (struct attempt){0};
        if (take_rules(job, &take, wanted, push, attempt, error) < 0)
            return -1;
        if (attempt->must_repeat) {
            takes += takes == 0;
            continue;
        }
        if (++takes < MOST_TAKES && check_rules(job, push, attempt, error) < 0)
            return -1;
    }
    return 0;
}

static void say_if_held_long(struct periodic *periodic, const struct periodic_push *push,
                             const struct attempt *attempt, double period)
{
    for (size_t i = 0; i < periodic->count; i++) {
        struct periodic_rule *rule = &periodic->rules[i];
        if (i != push->first_held) {
            rule->held_since = push->chosen[i] ? 0 : rule->held_since;
        } else if (!(rule->held_since > 0)) {
            rule->held_since = push->began;
        } else if (push->began > rule->held_since + MAX(period, LONGEST_PAUSE) &&
                   !rule->has_said_so) {
            message("%s is open for writing, so periodic pushes leave it out, replace nothing else "
                    "of its rule, and send only logs of later rules; if it is no part of a save, "
                    "give it a rule of its own after them",
                    attempt->unfinished);
            rule->has_said_so = true;
        }
    }
}

/* A save of several files is better taken whole, so each push waits a little for one to end. */
static bool waits_for_save(struct periodic *periodic, const struct periodic_push *push,
                           double period)
{
    double since = push->began;
    for (size_t i = 0; i < periodic->count; i++)
        if (push->due[i] && periodic->rules[i].waiting_since > 0)
            since = MIN(since, periodic->rules[i].waiting_since);
    if (push->began > since + MIN(period / 4, LONGEST_PATIENCE))
        return false;
    for (size_t i = 0; i < periodic->count; i++)
        if (push->due[i]) {
            periodic->rules[i].waiting_since = since;
            periodic->rules[i].due =
                clock_monotonic() + MIN(MAX(period / 16, SHORTEST_PAUSE), LONGEST_PAUSE);
            push->due[i] = false;
        }
    return true;
}

/* A writer that dies closes its file, which looks whole until we hear of the script's end. */
static bool script_lives_on(struct job *job, uint64_t signalled)
{
    for (double until = clock_monotonic() + (double)CRASH_LEAD / 1e9; clock_monotonic() < until;
         clock_sleep(SHORTEST_PAUSE / 5))
        if (job->should_stop(job->stop_context))
            return false;
    return journal_field(&job->journal, FIELD_SIGNALLED) == signalled;
}

int periodic_take(struct periodic *periodic, struct periodic_push *push, struct error *error)
{
    struct job *job = periodic->job;
    size_t count = job->plan.count;
    *push =
        (struct periodic_push){0, memory_new(count), count, clock_monotonic(), memory_new(count)};
    double period = __builtin_inf();
    for (size_t i = 0; i < count; i++)
        if ((push->due[i] = periodic->rules[i].due <= push->began))
            period = MIN(period, period_of(job, i));
    AUTO_FREE bool *wanted = memory_new(count);
    if (snapshot_steps_find_changed(job, push->due, wanted, error) < 0)
        return -1;
    if (!memchr(wanted, true, count))
        return 0;

    push->snapshot = clock_nanoseconds();
    uint64_t signalled = journal_field(&job->journal, FIELD_SIGNALLED);
    struct attempt attempt = {0};
    if (take_consistently(job, period, wanted, push, &attempt, error) < 0)
        return -1;
    if (((attempt.seen & (SEEN_UNFINISHED | SEEN_RECENT)) &&
         waits_for_save(periodic, push, period)) ||
        ((attempt.seen & SEEN_NEWS) && !script_lives_on(job, signalled))) {
        push->first_held = 0;
        return 0;
    }
    say_if_held_long(periodic, push, &attempt, period);
    return (attempt.seen & (SEEN_NEWS | SEEN_LOGS)) != 0;
}

void periodic_end(struct periodic *periodic, struct periodic_push *push, bool failed, double pause)
{
    struct job *job = periodic->job;
    bool is_whole = !failed && push->first_held == periodic->count;
    for (size_t i = 0; i < periodic->count; i++) {
        if (!push->due[i])
            continue;
        double period = period_of(job, i);
        double now = clock_monotonic();
        double due = is_whole ? push->began + period
                     : failed ? now + MIN(period, pause)
                              : now + period / 4;
        periodic->rules[i].due = MAX(due, now + SHORTEST_PAUSE);
        periodic->rules[i].waiting_since = 0;
    }
    if (push->snapshot)
        snapshot_steps_drop(job, push->snapshot, is_whole ? push->chosen : NULL);
    free(push->chosen);
    free(push->due);
}

void periodic_free(struct periodic *periodic)
{
    free(periodic->rules);
    *periodic = (struct periodic){periodic->job};
}
