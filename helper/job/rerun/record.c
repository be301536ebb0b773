#include "job/rerun/record.h"

#include "common/clock.h"
#include "common/io.h"
#include "common/message.h"
#include "common/path.h"
#include "common/plugin_protocol.h"
#include "engine/move/upload.h"
#include "engine/target/atomic_write.h"
#include "engine/target/unfinished.h"
#include "engine/target_ops.h"
#include "plan/url.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

/* The number is the format's. */
#define NAME_START "cp-1-"
#define MOST_RECORDS 100
#define SECONDS_IN_A_DAY 86400
/* Its note is "parts PLACE VERSION SESSION TARGET URL", with no URL on a file system. */
#define SESSION_START "parts "

struct session {
    uint64_t place;
    uint64_t version;
    char *name;
    char *target;
    char *url;
};

static uint64_t hash_text(const char *text, uint64_t seed)
{
    text = text ?: "";
    return text_hash(text, strlen(text) + 1, seed);
}

static uint64_t hash_bucket(const struct location *location, uint64_t seed)
{
    return hash_text(location->bucket, seed + location->scheme);
}

static char *choose_directory(const struct route *route)
{
    const char *stage_dir = text_from_environment(STAGE_DIR_VARIABLE);
    /* What is copied into a job's scratch ends with the job, and so does its record. */
    if (stage_dir && route->target.scheme == SCHEME_FILE &&
        path_below(stage_dir, route->target.path)) {
        AUTO_FREE char *job_directory = path_parent(stage_dir);
        return path_join(job_directory, "reruns");
    }
    const char *state = text_from_environment("XDG_STATE_HOME");
    if (state && *state == '/')
        return path_join(state, "sstage");
    const char *home = path_home();
    return home && *home == '/' ? path_join(home, ".local/state/sstage") : NULL;
}

int record_init(struct record *record, struct engine *engine, const struct route *route,
                struct error *error)
{
    *record = (struct record){engine, route, .directory = choose_directory(route)};
    journal_init(&record->journal);
    const struct location *remote = route_remote(route);
    if (remote->scheme != SCHEME_FILE) {
        const struct store *store = registry_open(&engine->stores, remote, route->rule, error);
        if (!store)
            return -1;
        record->place =
            hash_bucket(remote, hash_text(store->endpoint, hash_text(store->account, 0)));
    }
    uint64_t key = hash_text(route->source.path, hash_bucket(&route->source, record->place));
    key = hash_text(route->target.path, hash_bucket(&route->target, key));
    key = hash_text(rule_option(route->rule, OPTION_SHA256), key);
    AUTO_FREE char *glob =
        selection_is_glob(&route->selection) ? rule_describe_selection(route->rule) : NULL;
    if (record->directory)
        record->path =
            text_format("%s/" NAME_START "%016" PRIx64, record->directory, hash_text(glob, key));
    return 0;
}

/* A home directory that is missing is not ours to make. */
static void make_directory(const char *path)
{
    if (mkdir(path, S_IRWXU) == 0 || errno != ENOENT)
        return;
    AUTO_FREE char *parent = path_parent(path);
    if (*parent && !text_equal(parent, path_home()))
        make_directory(parent);
    mkdir(path, S_IRWXU);
}

static bool is_private(const struct stat *status)
{
    return status->st_uid == geteuid() && !(status->st_mode & (S_IWGRP | S_IWOTH));
}

bool record_open(struct record *record)
{
    struct stat directory;
    make_directory(record->directory);
    record->journal.trusts_other_boots = true;
    /* Whoever had the lock before us may have removed the file. */
    record->is_open = stat(record->directory, &directory) == 0 && is_private(&directory) &&
                      journal_open(&record->journal, record->path, &(struct error){0}) == 0 &&
                      fstat(record->journal.fd, &record->status) == 0 &&
                      record->status.st_nlink > 0;
    if (!record->is_open)
        io_close(&record->journal.fd);
    return record->is_open;
}

static uint64_t session_key(const char *target)
{
    return hash_text(target, 0);
}

static void note_session(struct record *record, const char *target, uint64_t version,
                         const char *session)
{
    const struct location *location = &record->route->target;
    AUTO_BUFFER struct buffer note = {0};
    if (*session) {
        AUTO_FREE char *url =
            location->scheme == SCHEME_FILE ? NULL : location_url(location, target);
        buffer_add_text(&note, SESSION_START);
        buffer_add_hex_fields(&note, (uint64_t[]){record->place, version}, 2);
        const char *texts[] = {session, target, url ?: ""};
        for (size_t i = 0; i < COUNT_OF(texts); i++) {
            url_add_encoded(&note, texts[i], true);
            buffer_add_char(&note, ' ');
        }
    }
    AUTO_FREE char *before = journal_recall(&record->journal, session_key(target));
    if (!text_equal(before ?: "", buffer_text(&note)))
        journal_remember(&record->journal, session_key(target), buffer_text(&note));
}

