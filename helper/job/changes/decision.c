#include "job/changes/decision.h"

#include "common/clock.h"
#include "common/path.h"
#include "fs/tree.h"
#include "job/changes/baseline.h"
#include "job/changes/destination.h"
#include "job/changes/removed_files.h"
#include "job/changes/write_watch.h"
#include "job/snapshot/snapshot.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

struct decider {
    const struct round *round;
    struct job *job;
    size_t rule;
    struct decision *decision;
    pthread_mutex_t lock;
};

/* One change, with all that is known of it. */
struct subject {
    struct decider *decider;
    struct change *change;
    const struct baseline *baseline;
    char *source;
    char *target;
    struct destination found;
};

void named_files_add(struct named_files *files, const char *name)
{
    if (files->count++ < DECISION_NAMES_SHOWN)
        strings_add(&files->names, name);
}

char *named_files_list(const struct named_files *files)
{
    AUTO_FREE char *names = strings_join(&files->names, ", ");
    return text_format("%s%s", names, files->count > files->names.count ? ", ..." : "");
}

bool decision_is_cache_file(const char *path)
{
    return text_ends(path, "/.git/index") ||
           (text_ends(path, ".pyc") && strstr(path, "/__pycache__/"));
}

static void name_in(const struct subject *subject, struct named_files *files)
{
    struct decider *decider = subject->decider;
    const char *name = subject->baseline && subject->change->removal
                           ? subject->baseline->local
                           : path_below(decider->job->identity.stage_dir, subject->source);
    pthread_mutex_lock(&decider->lock);
    named_files_add(files, name);
    decider->decision->are_in_the_way |= subject->change->removal == REMOVAL_REPLACED;
    pthread_mutex_unlock(&decider->lock);
}

static int look(struct subject *subject, struct error *error)
{
    struct job *job = subject->decider->job;
    return destination_look(job, &job->plan.routes[subject->decider->rule], subject->target,
                            subject->baseline, &subject->found, error);
}

/* Returns 1 if the destination holds somebody else's file, and that differs from ours. */
static int differs(struct subject *subject, struct error *error)
{
    const struct change *change = subject->change;
    const struct destination *found = &subject->found;
    if (found->finding != FOUND_OTHER ||
        (!subject->baseline && decision_is_cache_file(subject->target)))
        return 0;
    /* An archive is made as it is sent, so only its time tells. */
    if (change->is_archive)
        return found->modified != change->modified;
    struct job *job = subject->decider->job;
    AUTO_FREE char *content = change_content(&job->plan, subject->decider->rule, change);
    int equal = destination_equals(job, found, content, change->link_text, error);
    return equal < 0 ? -1 : !equal;
}

static int refuse(const struct subject *subject, const char *what, struct error *error)
{
    const struct job *job = subject->decider->job;
    AUTO_FREE char *url =
        location_url(&job->plan.routes[subject->decider->rule].target, subject->target);
    return error_set(error, "%s %s", url, what);
}

/* An answer to `sstage recover` does not reach the inputs that the question was not about. */
static enum deletion find_deletion(const struct decider *decider, bool is_tidied_input)
{
    enum deletion stated = rule_deletion(&decider->job->plan.expanded.rules[decider->rule]);
    enum deletion answer = (enum deletion)journal_field(&decider->job->journal, FIELD_DELETION);
    return stated >= DELETE_REMOVED || !answer || is_tidied_input ? stated : answer;
}

