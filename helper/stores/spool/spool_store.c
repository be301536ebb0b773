/*
 * Stands in for a store in a job whose transfers run as jobs of their own. It reads what was
 * fetched to the spool, and leaves there what is to be delivered.
 */
#include "common/io.h"
#include "common/path.h"
#include "stores/open.h"
#include "stores/spool/spool_index.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define STEP (256 * KIB)
#define KEYS_IN_A_PAGE 1000
#define ID_SIZE 25

struct spool_store {
    struct store store;
    struct spool_index *index; /* shared by all the stores of a process */
    struct site_limits *site_limits;
    enum scheme scheme;
    uint64_t place;
    char *rule;
};

static pthread_mutex_t shared_lock = PTHREAD_MUTEX_INITIALIZER;
static struct spool_index *shared_index;
static size_t shared_users;

static char *key_of(const struct store *store, const char *key)
{
    const struct spool_store *spool = (const struct spool_store *)store;
    return spool_index_key(spool->place, spool->scheme, key);
}

static struct spool_index *index_of(const struct store *store)
{
    return ((const struct spool_store *)store)->index;
}

/* `path` is set to its file, if it has one. */
static int look_up(struct store *store, const char *key, struct object *object, char **path,
                   struct error *error)
{
    struct spool_index *index = index_of(store);
    AUTO_FREE char *full = key_of(store, key);
    pthread_mutex_lock(&index->lock);
    const struct spool_entry *entry = spool_index_find(index, full);
    bool exists = entry && !entry->is_removed;
    if (exists) {
        *object = (struct object){entry->size, entry->modified, .uploaded = entry->modified};
        text_fit(object->version, sizeof(object->version), entry->version);
        text_fit(object->attempt_id, sizeof(object->attempt_id), FIRST_OF(entry->attempt_id, ""));
        *path = entry->file ? path_join(index->submission, entry->file) : NULL;
    }
    pthread_mutex_unlock(&index->lock);
    struct stat status;
    if (*path && stat(*path, &status) == 0 && (status.st_mode & S_IXUSR))
        object->mode = status.st_mode & ACCESSPERMS;
    return exists ? 0 : error_set_kind(error, ERROR_ABSENT, "it was not there to be fetched");
}

static int stat_object(struct store *store, const char *key, struct object *object,
                       struct call *call)
{
    AUTO_FREE char *path = NULL;
    return look_up(store, key, object, &path, &call->error);
}

static int list(struct store *store, const char *prefix, struct page *page, struct call *call)
{
    (void)call;
    struct spool_index *index = index_of(store);
    AUTO_FREE char *start = key_of(store, prefix);
    AUTO_FREE char *from = text_copy(FIRST_OF(page->cursor, start));
    page_free(page);
    pthread_mutex_lock(&index->lock);
    for (const struct spool_entry *entry; !page->cursor &&
                                          (entry = spool_index_first_from(index, from)) &&
                                          text_starts(entry->key, start);) {
        const char *key = entry->key + strlen(start) - strlen(prefix);
        const char *slash = page->stops_at_directories ? strchr(key + strlen(prefix), '/') : NULL;
        if (slash)
            strings_take(&page->directories, text_slice(key, (size_t)(slash + 1 - key)));
        else
            *ARRAY_APPEND(page->entries, page->count) =
                (struct listed){text_copy(key), entry->size, text_copy(entry->version),
                                .modified = entry->modified};
        /* The first text that sorts after the directory, or after the key. */
        text_replace(&from,
                     slash ? text_format("%.*s%c", (int)(slash - entry->key), entry->key, '/' + 1)
                           : text_format("%s\1", entry->key));
        if (page->count + page->directories.count == KEYS_IN_A_PAGE)
            page->cursor = text_copy(from);
    }
    pthread_mutex_unlock(&index->lock);
    return 0;
}

/* A missing file is a fault of the spool, and says nothing of the object. */
static int fail_on_file(const char *verb, const char *path, struct error *error)
{
    error_system(error, "cannot %s %s in the spool", verb, path);
    error->kind = error->kind == ERROR_NO_SPACE ? ERROR_NO_SPACE : ERROR_FAILED;
    return -1;
}