static void session_free(struct session *session)
{
    free(session->name);
    free(session->target);
    free(session->url);
}

#define AUTO_SESSION __attribute__((cleanup(session_free)))

static bool read_session(const char *note, struct session *session)
{
    AUTO_STRINGS struct strings words = {0};
    if (note && text_starts(note, SESSION_START))
        strings_split(&words, note + strlen(SESSION_START), " ");
    if (words.count < 4)
        return false;
    *session =
        (struct session){strtoull(words.items[0], NULL, 16), strtoull(words.items[1], NULL, 16),
                         url_decode(words.items[2]), url_decode(words.items[3]),
                         words.items[4] ? url_decode(words.items[4]) : NULL};
    return session->name && session->target;
}

/* Only this command's own bucket is asked, since its credentials may be for no other. */
static void discard(struct record *record, const struct session *session)
{
    struct error error;
    if (!session->url) {
        AUTO_FREE char *file = unfinished_file(session->name);
        if (file && atomic_write_is_temporary(path_name(file)))
            unlink(file);
    } else if (session->place != record->place ||
               target_discard_parts(record->engine, record->route, session->target, session->name,
                                    &error) < 0) {
        message("an interrupted copy to %s left the upload %s; its parts may be charged for until "
                "you or a lifecycle rule abort it",
                session->url, upload_id_of_session(session->name));
    }
    note_session(record, session->target, 0, "");
}

void record_put_session(struct record *record, const char *target, uint64_t version,
                        const char *session)
{
    AUTO_FREE char *note = journal_recall(&record->journal, session_key(target));
    AUTO_SESSION struct session before = {0};
    if (read_session(note, &before) &&
        (before.version != version || (*session && !text_equal(before.name, session))))
        discard(record, &before);
    note_session(record, target, version, session);
}

char *record_get_session(struct record *record, const char *target, uint64_t version)
{
    AUTO_FREE char *note = journal_recall(&record->journal, session_key(target));
    AUTO_SESSION struct session session = {0};
    if (!read_session(note, &session))
        return NULL;
    if (session.version == version)
        return text_copy(session.name);
    discard(record, &session);
    return NULL;
}

/* Returns how many sessions have parts left. `act` may be NULL. */
static size_t visit_sessions(struct record *record,
                             void (*act)(struct record *record, const struct session *session))
{
    AUTO_STRINGS struct strings notes = {0};
    journal_list_notes(&record->journal, SESSION_START, &notes);
    size_t count = 0;
    for (size_t i = 0; i < notes.count; i++) {
        AUTO_SESSION struct session session = {0};
        AUTO_FREE char *latest = read_session(notes.items[i], &session)
                                     ? journal_recall(&record->journal, session_key(session.target))
                                     : NULL;
        if (!latest || !text_equal(latest, notes.items[i]))
            continue;
        AUTO_FREE char *file = session.url ? NULL : unfinished_file(session.name);
        count += !file || access(file, F_OK) == 0;
        if (act)
            act(record, &session);
    }
    return count;
}

size_t record_count_sessions(struct record *record)
{
    return visit_sessions(record, NULL);
}

void record_remove(struct record *record)
{
    visit_sessions(record, discard);
    unlink(record->path);
}

struct aged {
    const char *name;
    double written;
};

static int compare_newest_first(const void *left, const void *right)
{
    double first = ((const struct aged *)left)->written;
    double second = ((const struct aged *)right)->written;
    return (first < second) - (first > second);
}

void record_remove_expired(const struct record *own)
{
    AUTO_STRINGS struct strings names = {0};
    io_list_directory(own->directory, &names);
    AUTO_FREE struct aged *all = memory_new((names.count + 1) * sizeof(*all));
    size_t count = 0;
    for (size_t i = 0; i < names.count; i++) {
        AUTO_FREE char *path = path_join(own->directory, names.items[i]);
        struct stat status;
        if (text_starts(names.items[i], NAME_START) && !text_equal(path, own->path) &&
            lstat(path, &status) == 0)
            all[count++] = (struct aged){names.items[i], clock_seconds(status.st_mtim)};
    }
    qsort(all, count, sizeof(*all), compare_newest_first);
    for (size_t i = 0; i < count; i++) {
        if (i + 1 < MOST_RECORDS && clock_wall() - all[i].written < RECORD_DAYS * SECONDS_IN_A_DAY)
            continue;
        struct record other = {own->engine, own->route, own->place, text_copy(own->directory),
                               path_join(own->directory, all[i].name)};
        journal_init(&other.journal);
        if (record_open(&other))
            record_remove(&other);
        record_free(&other);
    }
}

void record_free(struct record *record)
{
    journal_close(&record->journal);
    free(record->directory);
    free(record->path);
}
