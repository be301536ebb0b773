#include "engine/target_ops.h"

#include "common/io.h"
#include "common/path.h"
#include "engine/move/upload.h"
#include "engine/target/unfinished.h"
#include "fs/link_text.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

/* On a worker, the request is cancelled and throttled with that worker's run. */
static struct store *begin_request(struct engine *engine, const struct route *route,
                                   const char *verb, const char *key, struct retry *retry)
{
    struct active_transfer *active = pool_current_owner();
    if (active)
        active_retry_init(retry, active, verb, key);
    else
        retry_init(retry, engine, verb, NULL, key);
    retry->location = route_remote(route);
    retry->watched = !active;
    retry->result = -1;
    return active && active->route == route
               ? active->store
               : registry_open(&engine->stores, retry->location, route->rule, &retry->call.error);
}

int target_stat(struct engine *engine, const struct route *route, const char *path,
                struct object *object, struct error *error)
{
    if (route_remote(route)->scheme == SCHEME_FILE) {
        struct stat status;
        if ((route->rule->kind == RULE_DONE ? stat : lstat)(path, &status) < 0)
            return error_system(error, "cannot look at %s", path);
        *object = (struct object){.size = (uint64_t)status.st_size, .modified = status.st_ctime};
        return 0;
    }
    struct retry retry;
    struct store *store = begin_request(engine, route, "look at", path, &retry);
    if (store)
        RETRYING(retry, store->operations->stat(store, path, object, &retry.call));
    else if (retry.call.error.kind == ERROR_ABSENT) /* a file of the store's settings is */
        retry.call.error.kind = ERROR_FAILED;
    return retry_result(&retry, error);
}

int target_read(struct engine *engine, const struct route *route, const char *verb, const char *key,
                const struct receiver *receiver, struct error *error)
{
    struct retry retry;
    struct store *store = begin_request(engine, route, verb, key, &retry);
    if (store)
        RETRYING(retry,
                 store->operations->get(store, &(struct read_request){key}, receiver, &retry.call));
    return retry_result(&retry, error);
}

int target_list(struct engine *engine, const struct route *route, const char *prefix,
                struct page *page, struct error *error)
{
    struct retry retry;
    struct store *store = begin_request(engine, route, "list", prefix, &retry);
    if (store)
        RETRYING(retry, store->operations->list(store, prefix, page, &retry.call));
    return retry_result(&retry, error);
}

int target_discard_parts(struct engine *engine, const struct route *route, const char *path,
                         const char *session, struct error *error)
{
    if (route_remote(route)->scheme == SCHEME_FILE) {
        AUTO_FREE char *file = unfinished_file(session);
        return file ? target_remove_path(engine, route, file, error) : 0;
    }
    AUTO_FREE char *id = text_copy(upload_id_of_session(session));
    struct retry retry;
    struct store *store = begin_request(engine, route, "abort the upload to", path, &retry);
    retry.allowed = MIN(retry.allowed, 2);
    if (store)
        RETRYING(retry,
                 store->operations->abort(store, &(struct upload){path, .id = id}, &retry.call));
    return retry_result(&retry, error) < 0 && error->kind != ERROR_ABSENT &&
                   error->kind != ERROR_CHANGED
               ? -1
               : 0;
}

int target_remove_path(struct engine *engine, const struct route *route, const char *path,
                       struct error *error)
{
    if (route_remote(route)->scheme == SCHEME_FILE)
        return unlink(path) == 0 || errno == ENOENT || errno == ENOTDIR
                   ? 0
                   : error_system(error, "cannot remove %s", path);
    struct retry retry;
    struct store *store = begin_request(engine, route, "remove", path, &retry);
    if (store)
        RETRYING(retry, store->operations->remove(store, path, &retry.call));
    return retry_result(&retry, error);
}

static int remove_file(const char *given, struct error *error)
{
    AUTO_FREE char *path = link_text_follow(given);
    if (unlink(path) < 0)
        return errno == ENOENT ? 0 : error_system(error, "cannot remove %s", path);
    AUTO_FREE char *parent = path_parent(path);
    AUTO_CLOSE int fd = open(parent, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd >= 0 && fsync(fd) < 0 && errno != EINVAL)
        return error_system(error, "cannot sync %s", parent);
    return 0;
}

int target_remove(struct engine *engine, const struct route *route, struct error *error)
{
    const char *path = route->target.path;
    if (route->target.scheme == SCHEME_FILE)
        return remove_file(path, error);
    if (target_remove_path(engine, route, path, error) == 0)
        return 0;
    /* Credentials that may not delete are good enough if there is nothing to delete. */
    struct object object;
    struct error looking;
    return error->kind == ERROR_DENIED && target_stat(engine, route, path, &object, &looking) < 0 &&
                   looking.kind == ERROR_ABSENT
               ? 0
               : -1;
}
