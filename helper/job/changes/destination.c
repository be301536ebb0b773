#include "job/changes/destination.h"

#include "common/clock.h"
#include "engine/target_ops.h"
#include "fs/digest.h"
#include "fs/link_text.h"
#include "job/changes/destination_key.h"
#include "job/state/attempt_id.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/param.h>
#include <sys/xattr.h>
#include <unistd.h>

#define NANOSECONDS 1000000000

static int begin_digest(void *hasher, const struct object *object, struct error *error)
{
    (void)object, (void)error;
    hasher_start(hasher, DIGEST_ALGORITHM);
    return 0;
}

static int add_to_digest(void *hasher, const char *bytes, size_t length, struct error *error)
{
    (void)error;
    hasher_add(hasher, bytes, length);
    return 0;
}

static int read_digest(struct job *job, const struct destination *found, uint64_t *digest,
                       struct error *error)
{
    if (route_remote(found->route)->scheme == SCHEME_FILE) {
        *digest = digest_of(found->path, S_ISLNK(found->mode), DIGEST_WHOLE);
        return *digest ? 0 : error_system(error, "cannot read %s", found->path);
    }
    struct hasher hasher;
    hasher_start(&hasher, DIGEST_ALGORITHM);
    struct receiver receiver = {begin_digest, add_to_digest, &hasher};
    int result = target_read(&job->engine, found->route, "compare", found->path, &receiver, error);
    *digest = digest_finish(&hasher);
    return result;
}

uint64_t destination_version(uint64_t key, uint64_t size, uint64_t modified)
{
    return text_hash((uint64_t[]){size, modified / NANOSECONDS}, 2 * sizeof(uint64_t), key);
}

/* In TABLE_KNOWN: one more than the inode of a file that we have begun to append to. */
static uint64_t appending_key(const struct route *route, const char *path)
{
    return text_hash("+", 1, destination_key(route, path));
}

/* A file system may keep fewer digits of a time than it was given. */
static bool is_same_time(uint64_t found, uint64_t given)
{
    for (uint64_t tick = 1; tick <= NANOSECONDS; tick *= 10)
        if (found == given - given % tick)
            return true;
    return false;
}

static uint64_t nanoseconds_of(struct statx_timestamp time)
{
    return clock_to_nanoseconds((struct timespec){time.tv_sec, time.tv_nsec});
}

/*
 * The time at which our script wrote a file tells it from another job's, even after a chmod. A time
 * that the script copied or made up could be anybody's, so then no later change is accepted.
 */
static bool has_attributes(const struct journal *journal, const struct baseline *baseline,
                           const struct statx *status)
{
    bool could_be_anybodys =
        baseline->is_delivered && journal_field(journal, FIELD_CLOSED) &&
        baseline->modified <= journal_field(journal, FIELD_SCRIPT_STARTED) &&
        nanoseconds_of(status->stx_ctime) > journal_field(journal, FIELD_CLOSED);
    return status->stx_size == baseline->size && !could_be_anybodys &&
           is_same_time(nanoseconds_of(status->stx_mtime), baseline->modified);
}

/* NFS would answer from its cache, and hide another machine's write. */
static int read_status(const char *path, int flags, struct statx *status)
{
    return statx(AT_FDCWD, path, flags | AT_STATX_FORCE_SYNC, STATX_BASIC_STATS | STATX_BTIME,
                 status);
}

bool destination_begin_append(struct job *job, const struct route *route, const char *path,
                              const struct baseline *baseline)
{
    struct statx status;
    if (read_status(path, AT_SYMLINK_NOFOLLOW, &status) < 0 || !S_ISREG(status.stx_mode) ||
        status.stx_nlink != 1 || status.stx_uid != getuid() ||
        !has_attributes(&job->journal, baseline, &status))
        return false;
    journal_put(&job->journal, TABLE_KNOWN, appending_key(route, path), status.stx_ino + 1);
    journal_flush(&job->journal);
    return true;
}

void destination_end_append(struct job *job, const struct route *route, const char *path)
{
    if (journal_get(&job->journal, TABLE_KNOWN, appending_key(route, path)))
        journal_put(&job->journal, TABLE_KNOWN, appending_key(route, path), 0);
}

static int look_at_file(struct job *job, const struct baseline *baseline, struct destination *found,
                        struct error *error)
{
    struct statx status;
    int result = read_status(found->path, AT_SYMLINK_NOFOLLOW, &status);
    /* A link may have been staged in as the file that it leads to. */
    if (result == 0 && S_ISLNK(status.stx_mode) && baseline && !baseline->is_delivered &&
        !(baseline->flags & BASELINE_LINK))
        result = read_status(found->path, 0, &status);
    if (result < 0)
        return errno == ENOENT || errno == ENOTDIR || errno == ELOOP
                   ? 0
                   : error_system(error, "cannot look at %s", found->path);

