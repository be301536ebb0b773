#include "job/via/send.h"

#include "common/path.h"
#include "job/changes/decision.h"
#include "job/changes/destination.h"
#include "job/changes/destination_key.h"
#include "job/changes/exclusion.h"
#include "job/stage_out/resume_notes.h"
#include "job/state/spool_task.h"

#include <string.h>

struct sending {
    struct waiting *waiting;
    const struct waiting_rule *rule;
    bool is_late;
    bool *stays; /* for each write: the destination's file does */
    struct exclusions exclusions;
    struct rule plain;
    struct route route;
};

struct baseline spool_send_baseline(const struct waiting *waiting, const struct route *route,
                                    const struct spool_entry *entry)
{
    const struct job_plan *plan = &waiting->job.plan;
    struct baseline baseline = {.version = entry->fetched_version};
    for (uint32_t i = 0; baseline.version && i < plan->count; i++) {
        const struct route *input = &plan->routes[i];
        if (input->rule->kind == RULE_IN && exclusion_is_same_store(input, route) &&
            !rule_option(input->rule, OPTION_EXTRACT) &&
            path_below(input->source.path, spool_index_plain_key(entry)))
            baseline.input_rule = i + 1;
    }
    return baseline;
}

static struct baseline baseline_for(const struct sending *sending, const struct entry *entry)
{
    const struct waiting_rule *rule = sending->rule;
    return entry->saved ? spool_send_baseline(sending->waiting, rule->route,
                                              rule->writes[entry->saved->marks])
                        : (struct baseline){0};
}

/* In the journal: one more than the rule that has written a path on a file system. */
static uint64_t writer_key(const struct sending *sending, const struct entry *entry)
{
    return destination_key(sending->rule->route, entry->target);
}

static uint64_t own_number(const struct sending *sending)
{
    return (uint64_t)(sending->rule - sending->waiting->rules) + 1;
}

static enum admission admit(struct transfer *transfer, const struct entry *entry,
                            struct error *error)
{
    (void)error;
    const struct sending *sending = transfer->context;
    const struct rule *rule = sending->rule->route->rule;
    if ((entry->saved && sending->stays[entry->saved->marks]) ||
        (rule->kind == RULE_OUT && exclusions_find_reserved(&sending->exclusions, entry->target)))
        return ADMIT_SKIP;
    return sending->rule->is_shared && rule->kind == RULE_OUT &&
                   !rule_option(rule, OPTION_NO_CLOBBER)
               ? ADMIT_SHARED
               : ADMIT_MOVE;
}

static enum admission check(struct transfer *transfer, const struct entry *entry,
                            struct error *error)
{
    const struct sending *sending = transfer->context;
    struct job *job = &sending->waiting->job;
    struct baseline baseline = baseline_for(sending, entry);
    uint64_t writer = journal_get(&job->journal, TABLE_KNOWN, writer_key(sending, entry));
    bool is_other_rules = writer && writer != own_number(sending);
    struct destination found;
    if (entry->kind == ENTRY_DIRECTORY || admit(transfer, entry, error) == ADMIT_SKIP ||
        !(baseline.input_rule || sending->is_late || is_other_rules))
        return ADMIT_SKIP;
    if (destination_look(job, transfer->route, entry->target, entry->saved ? &baseline : NULL,
                         &found, error) < 0)
        return error->kind == ERROR_DENIED && !sending->is_late ? ADMIT_SKIP : ADMIT_FAIL;
    if (found.finding != FOUND_OTHER || !(baseline.input_rule || found.is_recent))
        return ADMIT_SKIP;
    if (entry->saved && decision_is_cache_file(entry->target)) {
        sending->stays[entry->saved->marks] = true;
        waiting_note_delivered(sending->waiting, sending->rule->writes[entry->saved->marks]);
        return ADMIT_SKIP;
    }
    int equal = destination_equals(job, &found, entry_content(entry), entry->link_text, error);
    if (equal != 0)
        return equal < 0 ? ADMIT_FAIL : ADMIT_SKIP;
    AUTO_FREE char *url = location_url(&transfer->route->target, entry->target);
    return error_set(error, "%s %s", url,
                     baseline.input_rule ? "has changed since it was fetched, and so has the job's "
                                           "copy; neither is overwritten"
                     : is_other_rules
                         ? "was made from another file by an earlier rule; give one its "
                           "own to="
                         : "was written by a later job or someone else, and is not "
                           "replaced");
}

