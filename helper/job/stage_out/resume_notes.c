#include "job/stage_out/resume_notes.h"

#include "common/message.h"
#include "engine/target_ops.h"
#include "engine/transfer/parts.h"
#include "fs/digest.h"
#include "job/changes/destination_key.h"
#include "job/journal/fingerprint.h"
#include "job/snapshot/snapshot.h"
#include "plan/url.h"

#include <stdlib.h>
#include <string.h>

/* A note of this name is "tracked RULE FILE FINGERPRINT SOURCE TARGET". */
#define TRACKED "tracked"
#define DIGEST "digest"

bool resume_notes_go_ahead(const struct rule *rule)
{
    return rule_option(rule, OPTION_EVERY) && rule_when(rule) != WHEN_ALWAYS;
}

uint64_t resume_notes_file(const struct route *route, const struct entry *entry)
{
    return destination_key(route, entry->target) ^ fingerprint_of(&entry->status);
}

void resume_notes_put(struct job *job, uint64_t file, const char *name, const char *value)
{
    journal_remember(&job->journal, text_hash(name, strlen(name), file), value);
}

char *resume_notes_get(struct job *job, uint64_t file, const char *name)
{
    return journal_recall(&job->journal, text_hash(name, strlen(name), file));
}

static void add_start(struct buffer *note, size_t rule)
{
    buffer_add_format(note, TRACKED " %zx ", rule);
}

void resume_notes_track(struct job *job, const struct route *route, const struct entry *entry,
                        const char *name, const char *value)
{
    uint64_t file = resume_notes_file(route, entry);
    AUTO_FREE char *known = resume_notes_get(job, file, TRACKED);
    if (!known) {
        AUTO_BUFFER struct buffer note = {0};
        add_start(&note, (size_t)(route->rule - job->plan.expanded.rules));
        buffer_add_hex_fields(&note, (uint64_t[]){file, fingerprint_of(&entry->status)}, 2);
        url_add_encoded(&note, entry->source, true);
        buffer_add_char(&note, ' ');
        url_add_encoded(&note, entry->target, true);
        resume_notes_put(job, file, TRACKED, note.data);
    }
    resume_notes_put(job, file, name, value);
}

static int discard(struct job *job, const struct route *route, uint64_t file, const char *target,
                   struct error *error)
{
    AUTO_FREE char *session = resume_notes_get(job, file, PARTS_SESSION);
    if (!session || !*session)
        return 0;
    if (target_discard_parts(&job->engine, route, target, session, error) < 0)
        return -1;
    resume_notes_put(job, file, PARTS_SESSION, "");
    return 0;
}

void resume_notes_require(struct job *job, const struct route *route, const struct entry *entry,
                          uint64_t digest)
{
    AUTO_FREE char *text = text_format("%jx", (uintmax_t)digest);
    resume_notes_put(job, resume_notes_file(route, entry), DIGEST, text);
}

void resume_notes_compare(struct job *job, const struct route *route, const struct entry *entry,
                          uint64_t digest)
{
    uint64_t file = resume_notes_file(route, entry);
    AUTO_FREE char *required = resume_notes_get(job, file, DIGEST);
    struct error ignored;
    if (required && (!digest || strtoull(required, NULL, 16) != digest) &&
        discard(job, route, file, entry->target, &ignored) < 0)
        resume_notes_put(job, file, PARTS_SESSION, "");
}

char *resume_notes_recall(struct job *job, const struct route *route, const struct entry *entry,
                          const char *name)
{
    uint64_t file = resume_notes_file(route, entry);
    AUTO_FREE char *session =
        text_equal(name, PARTS_SESSION) ? resume_notes_get(job, file, name) : NULL;
    AUTO_FREE char *required = session && *session ? resume_notes_get(job, file, DIGEST) : NULL;
    if (required)
        resume_notes_compare(job, route, entry, snapshot_digest(entry, DIGEST_WHOLE));
    return resume_notes_get(job, file, name);
}

void resume_notes_landed(struct job *job, const struct route *route, const struct entry *entry)
{
    uint64_t file = entry->size >= SMALLEST_AHEAD ? resume_notes_file(route, entry) : 0;
    AUTO_FREE char *tracked = file ? resume_notes_get(job, file, TRACKED) : NULL;
    if (tracked)
        resume_notes_put(job, file, PARTS_SESSION, "");
}

struct leftover {
    uint64_t file;
    char *target;
};

struct leftovers {
    struct job *job;
    const struct route *route;
    struct leftover *all;
    size_t count;
};

static void consider(struct leftovers *leftovers, char *fields, bool only_if_stale)
{
    uint64_t file = strtoull(fields, &fields, 16);
    uint64_t fingerprint = strtoull(fields, &fields, 16);
    AUTO_FREE char *session = resume_notes_get(leftovers->job, file, PARTS_SESSION);
    strsep(&fields, " ");
    const char *encoded = strsep(&fields, " ");
    AUTO_FREE char *source = session && *session && fields ? url_decode(encoded) : NULL;
    struct stat status;
    if (source &&
        !(only_if_stale && stat(source, &status) == 0 && fingerprint_of(&status) == fingerprint))
        *ARRAY_APPEND(leftovers->all, leftovers->count) =
            (struct leftover){file, url_decode(fields) ?: text_copy("")};
}

static int discard_leftover(void *context, size_t index, struct error *error)
{
    const struct leftovers *leftovers = context;
    return discard(leftovers->job, leftovers->route, leftovers->all[index].file,
                   leftovers->all[index].target, error);
}

static int discard_rule(struct job *job, size_t rule, bool only_if_stale, engine_watch *watch,
                        void *context, struct error *error)
{
    struct leftovers leftovers = {job, &job->plan.routes[rule]};
    AUTO_BUFFER struct buffer start = {0};
    AUTO_STRINGS struct strings notes = {0};
    add_start(&start, rule);
    journal_list_notes(&job->journal, start.data, &notes);
    for (size_t i = 0; i < notes.count; i++)
        consider(&leftovers, notes.items[i] + start.length, only_if_stale);
    struct transfer transfer = {leftovers.route,          TRANSFER_EACH,
                                .context = &leftovers,    .lane = LANE_AHEAD,
                                .work = discard_leftover, .work_count = leftovers.count};
    int result = leftovers.count > 0
                     ? engine_run_watched(&job->engine, &transfer, 1, watch, context, error)
                     : 0;
    for (size_t i = 0; i < leftovers.count; i++)
        free(leftovers.all[i].target);
    free(leftovers.all);
    return result;
}

void resume_notes_discard_stale(struct job *job, size_t rule, engine_watch *watch, void *context)
{
    struct error ignored;
    discard_rule(job, rule, true, watch, context, &ignored);
}

void resume_notes_discard_all(struct job *job)
{
    struct error error;
    if (job->engine.outage_policy == OUTAGE_WAITS)
        job->engine.outage_policy = OUTAGE_WAIT_IS_OVER;
    for (size_t i = 0; i < job->plan.count; i++)
        if (discard_rule(job, i, false, NULL, NULL, &error) < 0)
            message("%s; parts of %s that were sent while the script ran stay there, unseen",
                    error.text, job->plan.routes[i].rule->path);
}