static int pass_on(struct store *store, int fd, uint64_t offset, uint64_t length,
                   const struct receiver *receiver, struct call *call)
{
    AUTO_FREE char *block = memory_checked(malloc(MIN(length, STEP) + 1));
    for (size_t step; (step = MIN(length, STEP)) > 0; offset += step, length -= step) {
        site_limits_pace(((struct spool_store *)store)->site_limits, step, call->cancelled);
        if (call_check(call) < 0)
            return -1;
        ssize_t count = io_read_at(fd, block, step, offset);
        if (count < 0)
            return error_system(&call->error, "cannot read it");
        if ((size_t)count < step)
            return error_set_kind(&call->error, ERROR_CHANGED, "its file has become shorter");
        if (receiver->write(receiver->context, block, step, &call->error) < 0)
            return -1;
    }
    return 0;
}

static int get(struct store *store, const struct read_request *read,
               const struct receiver *receiver, struct call *call)
{
    struct object object = {0};
    AUTO_FREE char *path = NULL;
    if (look_up(store, read->key, &object, &path, &call->error) < 0)
        return -1;
    if (read->version && !strstr(object.version, read->version))
        return error_set_kind(&call->error, ERROR_CHANGED, "the object changed while it was read");
    AUTO_CLOSE int fd = path ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (path && fd < 0)
        return fail_on_file("read", path, &call->error);
    object.size = read->length ?: object.size;
    int answer = receiver->begin ? receiver->begin(receiver->context, &object, &call->error) : 0;
    return answer ? MIN(answer, 0) : pass_on(store, fd, read->offset, object.size, receiver, call);
}

static char *object_path(const struct store *store, const char *id)
{
    return text_format("%s/" SPOOL_OBJECTS "/%s", index_of(store)->task, id);
}

struct writing {
    int fd;
    uint64_t offset;
    struct hasher hasher;
    const char *path;
};

static int write_block(void *context, const char *bytes, size_t length, struct error *error)
{
    struct writing *writing = context;
    hasher_add(&writing->hasher, bytes, length);
    writing->offset += length;
    return io_write_at(writing->fd, bytes, length, writing->offset - length) < 0
               ? fail_on_file("write", writing->path, error)
               : 0;
}

/* As a store does, it refuses bytes that are not those of the checksum. */
static int write_payload(struct store *store, struct writing *writing,
                         const struct payload *payload, const struct checksum *checksum,
                         struct call *call)
{
    hasher_start(&writing->hasher, checksum->algorithm);
    int result = payload->bytes
                     ? write_block(writing, payload->bytes, payload->length, &call->error)
                     : pass_on(store, payload->fd, payload->offset, payload->length,
                               &(struct receiver){NULL, write_block, writing}, call);
    struct checksum actual = hasher_finish(&writing->hasher);
    if (result < 0)
        return -1;
    if (!checksum_matches(checksum, &actual, 1))
        return error_set_kind(&call->error, ERROR_TRANSIENT, "it changed while it was read");
    return fsync(writing->fd) < 0 && errno != EINVAL
               ? fail_on_file("write", writing->path, &call->error)
               : 0;
}

static int commit(struct store *store, const struct upload *upload, const char *id,
                  struct error *error)
{
    struct spool_index *index = index_of(store);
    struct object existing;
    if (upload->only_new && stat_object(store, upload->key, &existing, &(struct call){0}) == 0)
        return error_set_kind(error, ERROR_CHANGED, "it exists");
    AUTO_FREE char *key = key_of(store, upload->key);
    AUTO_FREE char *path = object_path(store, id);
    /* The file's own mode stands for the object's. */
    if ((upload->mode & S_IXUSR) && chmod(path, (upload->mode & ACCESSPERMS) | S_IRUSR) < 0)
        return fail_on_file("write", path, error);
    return spool_index_record(index,
                              (struct spool_entry){key, upload->size, time(NULL), (char *)id,
                                                   (char *)path_below(index->submission, path),
                                                   ((struct spool_store *)store)->rule,
                                                   (char *)upload->attempt_id},
                              error);
}

static int put_part(struct store *store, const struct upload *upload, unsigned number,
                    const struct payload *payload, const struct checksum *checksum,
                    struct call *call)
{
    AUTO_FREE char *path = object_path(store, upload->id);
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CLOEXEC);
    if (fd < 0)
        return errno == ENOENT ? error_set_kind(&call->error, ERROR_CHANGED, "its parts are gone")
                               : fail_on_file("write", path, &call->error);
    return write_payload(store,
                         &(struct writing){fd, (number - 1) * upload->part_size, .path = path},
                         payload, checksum, call);
}

