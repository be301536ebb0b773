#include "common/slurm/directives.h"

#include "common/io.h"

#include <ctype.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define OLD_DIRECTIVE "#SLURM"
#define BLANKS " \t\v\f\r"
/* sbatch looks for another scheduler's lines until it has passed this many that are no comments. */
#define MOST_LINES_PASSED 100

bool directives_is_script(const char *path)
{
    struct stat status;
    if (stat(path, &status) < 0 || !S_ISREG(status.st_mode))
        return false;
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    char start[2];
    return io_read_at(fd, start, sizeof(start), 0) == 2 && memcmp(start, "#!", 2) == 0;
}

static const char *next_line(const char *line)
{
    const char *end = strchrnul(line, '\n');
    return end + (*end != '\0');
}

static bool is_separator(const char *at)
{
    size_t length = strncasecmp(at, "hetjob", 6) == 0 ? 6 : strncasecmp(at, "packjob", 7) ? 0 : 7;
    return length > 0 && (!at[length] || isspace((unsigned char)at[length]));
}

/* Unlike in a shell, a backslash also works in single quotes, and a # also within a word. */
static const char *read_word(const char *at, struct buffer *word, bool *is_malformed)
{
    char quote = '\0';
    for (; *at && *at != '\n' && (quote || !strchr(BLANKS "#", *at)); at++) {
        if (*at == '\\') {
            if (at[1] && at[1] != '\n')
                buffer_add_char(word, *++at);
        } else if (*at == quote) {
            quote = '\0';
        } else if (!quote && (*at == '"' || *at == '\'')) {
            quote = *at;
        } else {
            buffer_add_char(word, *at);
        }
    }
    *is_malformed |= quote != '\0';
    return at;
}

/* An empty word, even "", ends the line. */
static void read_line(const char *script, const char *at, struct directives *directives)
{
    directives->is_heterogeneous |= is_separator(at + strspn(at, BLANKS));
    for (;;) {
        const char *start = at + strspn(at, BLANKS);
        struct buffer word = {0};
        directives->is_malformed |= *start == ':';
        if (is_separator(start))
            return;
        at = read_word(start, &word, &directives->is_malformed);
        if (!word.data)
            return;
        size_t count = directives->words.count;
        *ARRAY_APPEND(directives->spans, count) =
            (struct directive_span){(size_t)(start - script), (size_t)(at - script)};
        strings_take(&directives->words, buffer_take(&word));
    }
}

void directives_parse(const char *script, struct directives *directives)
{
    *directives = (struct directives){0};
    const char *line = script;
    for (; *line && strchr("#\n", line[strspn(line, BLANKS)]); line = next_line(line))
        if (text_starts(line, DIRECTIVE))
            read_line(script, line + strlen(DIRECTIVE), directives);
        else if (text_starts(line, OLD_DIRECTIVE))
            read_line(script, line + strlen(OLD_DIRECTIVE), directives);
    directives->end = (size_t)(line - script);
}

bool directives_parse_foreign(const char *script, const char *prefix, struct directives *directives)
{
    *directives = (struct directives){0};
    bool found = false;
    size_t passed = 0;
    for (const char *line = script; *line && passed <= MOST_LINES_PASSED; line = next_line(line)) {
        passed += *line != '#';
        if (text_starts(line, prefix)) {
            found = true;
            read_line(script, line + strlen(prefix), directives);
        }
    }
    return found;
}

int directives_read(const char *path, struct strings *words, struct error *error)
{
    AUTO_BUFFER struct buffer script = {0};
    struct directives directives;
    if (io_read_file(path, LARGEST_SCRIPT, &script, error) < 0)
        return -1;
    directives_parse(buffer_text(&script), &directives);
    strings_append(words, &directives.words);
    directives_free(&directives);
    return 0;
}

void directives_quote(struct buffer *line, const char *word)
{
    buffer_add_char(line, '"');
    for (; *word; word++) {
        if (*word == '"' || *word == '\\')
            buffer_add_char(line, '\\');
        buffer_add(line, *word == '\n' ? " " : word, 1);
    }
    buffer_add_char(line, '"');
}

void directives_free(struct directives *directives)
{
    strings_free(&directives->words);
    free(directives->spans);
}
