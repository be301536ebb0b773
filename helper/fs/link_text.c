#include "fs/link_text.h"

#include "common/path.h"
#include "common/text.h"

#include <errno.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* As in the kernel. */
#define MOST_LINKS 40

char *link_text_read(const char *path)
{
    char text[PATH_MAX];
    ssize_t length = readlink(path, text, sizeof(text));
    return length < 0 ? NULL : text_slice(text, (size_t)length);
}

char *link_text_locate(const char *path, const char *text)
{
    AUTO_FREE char *directory = path_parent(path);
    AUTO_FREE char *named = path_absolute(directory, text);
    return text_ends(named, "/..") ? path_resolve(named, NULL) : path_resolve_parent(named);
}

/*
 * The kernel refuses loops, and other users' links in places such as /tmp. A link in /proc stands
 * for an open file, which a rename would take away from its writer.
 */
static bool may_follow(const char *path)
{
    struct stat status;
    return !path_below("/proc", path) && (stat(path, &status) == 0 || errno == ENOENT);
}

char *link_text_follow(const char *path)
{
    char *reached = path_resolve_parent(path);
    for (int i = 0; i < MOST_LINKS; i++) {
        AUTO_FREE char *text = link_text_read(reached);
        if (!text || !may_follow(reached))
            break;
        text_replace(&reached, link_text_locate(reached, text));
    }
    return reached;
}

char *link_text_apply(const char *directory, const char *text)
{
    if (*text == '/')
        return NULL;
    AUTO_STRINGS struct strings steps = {0};
    strings_split(&steps, text, "/");
    AUTO_BUFFER struct buffer name = {0};
    buffer_add_text(&name, directory);
    for (size_t i = 0; i < steps.count; i++) {
        bool climbs = text_equal(steps.items[i], "..");
        if (climbs && name.length == 0)
            return NULL;
        if (climbs) {
            const char *slash = memrchr(name.data, '/', name.length);
            buffer_truncate(&name, slash ? (size_t)(slash - name.data) : 0);
        } else if (!text_equal(steps.items[i], ".")) {
            buffer_add_format(&name, "%s%s", name.length ? "/" : "", steps.items[i]);
        }
    }
    return text_copy(buffer_text(&name));
}

char *link_text_between(const char *directory, const char *name)
{
    AUTO_FREE char *shared = text_copy(directory);
    AUTO_FREE char *climb = text_copy("");
    while (!path_below(shared, name)) {
        text_replace(&shared, path_parent(shared));
        text_replace(&climb, path_join(climb, ".."));
    }
    const char *rest = path_below(shared, name);
    return *climb || *rest ? path_join(climb, rest) : text_copy(".");
}