static int decide_removal(struct subject *subject, struct error *error)
{
    const struct decider *decider = subject->decider;
    struct change *change = subject->change;
    const struct job *job = decider->job;
    bool is_in_the_way = change->removal == REMOVAL_REPLACED;
    bool is_harmful = is_in_the_way || change->removal == REMOVAL_JOURNAL;
    bool is_file = change->kind != ENTRY_DIRECTORY;
    bool is_original = subject->baseline->input_rule && is_file;
    enum deletion deletion =
        find_deletion(decider, is_original && change->removal == REMOVAL_TIDYING);
    if (subject->baseline->flags & BASELINE_REMOVED)
        return 0;
    if (deletion >= DELETE_REMOVED || (is_harmful && !is_original && (!deletion || !is_file))) {
        change->action = is_in_the_way ? ACTION_REMOVE_FIRST : ACTION_REMOVE;
        return 0;
    }
    if ((deletion == DELETE_NO && !is_in_the_way) || !is_file)
        return 0;

    bool is_final = !decider->round->script_runs &&
                    rule_when(&job->plan.expanded.rules[decider->rule]) == WHEN_SUCCESS;
    bool asks = is_harmful || (change->removal == REMOVAL_UPDATE && is_final);
    if (asks && look(subject, error) < 0)
        return -1;
    if (!asks || subject->found.finding != FOUND_NOTHING)
        name_in(subject, asks ? &decider->decision->undecided : &decider->decision->left);
    return 0;
}

static enum tree_action find_torn(void *context, const char *path, const struct stat *status)
{
    struct subject *subject = context;
    struct job *job = subject->decider->job;
    AUTO_FREE char *target =
        route_destination(&job->plan.routes[subject->decider->rule], path, false);
    if (target && S_ISREG(status->st_mode) && !write_watch_is_whole(&job->journal, status) &&
        clock_to_nanoseconds(status->st_mtim) >
            journal_field(&job->journal, FIELD_SCRIPT_STARTED)) {
        text_replace(&subject->source, text_copy(path));
        name_in(subject, &subject->decider->decision->torn);
    }
    return TREE_ENTER;
}

/* Only a file that would replace a good copy is held back: a new one does no harm. */
static void check_whole(struct subject *subject)
{
    struct job *job = subject->decider->job;
    const struct baseline *baseline = subject->baseline;
    bool has_copy = baseline ? !(baseline->flags & BASELINE_REMOVED)
                             : journal_get(&job->journal, TABLE_KNOWN, subject->change->key);
    struct stat status;
    if (!has_copy || subject->change->kind != ENTRY_FILE || subject->change->saved ||
        !write_watch_was_interrupted(&job->journal) || stat(subject->source, &status) < 0)
        return;
    AUTO_FREE char *root = S_ISDIR(status.st_mode) ? text_copy(subject->source) : NULL;
    if (root)
        tree_visit(root, find_torn, subject);
    else if (!write_watch_is_whole(&job->journal, &status) &&
             !(baseline &&
               baseline_is_prefix(baseline, &(struct entry){.source = subject->source,
                                                            .size = subject->change->size})))
        name_in(subject, &subject->decider->decision->torn);
}

/*
 * A link that leaves its tree is staged in as a file. A script that replaces the file would have
 * replaced the link, but one that writes in it meant the link's target, which no rule declares.
 */
static bool was_written_through_link(const struct subject *subject)
{
    const struct baseline *baseline = subject->baseline;
    struct stat link;
    struct statx copy;
    if (baseline->is_delivered || (baseline->flags & BASELINE_LINK) ||
        subject->found.finding == FOUND_NOTHING ||
        route_remote(subject->found.route)->scheme != SCHEME_FILE ||
        lstat(subject->target, &link) < 0 || !S_ISLNK(link.st_mode) ||
        statx(AT_FDCWD, subject->source, AT_SYMLINK_NOFOLLOW, STATX_BTIME, &copy) < 0)
        return false;
    struct timespec born = {copy.stx_btime.tv_sec, copy.stx_btime.tv_nsec};
    return !(copy.stx_mask & STATX_BTIME) ||
           clock_to_nanoseconds(born) <=
               journal_field(&subject->decider->job->journal, FIELD_SCRIPT_STARTED);
}

static int refuse_link(const struct subject *subject, const char *local, struct error *error)
{
    AUTO_FREE char *real = path_resolve(subject->target, NULL);
    journal_set(&subject->decider->job->journal, FIELD_UNDELIVERABLE, true);
    return error_set(
        error,
        "the script changed %s, but %s is a link to %s, outside this rule; leave it out "
        "with exclude=, and give it a rule of its own",
        local, subject->target, real);
}

