#include "job/background/pusher.h"

#include "common/clock.h"
#include "common/message.h"
#include "job/background/snapshot_steps.h"
#include "job/nodes/leader.h"
#include "job/stage_out/sequence.h"
#include "job/state/log.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define MOST_QUEUED 8
#define MOST_DOUBLINGS 6

static double pause_after_failure(const struct pusher *pusher)
{
    return 1U << MIN(pusher->failures, MOST_DOUBLINGS);
}

/* One that the script's end cut short has not failed: stage-out takes over. */
static void note_outcome(struct pusher *pusher, const char *kind, const struct error *failure)
{
    if (failure && failure->kind == ERROR_CANCELLED)
        return;
    if (failure && kind && !text_equal(pusher->last_failure, failure->text))
        message("%s failed, and will be tried again: %s", kind, failure->text);
    if (!failure && kind && pusher->last_failure)
        message("%s has succeeded, after %u that failed", kind, pusher->failures);
    pusher->failures = failure ? pusher->failures + 1 : 0;
    text_replace(&pusher->last_failure, failure ? text_copy(failure->text) : NULL);
    log_push_ended(pusher->job, !failure);
}

static void rest(struct job *job)
{
    struct error ignored;
    leader_request(job, REQUEST_REST, &ignored);
    engine_rest(&job->engine);
}

static size_t count_queued(struct pusher *pusher)
{
    pthread_mutex_lock(&pusher->lock);
    size_t count = pusher->queued;
    pthread_mutex_unlock(&pusher->lock);
    return count;
}

/* Only the newest version of each file may be put back, so the whole queue goes. */
static void give_up(struct pusher *pusher)
{
    pthread_mutex_lock(&pusher->taking);
    snapshot_steps_give_up(pusher->job);
    pthread_mutex_lock(&pusher->lock);
    while (pusher->queued > 0)
        free(pusher->queue[--pusher->queued].chosen);
    pthread_mutex_unlock(&pusher->lock);
    pthread_mutex_unlock(&pusher->taking);
}

/* Called with the turn. A push whose files could not be held is given up; others stay queued. */
static int send_first(struct pusher *pusher, bool is_background, struct error *error)
{
    struct job *job = pusher->job;
    AUTO_FREE bool *chosen = memory_new(job->plan.count);
    pthread_mutex_lock(&pusher->lock);
    struct queued_push first = pusher->queue[0];
    pusher->queue[0].is_being_sent = true;
    memcpy(chosen, first.chosen, first.rule_count);
    pthread_mutex_unlock(&pusher->lock);

    int result = sequence_push(job,
                               &(struct push){chosen, true, first.snapshot, job->plan.count,
                                              is_background, .is_quiet = pusher->failures > 0},
                               error);
    bool is_over = result == 0 || error->kind == ERROR_CHANGED;
    if (result < 0 && is_over) {
        message("a push is given up, with any that wait behind it: %s", error->text);
        log_push_ended(job, false);
    } else {
        note_outcome(pusher, is_background ? "a push" : NULL, result < 0 ? error : NULL);
    }
    pusher->retry_at = is_over ? 0 : clock_monotonic() + pause_after_failure(pusher);

    pthread_mutex_lock(&pusher->lock);
    pusher->queue[0].is_being_sent = false;
    if (result == 0)
        memmove(pusher->queue, pusher->queue + 1, --pusher->queued * sizeof(first));
    pthread_mutex_unlock(&pusher->lock);
    if (result == 0) {
        free(first.chosen);
        snapshot_steps_drop(job, first.snapshot, NULL);
    } else if (is_over) {
        give_up(pusher);
    }
    return result;
}

/* Leaves fewer than `most` in the queue. */
static int send_queued(struct pusher *pusher, size_t most, struct error *error)
{
    while (count_queued(pusher) >= most)
        if (send_first(pusher, false, error) < 0 && error->kind != ERROR_CHANGED)
            return error->kind == ERROR_CANCELLED ? -1 : error_prefix(error, "an earlier push");
    return 0;
}

static void push_periodically(struct pusher *pusher)
{
    struct job *job = pusher->job;
    struct periodic_push push;
    struct error error;
    pthread_mutex_lock(&pusher->taking);
    bool is_first = count_queued(pusher) == 0;
    int result = is_first ? periodic_take(&pusher->periodic, &push, &error) : 0;
    pthread_mutex_unlock(&pusher->taking);
    if (!is_first)
        return;
    bool sends = result > 0;
    if (sends)
        result = sequence_push(job,
                               &(struct push){push.chosen, true, push.snapshot, push.first_held,
                                              .is_background = true, .is_quiet = true,
                                              .is_periodic = true},
                               &error);
    if (sends || result < 0)
        note_outcome(pusher, "a periodic push", result < 0 ? &error : NULL);
    bool has_looked = push.snapshot != 0;
    periodic_end(&pusher->periodic, &push, result < 0, pause_after_failure(pusher));
    if (has_looked)
        rest(job);
}

static double work(void *context)
{
    struct pusher *pusher = context;
    struct error error;
    pthread_mutex_lock(&pusher->turn);
    if (count_queued(pusher) == 0) {
        if (periodic_next(&pusher->periodic) <= clock_monotonic())
            push_periodically(pusher);
    } else if (pusher->retry_at <= clock_monotonic() &&
               (send_first(pusher, true, &error) < 0 || count_queued(pusher) == 0)) {
        rest(pusher->job);
    }
    double next = count_queued(pusher) > 0 ? pusher->retry_at : periodic_next(&pusher->periodic);
    pthread_mutex_unlock(&pusher->turn);
    return next;
}

