#include "common/slurm/slurm_config.h"

#include "common/io.h"
#include "common/path.h"
#include "common/units.h"

#include <glob.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#define BLANKS " \t\r"
#define DEEPEST_INCLUDE 8
#define CONFIGLESS_COPY "/run/slurm/conf/slurm.conf"

static const char *main_file(void)
{
    const char *named = text_from_environment("SLURM_CONF");
    const char *usual = SLURM_CONFDIR "/slurm.conf";
    if (named)
        return named;
    return access(usual, F_OK) < 0 && access(CONFIGLESS_COPY, F_OK) == 0 ? CONFIGLESS_COPY : usual;
}

bool slurm_config_is_here(void)
{
    return text_from_environment("SLURM_CONF") || access(main_file(), F_OK) == 0;
}

static char *beside(const char *file, const char *name)
{
    AUTO_FREE char *directory = path_parent(file);
    return path_join(*name == '/' ? "" : directory, name);
}

char *slurm_config_path(const char *name)
{
    return beside(main_file(), name);
}

static void find_values(const struct strings *lines, const char *key, struct strings *values)
{
    for (size_t i = 0; i < lines->count; i++) {
        const char *line = lines->items[i];
        for (const char *at = line; (at = strcasestr(at, key)); at++) {
            const char *equals = at + strlen(key) + strspn(at + strlen(key), BLANKS);
            if (*equals != '=' || (at > line && !strchr(BLANKS, at[-1])))
                continue;
            const char *value = equals + 1 + strspn(equals + 1, BLANKS "\"");
            strings_take(values, text_slice(value, strcspn(value, BLANKS "\"")));
        }
    }
}

/* In an included path, %c is the cluster's name from the lines so far, in lower case. */
static char *included(const char *file, const char *name, const struct strings *lines)
{
    AUTO_STRINGS struct strings clusters = {0};
    AUTO_BUFFER struct buffer expanded = {0};
    find_values(lines, "ClusterName", &clusters);
    for (const char *mark; clusters.count > 0 && (mark = strstr(name, "%c")); name = mark + 2)
        buffer_add_format(&expanded, "%.*s%s", (int)(mark - name), name,
                          text_lower(clusters.items[0]));
    buffer_add_text(&expanded, name);
    return beside(file, expanded.data);
}

static void read_lines(const char *path, int depth, struct strings *lines)
{
    AUTO_BUFFER struct buffer text = {0};
    struct error ignored;
    if (depth > DEEPEST_INCLUDE || io_read_file(path, 64 * MIB, &text, &ignored) < 0)
        return;
    char *rest = text.data;
    for (char *line; (line = strsep(&rest, "\n"));) {
        line[strcspn(line, "#")] = '\0';
        line = text_trim(line);
        size_t first = strcspn(line, BLANKS);
        if (first == strlen("include") && strncasecmp(line, "include", first) == 0) {
            AUTO_FREE char *pattern = included(path, text_trim(line + first), lines);
            glob_t found = {0};
            glob(pattern, 0, NULL, &found);
            for (size_t i = 0; i < found.gl_pathc; i++)
                read_lines(found.gl_pathv[i], depth + 1, lines);
            globfree(&found);
        } else if (*line) {
            strings_add(lines, line);
        }
    }
}

void slurm_config_lines(const char *path, struct strings *lines)
{
    read_lines(path, 0, lines);
}

void slurm_config_values(const char *path, const char *key, struct strings *values)
{
    AUTO_STRINGS struct strings lines = {0};
    slurm_config_lines(path, &lines);
    find_values(&lines, key, values);
}

char *slurm_config_value(const char *key)
{
    AUTO_STRINGS struct strings values = {0};
    slurm_config_values(main_file(), key, &values);
    return values.count > 0 ? text_copy(values.items[values.count - 1]) : NULL;
}

bool slurm_config_mentions(const char *key, const char *word)
{
    AUTO_FREE char *value = slurm_config_value(key);
    return value && strcasestr(value, word);
}