static int decide_changed(struct subject *subject, struct error *error)
{
    const struct baseline *baseline = subject->baseline;
    struct job *job = subject->decider->job;
    subject->change->action = ACTION_SEND;
    if (!baseline || subject->change->kind == ENTRY_DIRECTORY) {
        check_whole(subject);
        return 0;
    }
    /* Rules that are sent together are compared in advance, but this one has landed already. */
    const char *local = path_below(job->identity.stage_dir, subject->source);
    bool is_other_rules = baseline->is_delivered && baseline->local &&
                          !(baseline->flags & BASELINE_REMOVED) &&
                          journal_get(&job->journal, TABLE_RULES, baseline->rule) &&
                          !text_equal(baseline->local, local);
    if ((baseline->input_rule || is_other_rules) && look(subject, error) < 0)
        return error->kind == ERROR_DENIED && !is_other_rules ? 0 : -1;
    if (is_other_rules && subject->found.finding == FOUND_KNOWN)
        subject->found.finding = FOUND_OTHER;

    if (subject->found.finding == FOUND_OTHER && decision_is_cache_file(subject->target)) {
        subject->change->action = ACTION_SKIP;
        return 0;
    }
    if (was_written_through_link(subject))
        return refuse_link(subject, local, error);
    int conflict = differs(subject, error);
    if (conflict == 0)
        check_whole(subject);
    if (conflict <= 0)
        return conflict;
    journal_set(&job->journal, FIELD_UNDELIVERABLE, true);
    AUTO_FREE char *what =
        is_other_rules
            ? text_format(
                  "was made from %s by an earlier rule, and %s differs; give one its own to=",
                  baseline->local, local)
            : text_format("has changed since it was staged in, and so has the job's %s; neither is "
                          "overwritten",
                          local);
    return refuse(subject, what, error);
}

/* A push passes over what is unchanged. At the end it must still be there. */
static int decide_unchanged(struct subject *subject, struct error *error)
{
    const struct decider *decider = subject->decider;
    const struct baseline *baseline = subject->baseline;
    struct change *change = subject->change;
    bool on_file_system = decider->job->plan.routes[decider->rule].target.scheme == SCHEME_FILE;
    bool sets_attributes = change->is_touched && on_file_system;
    if (!baseline ||
        (decider->round->script_runs && !sets_attributes && change->rank != RANK_REWRITTEN))
        return 0;
    if (change->kind == ENTRY_DIRECTORY) {
        change->action =
            on_file_system && !path_is_directory(subject->target) ? ACTION_SEND : ACTION_SKIP;
        return 0;
    }
    if (look(subject, error) < 0) {
        /* S3 also says that of a key that is absent, to those who may not list. */
        bool must_be_sure = baseline->input_rule ||
                            journal_field(&decider->job->journal, FIELD_VERDICT) == VERDICT_SUCCESS;
        change->action = must_be_sure ? ACTION_SEND : ACTION_CONFIRM;
        return error->kind == ERROR_DENIED && !on_file_system ? 0 : -1;
    }

    enum finding finding = subject->found.finding;
    /* What was never staged in replaces another's file, as it would have without a push. */
    if (finding == FOUND_NOTHING || (finding == FOUND_OTHER && !baseline->input_rule))
        change->action = finding == FOUND_NOTHING ? ACTION_SEND : ACTION_SEND_OVER_OTHER;
    else if (sets_attributes && S_ISREG(subject->found.mode))
        change->action = finding == FOUND_KNOWN ? ACTION_SET_MODE_AND_TIME : ACTION_SET_MODE;
    else if (finding == FOUND_KNOWN && baseline->is_delivered)
        change->action = ACTION_CONFIRM;
    return 0;
}

