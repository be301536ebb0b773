#include "job/recheck.h"

#include "job/crew.h"
#include "job/delivery.h"
#include "job/stamp.h"
#include "plan/url.h"
#include "transfer/probe.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define MOST_THREADS 32
#define NANOSECONDS 1000000000

/* In the journal: these numbers in hexadecimal, and the percent-encoded path or key. */
struct likeness {
    uint64_t rule;
    bool pushed;
    uint64_t size;
    uint64_t modified;
    char *target;
};

struct round {
    struct job *job;
    pthread_mutex_t lock;
    FILE *records;
    bool failed;
    struct error *error;
};

void recheck_note(const struct output *output, const struct entry *entry, uint64_t key)
{
    AUTO_BUFFER struct buffer likeness = {0};
    buffer_add_format(&likeness, "%zx %x %" PRIx64 " %" PRIx64 " ", output->rule,
                      output->script_runs,
                      entry->kind == ENTRY_LINK ? (uint64_t)entry->status.st_size : entry->size,
                      stamp_date_of_copy(entry));
    url_add_encoded(&likeness, entry->target, true);
    journal_put_delivered(&output->job->journal, key, stamp_of(&entry->status), likeness.data);
}

static struct likeness read_likeness(char *text)
{
    struct likeness likeness;
    likeness.rule = strtoull(text, &text, 16);
    likeness.pushed = strtoull(text, &text, 16);
    likeness.size = strtoull(text, &text, 16);
    likeness.modified = strtoull(text, &text, 16);
    likeness.target = *text == ' ' ? url_decode(text + 1) : NULL;
    return likeness;
}

/* A file system may keep fewer digits of a time than it was given. */
static bool is_same_time(uint64_t found, uint64_t given)
{
    for (uint64_t tick = 1; tick <= NANOSECONDS; tick *= 10)
        if (found == given - given % tick)
            return true;
    return false;
}

/*
 * The time at which our script wrote a file tells it from another job's, even after a chmod. A time
 * that the script copied or made up could be anybody's, so then no later change is accepted.
 */
static int look_at_file(const struct job *job, const struct likeness *ours, bool *is_ours,
                        struct error *error)
{
    struct stat status;
    if (lstat(ours->target, &status) < 0)
        return error_system(error, "cannot look at %s", ours->target);
    const uint64_t *facts = job->journal.facts;
    bool changed = facts[FACT_CLOSED] && stamp_nanoseconds(status.st_ctim) > facts[FACT_CLOSED];
    *is_ours = (uint64_t)status.st_size == ours->size &&
               is_same_time(stamp_nanoseconds(status.st_mtim), ours->modified) &&
               (ours->modified > facts[FACT_SCRIPT_STARTED] || !changed);
    return 0;
}

static int look_at_object(struct job *job, const struct likeness *ours, bool *is_ours,
                          struct error *error)
{
    struct object object;
    if (probe_stat(&job->engine, &job->routes[ours->rule], ours->target, &object, error) < 0)
        return -1;
    /* The nodes of one attempt share the time with which its name starts. */
    size_t significant = job->nodes.count > 1 ? strcspn(job->writer, "-") + 1 : WRITER_SIZE;
    *is_ours = strncmp(object.writer, job->writer, significant) == 0;
    return 0;
}

static int check(struct job *job, const struct delivered *record, const struct likeness *ours,
                 struct error *error)
{
    struct journal *journal = &job->journal;
    bool has_landed = journal_get(journal, TABLE_RULES, ours->rule);
    uint64_t latest = journal_get(journal, TABLE_DELIVERED, record->key);
    /* A script may remove what it pushed. Whatever its rule still had at the end is noted again. */
    if (has_landed ? ours->pushed : !delivery_is_pending(job, ours->rule))
        return 0;
    /* Either we replaced it ourselves, or it is going to be sent again. */
    if (latest != record->stamp && !(latest == JOURNAL_UNSETTLED && has_landed))
        return 0;
    const struct location *place = &job->routes[ours->rule].target;
    bool is_ours = false;
    int result = place->scheme == SCHEME_FILE ? look_at_file(job, ours, &is_ours, error)
                                              : look_at_object(job, ours, &is_ours, error);
    if (is_ours || (result < 0 && error->kind != ERROR_ABSENT))
        return result;
    if (result < 0 && !has_landed) {
        journal_put(journal, TABLE_DELIVERED, record->key, JOURNAL_UNSETTLED);
        return 0;
    }
    AUTO_FREE char *url = location_url(place, ours->target);
    return error_set(error, "%s has been %s since this attempt delivered it", url,
                     result < 0 ? "removed" : "replaced, perhaps by a later attempt,");
}

static bool take_record(struct round *round, struct delivered *record)
{
    pthread_mutex_lock(&round->lock);
    bool taken = !round->failed && journal_next_delivered(round->records, record);
    pthread_mutex_unlock(&round->lock);
    return taken;
}

static void *work(void *context)
{
    struct round *round = context;
    struct job *job = round->job;
    for (struct delivered record; take_record(round, &record); free(record.likeness)) {
        struct likeness ours = read_likeness(record.likeness);
        struct error error;
        int result = ours.target && ours.rule < job->route_count &&
                             job->plan.rules[ours.rule].kind == RULE_OUT
                         ? check(job, &record, &ours, &error)
                         : error_set(&error, "the journal is damaged");
        free(ours.target);
        pthread_mutex_lock(&round->lock);
        if (result < 0 && !round->failed)
            *round->error = error;
        round->failed |= result < 0;
        pthread_mutex_unlock(&round->lock);
    }
    return NULL;
}

/* Threads may share a store once it is open, but may not open one. */
static int open_stores(struct job *job, struct error *error)
{
    for (size_t i = 0; i < job->route_count; i++) {
        const struct route *route = &job->routes[i];
        if (route->rule->kind == RULE_OUT && route->target.scheme != SCHEME_FILE &&
            !registry_open(&job->engine.stores, &route->target, route->rule, error))
            return -1;
    }
    return 0;
}

int recheck_here(struct job *job, struct error *error)
{
    if (job->journal.facts[FACT_LIKENESS_LOST])
        return error_set(error, "scratch was too full to record which files were delivered, so "
                                "they cannot be checked");
    if (open_stores(job, error) < 0)
        return -1;
    struct round round = {job, PTHREAD_MUTEX_INITIALIZER, journal_read(&job->journal),
                          .error = error};
    if (!round.records)
        return error_system(error, "cannot read the journal");
    pthread_t threads[MOST_THREADS];
    size_t wanted = MIN(job->settings.max_connections ?: MOST_THREADS, MOST_THREADS);
    wanted = MIN(wanted, job->journal.delivered.count);
    size_t count = 0;
    while (count + 1 < wanted && pthread_create(&threads[count], NULL, work, &round) == 0)
        count++;
    work(&round);
    while (count > 0)
        pthread_join(threads[--count], NULL);
    if (ferror(round.records) && !round.failed)
        round.failed = error_set(error, "cannot read the journal") < 0;
    fclose(round.records);
    return round.failed ? -1 : 0;
}

int recheck_everywhere(struct job *job, struct error *error)
{
    return recheck_here(job, error) < 0 ? -1 : crew_tell(job, "recheck", error);
}
