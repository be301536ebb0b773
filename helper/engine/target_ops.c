#include "engine/target_ops.h"

#include "common/io.h"
#include "common/path.h"
#include "engine/transfer/retry.h"
#include "fs/link_text.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

int target_stat(struct engine *engine, const struct route *route, const char *path,
                struct object *object, struct error *error)
{
    if (route->target.scheme == SCHEME_FILE) {
        struct stat status;
        if ((route->rule->kind == RULE_DONE ? stat : lstat)(path, &status) < 0)
            return error_system(error, "cannot look at %s", path);
        *object = (struct object){.size = (uint64_t)status.st_size, .modified = status.st_ctime};
        return 0;
    }
    struct store *store = registry_open(&engine->stores, &route->target, route->rule, error);
    if (!store)
        return -1;
    struct retry retry;
    retry_init(&retry, engine, "look at", &route->target, path);
    retry.watched = !engine->actives;
    if (RETRYING(retry, store->operations->stat(store, path, object, &retry.call)) < 0)
        *error = retry.call.error;
    return retry.result;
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
    struct store *store = registry_open(&engine->stores, &route->target, route->rule, error);
    if (!store)
        return -1;
    struct retry retry;
    retry_init(&retry, engine, "remove", &route->target, path);
    retry.watched = true;
    if (RETRYING(retry, store->operations->remove(store, path, &retry.call)) == 0)
        return 0;
    /* Credentials that may not delete are good enough if there is nothing to delete. */
    struct object object;
    if (retry.call.error.kind == ERROR_DENIED &&
        target_stat(engine, route, path, &object, error) < 0 && error->kind == ERROR_ABSENT)
        return 0;
    *error = retry.call.error;
    return -1;
}