static int check_overwrite(struct subject *subject, struct error *error)
{
    const struct change *change = subject->change;
    const struct baseline *baseline = subject->baseline;
    bool was_delivered = baseline && baseline->is_delivered && !baseline->input_rule;
    if (change->removal || change->kind == ENTRY_DIRECTORY ||
        decision_is_cache_file(subject->target) || (change->is_unchanged && !was_delivered))
        return 0;
    if (look(subject, error) < 0)
        return -1;
    int later = subject->found.is_recent || was_delivered ? differs(subject, error) : 0;
    if (later <= 0)
        return later;
    return refuse(subject,
                  change->is_unchanged
                      ? "has been replaced, perhaps by a later attempt, since this "
                        "attempt delivered it"
                  : subject->decider->job->role == ROLE_ALONE
                      ? "was written by a later attempt or another node, and is not replaced"
                      : "was written by a later attempt or someone else, and is not replaced",
                  error);
}

static int decide(void *context, size_t index, struct error *error)
{
    struct decider *decider = context;
    struct job *job = decider->job;
    struct change *change = &job->tracking.changes->rules[decider->rule].files[index];
    if (decider->decision)
        change->action = ACTION_SKIP;
    if (change->yields || (change->saved && (change->saved->marks & SAVED_UNFINISHED)))
        return 0;
    struct subject subject = {decider, change, baselines_find(job->tracking.baselines, change->key),
                              change_source(&job->plan, decider->rule, change),
                              change_target(job, decider->rule, change)};
    int result = !decider->decision     ? check_overwrite(&subject, error)
                 : change->removal      ? decide_removal(&subject, error)
                 : change->is_unchanged ? decide_unchanged(&subject, error)
                                        : decide_changed(&subject, error);
    free(subject.source);
    free(subject.target);
    return result;
}

static int run(const struct round *round, size_t rule, struct decision *decision,
               struct error *error)
{
    struct job *job = round->job;
    const struct rule_changes *changes = &job->tracking.changes->rules[rule];
    struct decider decider = {round, job, rule, decision, PTHREAD_MUTEX_INITIALIZER};
    if (changes->failure) {
        *error = *changes->failure;
        return -1;
    }
    /* New files need no look, and are not worth a task each. */
    if (decision && job->tracking.baselines->count == 0 &&
        !write_watch_was_interrupted(&job->journal)) {
        for (size_t i = 0; i < changes->count; i++)
            changes->files[i].action = changes->files[i].yields || changes->files[i].is_unchanged
                                           ? ACTION_SKIP
                                           : ACTION_SEND;
        return 0;
    }
    return engine_for_each(&job->engine, &job->plan.routes[rule], changes->count, decide, &decider,
                           error);
}

int decision_make(const struct round *round, size_t rule, struct decision *decision,
                  struct error *error)
{
    struct rule_changes *changes = &round->job->tracking.changes->rules[rule];
    if (run(round, rule, decision, error) < 0)
        return -1;
    for (size_t i = 0; i < changes->count; i++) {
        decision->removals += changes->files[i].action == ACTION_REMOVE;
        decision->early_removals += changes->files[i].action == ACTION_REMOVE_FIRST;
    }
    changes->is_decided = true;
    return 0;
}

int decision_check_overwrites(const struct round *round, size_t rule, struct error *error)
{
    return run(round, rule, NULL, error);
}

/* The tasks run side by side, so this looks at the last moment. */
int decision_check_shared(struct job *job, const struct route *route, const struct entry *entry,
                          const struct baseline *baseline, struct error *error)
{
    struct destination found;
    if (destination_look(job, route, entry->target, baseline, &found, error) < 0)
        return error_prefix(error, "the array's tasks share this destination");
    if (found.finding != FOUND_OTHER || !destination_is_siblings(job, &found) ||
        decision_is_cache_file(entry->target))
        return found.finding != FOUND_NOTHING;
    int equal = entry->is_archive ? 0
                                  : destination_equals(job, &found, entry_content(entry),
                                                       entry->link_text, error);
    if (equal != 0)
        return equal;
    journal_set(&job->journal, FIELD_UNDELIVERABLE, true);
    AUTO_FREE char *url = location_url(&route->target, entry->target);
    return error_set(
        error,
        "another task of the array has written a different %s; put %%a in to=, or give "
        "each task's file its own name",
        url);
}

void decision_free(struct decision *decision)
{
    strings_free(&decision->undecided.names);
    strings_free(&decision->left.names);
    strings_free(&decision->torn.names);
}
