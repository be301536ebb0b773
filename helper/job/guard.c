#include "job/guard.h"

#include "common/path.h"
#include "job/delivery.h"
#include "job/marker.h"
#include "job/output.h"
#include "job/stamp.h"
#include "transfer/probe.h"
#include "transfer/twin.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

static uint64_t began_milliseconds(const struct job *job)
{
    return strtoull(job->writer, NULL, 10);
}

static int check_object(struct job *job, const struct route *route, const char *key, bool *later,
                        struct error *error)
{
    struct object object;
    if (probe_stat(&job->engine, route, key, &object, error) < 0)
        return error->kind == ERROR_ABSENT ? 0 : -1;
    /* What another node of this attempt sent counts only if we could not compare our copies. */
    uint64_t began = strtoull(object.writer, NULL, 10);
    if (*object.writer)
        *later =
            began > began_milliseconds(job) || (began == began_milliseconds(job) && job->is_alone &&
                                                !text_equal(object.writer, job->writer));
    else
        *later = (uint64_t)object.modified > began_milliseconds(job) / 1000;
    return 0;
}

/* An archive is made as it is sent, so only its time tells. */
static bool is_our_copy(const char *path, const struct stat *status, const struct entry *ours)
{
    if (ours->is_archive)
        return stamp_nanoseconds(status->st_mtim) == stamp_date_of_copy(ours);
    AUTO_FREE char *original =
        ours->kind == ENTRY_LINK ? text_copy(ours->source) : path_resolve(ours->source, NULL);
    return twin_is_at(path, original);
}

/* `ours` is what we would put there, if anything. */
static int check_file(struct job *job, const struct route *route, const char *path,
                      const struct entry *ours, bool *later, struct error *error)
{
    struct stat status;
    if (lstat(path, &status) < 0)
        return errno == ENOENT || errno == ENOTDIR ? 0
                                                   : error_system(error, "cannot look at %s", path);
    uint64_t since = began_milliseconds(job) * 1000000;
    uint64_t ours_until = job->journal.facts[FACT_LAST_WRITE];
    if (journal_get(&job->journal, TABLE_DELIVERED, stamp_key(route, path)) && ours_until > since)
        since = ours_until;
    *later = !S_ISDIR(status.st_mode) && stamp_nanoseconds(status.st_ctim) > since &&
             !(ours && is_our_copy(path, &status, ours));
    return 0;
}

static int check(struct job *job, const struct route *route, const char *path,
                 const struct entry *ours, struct error *error)
{
    bool later = false;
    if ((route->target.scheme == SCHEME_FILE ? check_file(job, route, path, ours, &later, error)
                                             : check_object(job, route, path, &later, error)) < 0)
        return -1;
    AUTO_FREE char *url = location_url(&route->target, path);
    return later ? error_set(error, "%s was written by a later attempt%s, and is not replaced", url,
                             job->is_alone ? " or another node" : "")
                 : 0;
}

int guard_inspect(const struct output *output, const struct output_file *file, struct error *error)
{
    const struct entry *entry = file->entry;
    if (file->delivered || entry->kind == ENTRY_DIRECTORY)
        return 0;
    return check(output->job, &output->job->routes[output->rule], entry->target, entry, error);
}

int guard_check(struct job *job, bool lenient, struct error *error)
{
    AUTO_FREE bool *due = memory_new(job->route_count);
    bool any = job->journal.facts[FACT_VERDICT] == VERDICT_SUCCESS;
    for (size_t i = 0; i < job->route_count; i++)
        any |= due[i] = delivery_is_pending(job, i);
    const struct route *marker = job_marker(job);
    int result = 0;
    if (any && marker && !marker_is_own(job))
        result = check(job, marker, marker->target.path, NULL, error);
    for (size_t i = 0; i < job->route_count; i++) {
        struct output output = {job, i, due, .may_be_absent = true, .inspect = guard_inspect};
        bool absent;
        if (due[i] && (result == 0 || (lenient && error->kind == ERROR_DENIED)))
            result = output_run(&output, &absent, error);
    }
    if (result == 0 || error->kind != ERROR_DENIED)
        return result;
    return lenient ? 0 : error_prefix(error, "cannot rule out a later attempt");
}
