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

/* Adds the words of the entries, without comments and macros. Quotes mean nothing to us. */
static void read_words(FILE *file, struct strings *words)
{
    AUTO_FREE char *line = NULL;
    size_t capacity = 0;
    for (bool in_macro = false; getline(&line, &capacity, file) > 0;) {
        const char *text = text_trim(line);
        in_macro = *text && (in_macro || text_starts(text, "macdef"));
        if (!in_macro && *text != '#')
            strings_split(words, text, " \t");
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
    for (size_t i = 0; i + 1 < words.count && strcasecmp(words.items[i], "default") != 0; i++) {
        const char *word = words.items[i];
        if (strcasecmp(word, "machine") == 0 && strcasecmp(words.items[i + 1], host) == 0)
            return true;
        /* A value may look like a keyword. */
        i += strcasecmp(word, "login") == 0 || strcasecmp(word, "password") == 0;
    }
    return false;
}
