#include "job/retention/file_status.h"

#include "job/changes/baseline.h"
#include "job/changes/destination_key.h"
#include "job/journal/fingerprint.h"
#include "job/state/due.h"

#include <stdlib.h>
#include <string.h>

struct declaration {
    const struct route *route;
    bool undelivered;
    bool is_pending; /* so `sstage recover` may yet compare all its files with the destination */
};

static int by_source(const void *left, const void *right)
{
    return strcmp(((const struct declaration *)left)->route->source.path,
                  ((const struct declaration *)right)->route->source.path);
}

void file_status_init(struct output_rules *rules, struct job *job)
{
    const struct journal *journal = &job->journal;
    bool succeeded = journal_field(journal, FIELD_VERDICT) == VERDICT_SUCCESS &&
                     journal_field(journal, FIELD_COMPLETE);
    *rules = (struct output_rules){.job = job, .succeeded = succeeded};
    for (size_t i = 0; i < job->plan.count; i++) {
        const struct route *route = &job->plan.routes[i];
        if (route->rule->kind != RULE_OUT)
            continue;
        bool undelivered = !succeeded && !journal_get(&job->journal, TABLE_RULES, i);
        rules->has_undelivered_rules |= undelivered;
        route_read_list(route, &(struct error){0});
        if (route->selection.list && (undelivered || succeeded))
            strings_add(&rules->lists, file_list_path(route->selection.list));
        *ARRAY_APPEND(rules->declarations, rules->count) =
            (struct declaration){route, undelivered, due_is_pending(&job->plan, &job->journal, i)};
    }
    if (rules->declarations)
        qsort(rules->declarations, rules->count, sizeof(struct declaration), by_source);
}

void file_status_free(struct output_rules *rules)
{
    free(rules->declarations);
    strings_free(&rules->lists);
}

/* The first declaration whose source is not before `path`. */
static size_t find_declaration(const struct output_rules *rules, const char *path)
{
    size_t low = 0;
    for (size_t high = rules->count; low < high;) {
        size_t middle = (low + high) / 2;
        if (strcmp(rules->declarations[middle].route->source.path, path) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static enum file_status file_status_in(struct journal *journal,
                                       const struct declaration *declaration, const char *path,
                                       const struct stat *status)
{
    const struct route *route = declaration->route;
    bool is_root = text_equal(path, route->source.path);
    /* A link that the rule names is followed, and may lead to a directory. */
    if (is_root && S_ISLNK(status->st_mode))
        return declaration->undelivered ? FILE_UNDELIVERED : FILE_DISPENSABLE;
    /* Finding a single file's exact destination would touch it, and it may hang. */
    AUTO_FREE char *destination =
        is_root ? text_copy(route->target.path) : route_destination(route, path, false);
    /* A list that is missing or bad may yet be mended, and name any file. */
    if (!destination)
        return declaration->undelivered && route->selection.list &&
                       !file_list_hash(route->selection.list)
                   ? FILE_UNDELIVERED
                   : FILE_UNDECLARED;
    if (!declaration->undelivered)
        return FILE_DISPENSABLE;
    /* What an unfinished rule did send stays too, so that a copy of the kept outputs is whole. */
    uint64_t key = destination_key(route, destination);
    bool is_input = journal_get(journal, TABLE_INPUTS, key) == fingerprint_of(status);
    if (!(is_input || fingerprint_is_at(journal, key, status)) ||
        !baseline_fingerprint_holds(journal, path, status))
        return FILE_UNDELIVERED;
    return is_input && !declaration->is_pending ? FILE_DISPENSABLE : FILE_NEEDED_BY_RULE;
}

/* Asks the rules rooted at the path and at each directory above it. */
enum file_status file_status_of(const struct output_rules *rules, const char *path,
                                const struct stat *status)
{
    enum file_status strongest = FILE_UNDECLARED;
    if (strings_contain(&rules->lists, path))
        strongest = rules->succeeded ? FILE_DISPENSABLE : FILE_NEEDED_BY_RULE;
    size_t shortest = strlen(rules->job->identity.stage_dir);
    AUTO_FREE char *root = text_copy(path);
    for (; strlen(root) >= shortest; *strrchr(root, '/') = '\0')
        for (size_t i = find_declaration(rules, root);
             i < rules->count && text_equal(rules->declarations[i].route->source.path, root); i++) {
            enum file_status file_status =
                file_status_in(&rules->job->journal, &rules->declarations[i], path, status);
            strongest = file_status > strongest ? file_status : strongest;
        }
    return strongest;
}

bool file_status_leads_to_output(const struct output_rules *rules, const char *link)
{
    AUTO_FREE char *inside = text_format("%s/", link);
    for (size_t i = find_declaration(rules, inside);
         i < rules->count && text_starts(rules->declarations[i].route->source.path, inside); i++)
        if (rules->declarations[i].undelivered)
            return true;
    return false;
}

bool file_status_is_outside_rules(const struct output_rules *rules, const char *directory)
{
    AUTO_FREE char *path = text_format("%s/", directory);
    for (size_t i = 0; i < rules->lists.count; i++)
        if (text_starts(rules->lists.items[i], path))
            return false;
    size_t next = find_declaration(rules, path);
    if (next < rules->count && text_starts(rules->declarations[next].route->source.path, path))
        return false;
    while (strlen(path) > strlen(rules->job->identity.stage_dir)) {
        *strrchr(path, '/') = '\0';
        next = find_declaration(rules, path);
        if (next < rules->count && text_equal(rules->declarations[next].route->source.path, path))
            return false;
    }
    return true;
}

bool file_status_is_delivered_whole(const struct output_rules *rules, const char *directory)
{
    size_t first = find_declaration(rules, directory);
    if (rules->has_undelivered_rules || first == rules->count)
        return false;
    const struct route *route = rules->declarations[first].route;
    return text_equal(route->source.path, directory) && !selection_picks(&route->selection) &&
           route->selection.exclude.count == 0;
}