static int create(struct store *store, char id[ID_SIZE], char **path, struct error *error)
{
    text_random(id, ID_SIZE);
    *path = object_path(store, id);
    int fd = open(*path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return fd < 0 ? fail_on_file("write", *path, error) : fd;
}

static int put(struct store *store, const struct upload *upload, unsigned number,
               const struct payload *payload, const struct checksum *checksum, char **receipt,
               struct call *call)
{
    if (number > 0) {
        int result = put_part(store, upload, number, payload, checksum, call);
        text_replace(receipt, text_copy(result == 0 ? "synced" : NULL));
        return result;
    }
    char id[ID_SIZE];
    AUTO_FREE char *path = NULL;
    AUTO_CLOSE int fd = create(store, id, &path, &call->error);
    if (fd < 0)
        return -1;
    struct upload whole = *upload;
    whole.size = payload->length;
    if (write_payload(store, &(struct writing){fd, .path = path}, payload, checksum, call) == 0)
        return commit(store, &whole, id, &call->error);
    unlink(path);
    return -1;
}

static int begin(struct store *store, struct upload *upload, struct call *call)
{
    char id[ID_SIZE];
    AUTO_FREE char *path = NULL;
    AUTO_CLOSE int fd = create(store, id, &path, &call->error);
    upload->id = fd < 0 ? NULL : text_copy(id);
    return fd < 0 ? -1 : 0;
}

static int finish(struct store *store, const struct upload *upload, char *const *receipts,
                  size_t count, struct call *call)
{
    (void)receipts, (void)count;
    AUTO_FREE char *path = object_path(store, upload->id);
    if (access(path, F_OK) < 0)
        return error_set_kind(&call->error, ERROR_CHANGED, "its parts are gone");
    return commit(store, upload, upload->id, &call->error);
}

/* An upload that was finished just before its process was killed is no longer ours to abort. */
static int abort_upload(struct store *store, const struct upload *upload, struct call *call)
{
    struct object object;
    AUTO_FREE char *path = object_path(store, upload->id);
    if (stat_object(store, upload->key, &object, call) < 0 ||
        !text_equal(object.version, upload->id))
        unlink(path);
    return 0;
}

static int try_write(struct store *store, const char *key, struct call *call)
{
    (void)key;
    AUTO_FREE char *path = object_path(store, "");
    return access(path, W_OK) < 0 ? fail_on_file("write to", path, &call->error) : 0;
}

static int remove_object(struct store *store, const char *key, struct call *call)
{
    AUTO_FREE char *full = key_of(store, key);
    return spool_index_record(
        index_of(store),
        (struct spool_entry){full, .rule = ((struct spool_store *)store)->rule, .is_removed = true},
        &call->error);
}

static int refresh(struct store *store, struct error *error)
{
    return spool_index_refresh(index_of(store), error);
}

static void free_store(struct store *store)
{
    free(((struct spool_store *)store)->rule);
    pthread_mutex_lock(&shared_lock);
    if (--shared_users == 0) {
        spool_index_free(shared_index);
        shared_index = NULL;
    }
    pthread_mutex_unlock(&shared_lock);
}

int spool_open(const struct access *access, const struct rule *rule, const struct store *real,
               struct store **store, struct error *error)
{
    static const struct store_operations LISTED = {.stat = stat_object,
                                                   .list = list,
                                                   .get = get,
                                                   .put = put,
                                                   .begin = begin,
                                                   .finish = finish,
                                                   .abort = abort_upload,
                                                   .try_write = try_write,
                                                   .remove = remove_object,
                                                   .refresh = refresh,
                                                   .free = free_store};
    static const struct store_operations UNLISTED = {
        .stat = stat_object, .get = get, .refresh = refresh, .free = free_store};
    pthread_mutex_lock(&shared_lock);
    bool is_first = shared_users++ == 0;
    if (is_first)
        shared_index = spool_index_new(rule->spool);
    pthread_mutex_unlock(&shared_lock);
    enum scheme scheme = access->location->scheme;
    struct spool_store *spool = memory_new(sizeof(*spool));
    *spool = (struct spool_store){
        {real->operations->list ? &LISTED : &UNLISTED, .endpoint = text_copy(real->endpoint),
         .account = text_copy(real->account), .algorithm = CHECKSUM_CRC32C,
         .honours_only_new = true, .is_spool = true},
        shared_index,
        access->site_limits,
        scheme,
        spool_index_place(&(struct location){scheme, (char *)access->full_bucket}, real),
        text_copy(rule->spool_name)};
    *store = &spool->store;
    return refresh(*store, error);
}
