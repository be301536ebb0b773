#include "common/slurm/directives.h"

#include "common/io.h"
#include "common/units.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#define DIRECTIVE "#SBATCH"
#define LARGEST_SCRIPT (64 * MIB)

bool directives_is_script(const char *path)
{
    struct stat status;
    if (stat(path, &status) < 0 || !S_ISREG(status.st_mode))
        return false;
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    char start[2];
    return io_read_at(fd, start, sizeof(start), 0) == 2 && memcmp(start, "#!", 2) == 0;
}

int directives_read(const char *path, struct strings *words, struct error *error)
{
    AUTO_BUFFER struct buffer script = {0};
    if (io_read_file(path, LARGEST_SCRIPT, &script, error) < 0)
        return -1;
    char *rest = script.data;
    for (char *line; (line = strsep(&rest, "\n"));) {
        const char *trimmed = text_trim(line);
        if (text_starts(line, DIRECTIVE))
            strings_split_words(words, line + strlen(DIRECTIVE), true);
        else if (*trimmed && *trimmed != '#')
            break;
    }
    return 0;
}

const char *directives_value(const struct strings *words, const char *name, char letter)
{
    AUTO_FREE char *long_form = text_format("--%s", name);
    char short_form[] = {'-', letter, '\0'};
    const char *value = NULL;
    for (size_t i = 0; i < words->count; i++) {
        const char *word = words->items[i];
        if (text_equal(word, long_form) || (letter && text_equal(word, short_form)))
            value = words->items[i + 1];
        else if (text_starts(word, long_form) && word[strlen(long_form)] == '=')
            value = word + strlen(long_form) + 1;
        else if (letter && text_starts(word, short_form))
            value = word + 2;
    }
    return value;
}