void pusher_init(struct pusher *pusher, struct job *job)
{
    *pusher = (struct pusher){job,
                              {work, pusher, .has_low_priority = true},
                              PTHREAD_MUTEX_INITIALIZER,
                              PTHREAD_MUTEX_INITIALIZER,
                              PTHREAD_MUTEX_INITIALIZER,
                              .periodic = {job}};
}

void pusher_start(struct pusher *pusher)
{
    pthread_mutex_lock(&pusher->turn);
    if (periodic_next(&pusher->periodic) < __builtin_inf() && alarm_ring(&pusher->alarm) < 0) {
        message("cannot push periodically: %s", strerror(errno));
        log_push_ended(pusher->job, false);
    }
    pthread_mutex_unlock(&pusher->turn);
}

int pusher_push(struct pusher *pusher, const bool *chosen, bool may_be_absent, struct error *error)
{
    struct job *job = pusher->job;
    pthread_mutex_lock(&pusher->turn);
    int result = send_queued(pusher, 1, error);
    if (result == 0) {
        result = sequence_push(
            job, &(struct push){chosen, may_be_absent, .first_held = job->plan.count}, error);
        note_outcome(pusher, NULL, result < 0 ? error : NULL);
    }
    rest(job);
    pthread_mutex_unlock(&pusher->turn);
    return result;
}

/* The last in the queue, if it has not begun and has no rule that this one lacks. */
static uint64_t find_replaceable(const struct pusher *pusher, const bool *chosen)
{
    const struct queued_push *last = pusher->queued > 0 ? &pusher->queue[pusher->queued - 1] : NULL;
    for (size_t i = 0; last && i < last->rule_count; i++)
        if (last->chosen[i] && !chosen[i])
            return 0;
    return last && !last->is_being_sent ? last->snapshot : 0;
}

/* The last rule comes first, so that what it refers to is in the snapshots of the earlier ones. */
static int take_rules(struct job *job, struct take *take, const bool *chosen, bool may_be_absent,
                      struct error *error)
{
    for (size_t i = job->plan.count; i-- > 0;) {
        const struct rule *rule = &job->plan.expanded.rules[i];
        struct take_result result = {0};
        take->rule = i;
        if (!chosen[i])
            continue;
        if (snapshot_steps_take(job, take, &result, error) < 0)
            return rule_blame(rule, error);
        if (!(result.seen & SEEN_SOURCE) && !may_be_absent && !rule_option(rule, OPTION_OPTIONAL))
            return error_set(error, "there is nothing to push at %s", rule->path);
        if (result.seen & SEEN_FEWER)
            take->earlier = 0;
    }
    return 0;
}

static int take_and_queue(struct pusher *pusher, const bool *chosen, bool may_be_absent,
                          struct error *error)
{
    struct job *job = pusher->job;
    pthread_mutex_lock(&pusher->lock);
    struct take take = {clock_nanoseconds(), .earlier = find_replaceable(pusher, chosen)};
    pthread_mutex_unlock(&pusher->lock);
    if (take_rules(job, &take, chosen, may_be_absent, error) < 0) {
        snapshot_steps_drop(job, take.snapshot, NULL);
        return -1;
    }
    struct queued_push push = {take.snapshot, memory_new(job->plan.count), job->plan.count};
    memcpy(push.chosen, chosen, job->plan.count);
    pthread_mutex_lock(&pusher->lock);
    bool replaces = take.earlier && find_replaceable(pusher, chosen) == take.earlier;
    if (replaces)
        free(pusher->queue[--pusher->queued].chosen);
    *ARRAY_APPEND(pusher->queue, pusher->queued) = push;
    pthread_mutex_unlock(&pusher->lock);
    if (replaces)
        snapshot_steps_drop(job, take.earlier, NULL);
    return 0;
}

int pusher_queue(struct pusher *pusher, const bool *chosen, bool may_be_absent, struct error *error)
{
    struct job *job = pusher->job;
    /* An archive is made as it is sent. */
    for (size_t i = 0; i < job->plan.count; i++)
        if (chosen[i] && rule_option(&job->plan.expanded.rules[i], OPTION_PACK))
            return pusher_push(pusher, chosen, may_be_absent, error);

    /* A follower serves one request at a time. */
    bool needs_turn = job->fanout || count_queued(pusher) >= MOST_QUEUED;
    if (needs_turn)
        pthread_mutex_lock(&pusher->turn);
    int result = needs_turn ? send_queued(pusher, MOST_QUEUED, error) : 0;
    pthread_mutex_lock(&pusher->taking);
    if (result == 0)
        result = take_and_queue(pusher, chosen, may_be_absent, error);
    pthread_mutex_unlock(&pusher->taking);
    if (needs_turn)
        pthread_mutex_unlock(&pusher->turn);
    if (result < 0 && error->kind != ERROR_CANCELLED)
        log_push_ended(job, false);
    if (result == 0 && alarm_ring(&pusher->alarm) < 0)
        return pusher_push(pusher, chosen, may_be_absent, error);
    return result;
}

void pusher_stop(struct pusher *pusher)
{
    alarm_stop(&pusher->alarm);
}

void pusher_finish(struct pusher *pusher, bool may_send)
{
    struct error error;
    if (pusher->queued == 0)
        return;
    job_wait_for_stores(pusher->job);
    pusher->failures = 0;
    if (!may_send || send_queued(pusher, 1, &error) < 0)
        give_up(pusher);
}

void pusher_free(struct pusher *pusher)
{
    pusher_stop(pusher);
    for (size_t i = 0; i < pusher->queued; i++)
        free(pusher->queue[i].chosen);
    free(pusher->queue);
    free(pusher->last_failure);
    periodic_free(&pusher->periodic);
}
