#include "job/stock.h"

#include "common/message.h"
#include "common/path.h"
#include "job/stamp.h"
#include "job/tree.h"

#include <stdlib.h>
#include <string.h>

#define NAMES_SHOWN 5

struct declaration {
    const struct route *route;
    bool undelivered;
};

struct survey {
    struct job *job;
    struct declaration *declarations; /* sorted by their source */
    size_t count;
    bool has_undelivered_rules;
    uint64_t undelivered_files;
    uint64_t undelivered_bytes;
    bool has_links;
    uint64_t undeclared_files;
    struct strings undeclared_names;
    struct ledger link_targets; /* where delivered links lead, by the hash of the path */
    bool links_to_undeclared;
};

enum standing {
    UNDECLARED,
    DISPENSABLE, /* delivered, or an input that would only go back to where it came from */
    ANCHOR,      /* at its destination already, but needed to complete its rule */
    UNDELIVERED,
};

static int by_source(const void *left, const void *right)
{
    return strcmp(((const struct declaration *)left)->route->source.path,
                  ((const struct declaration *)right)->route->source.path);
}

static void survey_init(struct survey *survey, struct job *job)
{
    const uint64_t *facts = job->journal.facts;
    bool succeeded = facts[FACT_VERDICT] == VERDICT_SUCCESS && facts[FACT_COMPLETE];
    *survey = (struct survey){.job = job};
    for (size_t i = 0; i < job->route_count; i++) {
        const struct route *route = &job->routes[i];
        if (route->rule->kind != RULE_OUT)
            continue;
        bool undelivered = !succeeded && !journal_get(&job->journal, TABLE_RULES, i);
        survey->has_undelivered_rules |= undelivered;
        *ARRAY_APPEND(survey->declarations, survey->count) =
            (struct declaration){route, undelivered};
    }
    if (survey->declarations)
        qsort(survey->declarations, survey->count, sizeof(struct declaration), by_source);
}

static void survey_free(struct survey *survey)
{
    free(survey->declarations);
    strings_free(&survey->undeclared_names);
    ledger_free(&survey->link_targets);
}

