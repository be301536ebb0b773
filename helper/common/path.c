#include "common/path.h"

#include "common/text.h"

#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

char *path_join(const char *directory, const char *name)
{
    size_t directory_length = strlen(directory);
    size_t name_length = strlen(name);
    char *joined = memory_new(directory_length + name_length + 2);
    char *end = mempcpy(joined, directory, directory_length);
    if (directory_length > 0 && name_length > 0 && end[-1] != '/')
        *end++ = '/';
    memcpy(end, name, name_length + 1);
    return joined;
}

char *path_clean(const char *path)
{
    AUTO_STRINGS struct strings components = {0};
    strings_split(&components, path, "/");
    struct buffer cleaned = {0};
    for (size_t i = 0; i < components.count; i++) {
        if (strcmp(components.items[i], ".") == 0)
            continue;
        if (cleaned.length > 0 || *path == '/')
            buffer_add_char(&cleaned, '/');
        buffer_add_text(&cleaned, components.items[i]);
    }
    if (cleaned.length == 0 && *path == '/')
        buffer_add_char(&cleaned, '/');
    return buffer_take(&cleaned);
}

char *path_absolute(const char *base, const char *path)
{
    AUTO_FREE char *joined = path_join(*path == '/' ? "" : base, path);
    return path_clean(joined);
}

char *path_parent(const char *path)
{
    const char *slash = strrchr(path, '/');
    if (slash == path)
        return text_copy("/");
    return text_slice(path, slash ? (size_t)(slash - path) : 0);
}

const char *path_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

const char *path_below(const char *directory, const char *path)
{
    size_t length = strlen(directory);
    if (strncmp(directory, path, length) != 0)
        return NULL;
    if (length == 0 || directory[length - 1] == '/' || path[length] == '\0')
        return path + length;
    return path[length] == '/' ? path + length + 1 : NULL;
}

bool path_climbs(const char *path)
{
    return strcmp(path, "..") == 0 || text_starts(path, "../") || text_ends(path, "/..") ||
           strstr(path, "/../");
}

char *path_resolve(const char *path, char **existing)
{
    AUTO_FREE char *known = text_copy(path);
    AUTO_FREE char *resolved = NULL;
    while (!(resolved = realpath(known, NULL)) && strlen(known) > 1)
        text_replace(&known, path_parent(known));
    if (existing)
        *existing = text_copy(resolved ? resolved : known);
    return path_join(resolved ? resolved : known, path_below(known, path));
}

char *path_resolve_parent(const char *path)
{
    AUTO_FREE char *parent = path_parent(path);
    AUTO_FREE char *resolved = path_resolve(parent, NULL);
    return path_join(resolved, path_name(path));
}

bool path_is_directory(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

char *path_own_program(const char *fallback)
{
    return realpath("/proc/self/exe", NULL) ?: text_copy(fallback);
}

const char *path_home(void)
{
    const char *home = text_from_environment("HOME");
    if (home)
        return home;
    const struct passwd *user = getpwuid(getuid());
    return user ? user->pw_dir : NULL;
}

char *path_expand_home(const char *path)
{
    return text_starts(path, "~/") ? path_join(FIRST_OF(path_home(), "/"), path + 2)
                                   : text_copy(path);
}