    const struct journal *journal = &job->journal;
    uint64_t modified = nanoseconds_of(status.stx_mtime);
    found->size = status.stx_size;
    found->mode = status.stx_mode;
    found->modified = modified;
    found->written = nanoseconds_of(status.stx_ctime);
    /* While our script ran, a change of no more than the mode may have been its own. */
    uint64_t began = attempt_id_began(job->identity.attempt_id);
    uint64_t born = status.stx_mask & STATX_BTIME ? nanoseconds_of(status.stx_btime) : 0;
    found->is_recent = !S_ISDIR(status.stx_mode) && found->written > began &&
                       (MAX(modified, born) > began ||
                        found->written > (journal_field(journal, FIELD_SCRIPT_ENDED) ?: journal_field(journal, FIELD_CLOSED) ?: UINT64_MAX));

    uint64_t version =
        destination_version(destination_key(found->route, found->path), found->size, modified);
    bool is_half_appended =
        journal_get(&job->journal, TABLE_KNOWN, appending_key(found->route, found->path)) ==
        status.stx_ino + 1;
    found->finding = baseline && (is_half_appended || has_attributes(journal, baseline, &status))
                         ? FOUND_KNOWN
                     : u64_map_get(&job->tracking.copied, version)      ? FOUND_COPIED
                     : journal_get(&job->journal, TABLE_KNOWN, version) ? FOUND_KNOWN
                                                                        : FOUND_OTHER;
    return 0;
}

static int look_at_object(struct job *job, const struct baseline *baseline,
                          struct destination *found, struct error *error)
{
    struct object object;
    if (target_stat(&job->engine, found->route, found->path, &object, error) < 0)
        return error->kind == ERROR_ABSENT ? 0 : -1;

    found->size = object.size;
    found->mode = S_IFREG;
    text_fit(found->attempt_id, sizeof(found->attempt_id), object.attempt_id);
    /* An object's own time is in whole seconds. */
    found->written = *object.attempt_id ? attempt_id_began(object.attempt_id)
                                        : (uint64_t)object.modified * NANOSECONDS;
    found->is_recent = found->written >= attempt_id_began(job->identity.attempt_id);

    enum authorship author = attempt_id_compare(job, object.attempt_id);
    bool is_input = baseline && baseline->version && strstr(object.version, baseline->version);
    found->finding = is_input || author == AUTHOR_THIS_ATTEMPT ? FOUND_KNOWN
                     : author == AUTHOR_OWN_COPY               ? FOUND_COPIED
                                                               : FOUND_OTHER;
    return 0;
}

int destination_look(struct job *job, const struct route *route, const char *path,
                     const struct baseline *baseline, struct destination *found,
                     struct error *error)
{
    if (baseline && (baseline->flags & BASELINE_REMOVED))
        baseline = NULL;
    /* The credentials that read an input may look at it, even if the output's may not. */
    if (baseline && baseline->input_rule)
        route = &job->plan.routes[baseline->input_rule - 1];
    *found = (struct destination){route, path};
    bool is_file = route_remote(route)->scheme == SCHEME_FILE;
    if ((is_file ? look_at_file : look_at_object)(job, baseline, found, error) < 0)
        return -1;
    if (found->finding != FOUND_OTHER || !baseline || !baseline->digest ||
        found->size != baseline->size || S_ISDIR(found->mode))
        return 0;

    /* It may only have been touched, or written again as it was. */
    uint64_t digest;
    if (read_digest(job, found, &digest, error) < 0)
        return -1;
    found->finding = digest == baseline->digest ? FOUND_KNOWN : FOUND_OTHER;
    return 0;
}

int destination_equals(struct job *job, const struct destination *found, const char *source,
                       const char *link_text, struct error *error)
{
    struct stat status;
    if (link_text) {
        AUTO_FREE char *text = link_text_read(found->path);
        return text_equal(text, link_text);
    }
    if (!S_ISREG(found->mode) || stat(source, &status) < 0 || !S_ISREG(status.st_mode) ||
        (uint64_t)status.st_size != found->size)
        return 0;
    uint64_t digest;
    if (read_digest(job, found, &digest, error) < 0)
        return -1;
    return digest == digest_of(source, false, DIGEST_WHOLE);
}

bool destination_is_siblings(const struct job *job, struct destination *found)
{
    /* Where a file cannot name the attempt that wrote it, only its time tells. */
    uint64_t since = job->identity.attempt == 0 && job->plan.expanded.submitted
                         ? job->plan.expanded.submitted * NANOSECONDS
                         : attempt_id_began(job->identity.attempt_id);
    if (route_remote(found->route)->scheme == SCHEME_FILE &&
        lgetxattr(found->path, ATTEMPT_ID_ATTRIBUTE, found->attempt_id,
                  sizeof(found->attempt_id) - 1) < 0 &&
        (errno == ENOTSUP || S_ISLNK(found->mode)))
        return found->written > since;
    return attempt_id_compare(job, found->attempt_id) == AUTHOR_SIBLING;
}
