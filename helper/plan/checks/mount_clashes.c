#include "plan/checks/mount_clashes.h"

#include "common/path.h"

int mount_clashes_check(const char *point, const struct route *other, struct error *error)
{
    enum rule_kind kind = other->rule->kind;
    if (kind == RULE_DONE ||
        !path_below(point, kind == RULE_IN ? other->target.path : other->source.path))
        return 0;
    error_set(error, "it lies in the mount at %s, which is read-only and is never sent; %s",
              path_name(point),
              kind == RULE_IN ? "give one of them another to="
                              : "have the script write its outputs elsewhere");
    return rule_blame(other->rule, error);
}

int mount_clashes_check_all(const struct clash_candidate *routes, size_t count, struct error *error)
{
    for (size_t i = 0; i < count; i++) {
        const struct route *mount = routes[i].route;
        if (!rule_option(mount->rule, OPTION_MOUNT) || !mount->selection.must_be_directory)
            continue;
        for (size_t other = 0; other < count; other++)
            if (other != i &&
                mount_clashes_check(mount->target.path, routes[other].route, error) < 0)
                return -1;
    }
    return 0;
}
