#include "net/netrc.h"

#include "common/text.h"

#include <pwd.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* Where libcurl looks. */
static FILE *open_netrc(void)
{
    const char *home = text_from_environment("HOME");
    char storage[4096];
    struct passwd entry;
    struct passwd *user = NULL;
    if (!home && getpwuid_r(geteuid(), &entry, storage, sizeof(storage), &user) == 0 && user)
        home = user->pw_dir;
    AUTO_FREE char *path = home ? text_format("%s/.netrc", home) : NULL;
    return path ? fopen(path, "re") : NULL;
}

/* Adds the words of a line up to any comment. Only a password may start with "#". */
static void add_words(const char *line, struct strings *words)
{
    AUTO_STRINGS struct strings all = {0};
    strings_split(&all, line, " \t");
    for (size_t i = 0; i < all.count; i++) {
        if (*all.items[i] == '#' && !(i > 0 && strcasecmp(all.items[i - 1], "password") == 0))
            break;
        strings_add(words, all.items[i]);
    }
}

/* A macro runs to the next empty line. */
static void read_words(FILE *file, struct strings *words)
{
    AUTO_FREE char *line = NULL;
    size_t capacity = 0;
    for (bool in_macro = false; getline(&line, &capacity, file) > 0;) {
        const char *text = text_trim(line);
        in_macro = *text && (in_macro || text_starts(text, "macdef"));
        if (!in_macro)
            add_words(text, words);
    }
}

bool netrc_names(const char *host)
{
    FILE *file = open_netrc();
    if (!file)
        return false;
    AUTO_STRINGS struct strings words = {0};
    read_words(file, &words);
    fclose(file);
    /* libcurl would complete a partial entry from the next one. */
    bool is_host = false, has_login = false, has_password = false;
    for (size_t i = 0; i + 1 < words.count && strcasecmp(words.items[i], "default") != 0; i++) {
        const char *keyword = words.items[i];
        if (strcasecmp(keyword, "machine") == 0) {
            if (is_host)
                return false;
            is_host = strcasecmp(words.items[++i], host) == 0;
        } else if (strcasecmp(keyword, "login") == 0) {
            has_login = is_host;
            i++;
        } else if (strcasecmp(keyword, "password") == 0) {
            has_password = is_host;
            i++;
        }
        if (has_login && has_password)
            return true;
    }
    return false;
}
