#include "plan/checks/protected_paths.h"

#include "common/path.h"

#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define CURE "; send the rule to a directory of its own, or use plain 'delete'"

/* Also follows a ".." after a directory that does not exist yet, as it will once that is made. */
static char *resolve(const char *path)
{
    if (!path_climbs(path))
        return path_resolve(path, NULL);
    AUTO_STRINGS struct strings names = {0};
    strings_split(&names, path, "/");
    char *resolved = text_copy("/");
    for (size_t i = 0; i < names.count; i++) {
        AUTO_FREE char *next = text_equal(names.items[i], "..")
                                   ? path_parent(resolved)
                                   : path_join(resolved, names.items[i]);
        text_replace(&resolved, path_resolve(next, NULL));
    }
    return resolved;
}

/* A bind mount gives one directory two paths, so inodes are compared too. */
static bool is_at_or_above(const char *target, const char *place)
{
    if (!place || *place != '/')
        return false;
    AUTO_FREE char *path = resolve(place);
    struct stat own;
    struct stat other;
    if (path_below(target, path))
        return true;
    if (stat(target, &own) < 0)
        return false;
    for (; strlen(path) > 1; text_replace(&path, path_parent(path)))
        if (stat(path, &other) == 0 && other.st_ino == own.st_ino && other.st_dev == own.st_dev)
            return true;
    return false;
}

static int check_directory(const char *path, const struct places *places, struct error *error)
{
    AUTO_FREE char *target = resolve(path);
    if (text_equal(target, "/"))
        return error_set(error, "delete=all is refused for /, the root directory" CURE);
    const struct passwd *user = getpwuid(getuid());
    const char *const guarded[][2] = {{places->work_dir, "the job's working directory"},
                                      {text_from_environment("HOME"), "your home directory"},
                                      {user ? user->pw_dir : NULL, "your home directory"},
                                      {places->stage_dir, "$STAGE_DIR"}};
    for (size_t i = 0; i < COUNT_OF(guarded); i++)
        if (is_at_or_above(target, guarded[i][0]))
            return error_set(error, "delete=all is refused for %s, which is or holds %s" CURE,
                             target, guarded[i][1]);
    return 0;
}

int protected_check(const struct route *route, const struct places *places, struct error *error)
{
    const struct location *target = &route->target;
    if (rule_deletion(route->rule) != DELETE_ALL)
        return 0;
    if (target->scheme == SCHEME_FILE)
        return check_directory(target->path, places, error);
    AUTO_FREE char *url = location_url(target, target->path);
    /* Some servers resolve "." and ".." in a key. */
    if (path_climbs(target->path))
        return error_set(error, "delete=all is refused for %s; write it without '..'", url);
    if (target->path[strspn(target->path, "./")] == '\0')
        return error_set(error, "delete=all is refused for %s, the root of a %s" CURE, url,
                         location_bucket_noun(target));
    return 0;
}