/* The first declaration whose source is not before `path`. */
static size_t find_declaration(const struct survey *survey, const char *path)
{
    size_t low = 0;
    for (size_t high = survey->count; low < high;) {
        size_t middle = (low + high) / 2;
        if (strcmp(survey->declarations[middle].route->source.path, path) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static enum standing standing_in(struct job *job, const struct declaration *declaration,
                                 const char *path, const struct stat *status)
{
    const struct route *route = declaration->route;
    bool is_root = text_equal(path, route->source.path);
    /* A link that the rule names is followed, and may lead to a directory. */
    if (is_root && S_ISLNK(status->st_mode))
        return declaration->undelivered ? UNDELIVERED : DISPENSABLE;
    /* Finding a single file's exact destination would touch it, and it may hang. */
    AUTO_FREE char *destination =
        is_root ? text_copy(route->target.path) : route_destination(route, path, false);
    if (!destination)
        return UNDECLARED;
    if (!declaration->undelivered)
        return DISPENSABLE;
    /* What an unfinished rule did send stays too, so that a copy of the kept outputs is whole. */
    uint64_t key = stamp_key(route, destination);
    if (journal_get(&job->journal, TABLE_INPUTS, key) != stamp_of(status))
        return stamp_is_at(&job->journal, key, status) ? ANCHOR : UNDELIVERED;
    return is_root || selection_is_glob(&route->selection) ? ANCHOR : DISPENSABLE;
}

/* Asks the rules rooted at the path and at each directory above it. */
static enum standing standing_of(const struct survey *survey, const char *path,
                                 const struct stat *status)
{
    enum standing strongest = UNDECLARED;
    size_t shortest = strlen(survey->job->stage_dir);
    AUTO_FREE char *root = text_copy(path);
    for (; strlen(root) >= shortest; *strrchr(root, '/') = '\0')
        for (size_t i = find_declaration(survey, root);
             i < survey->count && text_equal(survey->declarations[i].route->source.path, root);
             i++) {
            enum standing standing =
                standing_in(survey->job, &survey->declarations[i], path, status);
            strongest = standing > strongest ? standing : strongest;
        }
    return strongest;
}

static bool leads_to_output(const struct survey *survey, const char *link)
{
    AUTO_FREE char *inside = text_format("%s/", link);
    for (size_t i = find_declaration(survey, inside);
         i < survey->count && text_starts(survey->declarations[i].route->source.path, inside); i++)
        if (survey->declarations[i].undelivered)
            return true;
    return false;
}

static bool is_new(const struct survey *survey, const struct stat *status)
{
    struct journal *journal = &survey->job->journal;
    return !journal_get(journal, TABLE_INPUTS, stamp_of(status)) &&
           stamp_nanoseconds(status->st_ctim) > journal->facts[FACT_SCRIPT_STARTED];
}

/* A link within a tree arrives as a link, or not at all. Only a store gets the file behind it. */
static void note_link(struct survey *survey, const char *link)
{
    bool is_copied = false;
    bool is_within = false;
    for (size_t i = 0; i < survey->count; i++) {
        const struct route *route = survey->declarations[i].route;
        const char *name = path_below(route->source.path, link);
        is_within |= name && *name;
        is_copied |=
            name && (route->target.scheme == SCHEME_FILE || rule_option(route->rule, OPTION_PACK));
    }
    AUTO_FREE char *root = path_resolve(survey->job->stage_dir, NULL);
    AUTO_FREE char *target = path_resolve(link, NULL);
    const char *name = path_below(root, target);
    if (name && is_within && (is_copied || path_is_directory(target)))
        ledger_put(&survey->link_targets, text_hash(name, strlen(name), 0), true);
}

static enum tree_action find_linked(void *context, const char *path, const struct stat *status)
{
    struct survey *survey = context;
    if (!S_ISREG(status->st_mode) || !is_new(survey, status) ||
        standing_of(survey, path, status) != UNDECLARED)
        return TREE_ENTER;
    const char *name = path_below(survey->job->stage_dir, path);
    for (size_t length = strlen(name); length > 0; length--)
        if (!name[length] || name[length] == '/')
            survey->links_to_undeclared |=
                ledger_get(&survey->link_targets, text_hash(name, length, 0));
    return TREE_LEAVE;
}

static bool was_delivered_whole(const struct survey *survey, const char *directory)
{
    size_t first = find_declaration(survey, directory);
    if (survey->has_undelivered_rules || first == survey->count)
        return false;
    const struct route *route = survey->declarations[first].route;
    return text_equal(route->source.path, directory) && !selection_is_glob(&route->selection) &&
           route->selection.include.count == 0 && route->selection.exclude.count == 0;
}

static enum tree_action count(void *context, const char *path, const struct stat *status)
{
    struct survey *survey = context;
    if (S_ISDIR(status->st_mode) && was_delivered_whole(survey, path))
        return TREE_SKIM;
    if (!S_ISREG(status->st_mode) && !S_ISLNK(status->st_mode))
        return TREE_ENTER;
    enum standing standing = standing_of(survey, path, status);
    if (standing == UNDELIVERED || (S_ISLNK(status->st_mode) && leads_to_output(survey, path))) {
        survey->undelivered_files++;
        survey->undelivered_bytes += (uint64_t)status->st_size;
        survey->has_links |= S_ISLNK(status->st_mode);
    } else if (standing != UNDECLARED && S_ISLNK(status->st_mode)) {
        note_link(survey, path);
    } else if (standing == UNDECLARED && is_new(survey, status)) {
        if (survey->undeclared_files++ < NAMES_SHOWN)
            strings_add(&survey->undeclared_names, path_below(survey->job->stage_dir, path));
    }
    return TREE_LEAVE;
}

static enum keep decide(const struct survey *survey, bool saw_all)
{
    const uint64_t *facts = survey->job->journal.facts;
    /* When an output is missing, the results are often there under another name. */
    if (survey->has_links || survey->links_to_undeclared || facts[FACT_LOG_SPARED] ||
        (survey->has_undelivered_rules && !saw_all) ||
        (facts[FACT_OUTPUT_MISSING] && !facts[FACT_COMPLETE] && survey->undeclared_files > 0))
        return KEEP_EVERYTHING;
    bool can_finish = facts[FACT_VERDICT] == VERDICT_SUCCESS && !facts[FACT_COMPLETE] &&
                      !facts[FACT_OUTPUT_MISSING];
    /* Recovery needs every node, and one that is alone cannot tell whether it will be wanted. */
    bool may_be_needed = survey->job->is_alone && survey->has_undelivered_rules;
    return survey->undelivered_files > 0 || can_finish || may_be_needed ? KEEP_DECLARED
                                                                        : KEEP_NOTHING;
}

enum keep stock_take(struct job *job)
{
    if (!job->journal.facts[FACT_SCRIPT_STARTED])
        return KEEP_NOTHING;
    struct survey survey;
    survey_init(&survey, job);
    bool saw_all = tree_visit(job->stage_dir, count, &survey);
    if (survey.undeclared_files > 0 && survey.link_targets.count > 0)
        tree_visit(job->stage_dir, find_linked, &survey);
    if (survey.links_to_undeclared)
        message("a link among the outputs leads to files that no rule declared");
    enum keep keep = decide(&survey, saw_all);
    AUTO_FREE char *names = strings_join(&survey.undeclared_names, ", ");
    if (survey.undeclared_files > 0)
        message("%s %s that no rule declared: %s%s",
                keep == KEEP_EVERYTHING ? "keeping" : "removing",
                units_files(survey.undeclared_files).text, names,
                survey.undeclared_files > NAMES_SHOWN ? ", ..." : "");
    if (survey.undelivered_files > 0)
        message("not delivered%s%s: %s, %s", job->is_alone ? " from " : "",
                job->is_alone ? job->node : "", units_files(survey.undelivered_files).text,
                units_size(survey.undelivered_bytes).text);
    survey_free(&survey);
    journal_set(&job->journal, FACT_KEEP, keep);
    return keep;
}

bool stock_has_undeclared(struct job *job)
{
    struct survey survey;
    survey_init(&survey, job);
    tree_visit(job->stage_dir, count, &survey);
    survey_free(&survey);
    return survey.undeclared_files > 0;
}

static enum tree_action prune(void *context, const char *path, const struct stat *status)
{
    if (S_ISDIR(status->st_mode))
        return TREE_ENTER;
    return standing_of(context, path, status) >= ANCHOR ? TREE_LEAVE : TREE_REMOVE;
}

void stock_prune(struct job *job)
{
    if (job->journal.facts[FACT_KEEP] != KEEP_DECLARED)
        return;
    struct survey survey;
    survey_init(&survey, job);
    tree_visit(job->stage_dir, prune, &survey);
    survey_free(&survey);
}
