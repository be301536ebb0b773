#include "engine/target_ops.h"

#include "common/io.h"
#include "common/path.h"
#include "engine/archive/libarchive.h"
#include "engine/transfer/retry.h"
#include "fs/link_text.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#define SAMPLE_NAME "sstage-write-check"

static int try_upload(struct active_transfer *active, const char *key, struct error *error)
{
    struct retry retry;
    retry_init_in_flow(&retry, active, "write to", active->directory_target);
    if (RETRYING(retry, active->store->operations->try_write(active->store, key, &retry.call)) < 0)
        *error = retry.call.error;
    return retry.result;
}

static int check_directory(const char *path, struct error *error)
{
    AUTO_FREE char *existing = NULL;
    free(path_resolve(path, &existing));
    errno = ENOTDIR;
    if (!path_is_directory(existing) || faccessat(AT_FDCWD, existing, W_OK | X_OK, AT_EACCESS) < 0)
        return error_system(error, "cannot write to %s", path);
    return 0;
}

/* An output need not exist yet, so it may turn out to be a file or a directory. */
int target_writable(struct active_transfer *active, struct error *error)
{
    const struct route *route = active->route;
    bool is_file = route->rule->kind == RULE_DONE || rule_option(route->rule, OPTION_PACK);
    bool is_directory = !is_file && route->selection.must_be_directory;
    if (rule_option(route->rule, OPTION_PACK) && libarchive_load(error) < 0)
        return -1;
    if (active->store) {
        if (!is_directory && try_upload(active, active->file_target, error) == 0)
            return 0;
        if (!is_directory && (is_file || error->kind != ERROR_DENIED))
            return -1;
        AUTO_FREE char *inside = path_join(active->directory_target, SAMPLE_NAME);
        return try_upload(active, inside, error);
    }
    if (is_file && path_is_directory(active->file_target))
        return error_set(error, "%s is a directory, where a file should go", active->file_target);
    if (is_directory || path_is_directory(active->directory_target))
        return check_directory(active->directory_target, error);
    AUTO_FREE char *file = link_text_follow(active->file_target);
    AUTO_FREE char *parent = path_parent(file);
    return check_directory(parent, error) < 0 ? error_prefix(error, "%s", active->file_target) : 0;
}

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