static void landed(struct transfer *transfer, const struct entry *entry)
{
    const struct sending *sending = transfer->context;
    if (entry->saved)
        waiting_note_delivered(sending->waiting, sending->rule->writes[entry->saved->marks]);
    else
        journal_put(&sending->waiting->job.journal, TABLE_KNOWN, writer_key(sending, entry),
                    own_number(sending));
}

static int check_target(struct transfer *transfer, const struct entry *entry, struct error *error)
{
    const struct sending *sending = transfer->context;
    struct baseline baseline = baseline_for(sending, entry);
    return decision_check_shared(&sending->waiting->job, transfer->route, entry,
                                 entry->saved ? &baseline : NULL, error);
}

/* As after a write in place, unless the script has chosen a mode. */
static bool keeps_mode(struct transfer *transfer, const struct entry *entry)
{
    mode_t mask = ((const struct sending *)transfer->context)->waiting->job.identity.umask;
    return (entry->status.st_mode & DEFFILEMODE) == (DEFFILEMODE & ~mask);
}

static void remember(struct transfer *transfer, const struct entry *entry, const char *name,
                     const char *value)
{
    struct job *job = &((const struct sending *)transfer->context)->waiting->job;
    resume_notes_put(job, resume_notes_file(transfer->route, entry), name, value);
}

static char *recall(struct transfer *transfer, const struct entry *entry, const char *name)
{
    struct job *job = &((const struct sending *)transfer->context)->waiting->job;
    return resume_notes_get(job, resume_notes_file(transfer->route, entry), name);
}

/* The user's job has chosen the files, and packed them if it was to. */
static void describe_route(const struct waiting *waiting, const struct waiting_rule *rule,
                           struct rule *plain, struct route *route)
{
    *plain = *rule->route->rule;
    plain->values[OPTION_PACK] = (struct strings){0};
    *route = (struct route){plain,
                            {SCHEME_FILE, NULL, rule->path ?: waiting->task},
                            .target = rule->route->target,
                            .into_target = rule->path && rule->route->into_target,
                            .stage_dir = waiting->task};
}

int spool_send(struct waiting *waiting, const struct waiting_rule *rule, bool is_late,
               struct transfer *transfer, struct error *error)
{
    static const struct transfer_hooks CHECKS = {.admit = check};
    static const struct transfer_hooks HOOKS = {.admit = admit,
                                                .landed = landed,
                                                .remember = remember,
                                                .recall = recall,
                                                .check_target = check_target,
                                                .keeps_mode = keeps_mode};
    struct job *job = &waiting->job;
    if (!rule->path && rule->saved.count == 0)
        return 0;
    AUTO_FREE bool *stays = memory_new(rule->saved.count);
    AUTO_FREE bool *none_due = memory_new(job->plan.count);
    struct sending sending = {waiting, rule, is_late, stays};
    exclusions_init(&sending.exclusions, &(struct round){job, .due = none_due},
                    own_number(&sending) - 1);
    describe_route(waiting, rule, &sending.plain, &sending.route);
    struct transfer checking = {&sending.route, TRANSFER_LIST, &CHECKS, &sending,
                                .saved = rule->path ? NULL : &rule->saved};
    *transfer = (struct transfer){&sending.route,
                                  TRANSFER_MOVE,
                                  &HOOKS,
                                  &sending,
                                  .attempt_id = job->identity.attempt_id,
                                  .saved = checking.saved};
    int result = job_run_transfers(job, NULL, &checking, 1, error) < 0
                     ? -1
                     : job_run_transfers(job, "deliver", transfer, 1, error);
    transfer->route = rule->route;
    transfer->context = NULL;
    exclusions_free(&sending.exclusions);
    return result == 0 && rule->path ? waiting_note_files_delivered(waiting, rule, error) : result;
}

int spool_send_copy(struct waiting *waiting, const struct waiting_rule *rule,
                    const struct route *to, struct tally *total, struct error *error)
{
    const struct location *real = &rule->route->target;
    if (rule->route->rule->kind != RULE_OUT || (!rule->path && rule->saved.count == 0))
        return 0;
    AUTO_FREE char *below =
        path_join(FIRST_OF(real->bucket, ""), real->path + (*real->path == '/'));
    AUTO_FREE char *target = path_join(to->target.path, below);
    struct rule plain;
    struct route route;
    describe_route(waiting, rule, &plain, &route);
    route.rule = to->rule;
    route.target = (struct location){to->target.scheme, to->target.bucket, target};
    struct transfer transfer = {&route, .saved = rule->path ? NULL : &rule->saved};
    int result = job_run_transfers(&waiting->job, "recover", &transfer, 1, error);
    total->files += transfer.tally.files;
    total->bytes += transfer.tally.bytes;
    return result;
}
