#include "plan/list_text.h"

#include "common/path.h"
#include "plan/url.h"

#include <iconv.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#define MOST_PATHS 10000000
#define SEPARATORS ",;"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

struct reader {
    const struct location *root;
    char *real_root;      /* on a file system, with its links resolved */
    bool is_from_windows; /* its lines end in CRLF */
    struct strings *names;
    bool has_empty_column;
};

static int rank(char character)
{
    return character == '/' ? 1 : character ? (unsigned char)character + 1 : 0;
}

int list_text_compare(const void *left, const void *right)
{
    const char *a = *(char *const *)left;
    const char *b = *(char *const *)right;
    for (; *a && *a == *b; a++)
        b++;
    return rank(*a) - rank(*b);
}

/* PowerShell's > writes UTF-16. Any other bytes stay as they are, as in a file's name. */
static int decode(struct buffer *bytes, struct error *error)
{
    if (!text_starts(buffer_text(bytes), "\xff\xfe") &&
        !text_starts(buffer_text(bytes), "\xfe\xff"))
        return 0;
    struct buffer decoded = {0};
    size_t room = 2 * bytes->length;
    char *to = buffer_extend(&decoded, room);
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    size_t left = bytes->length;
    iconv(converter, &(char *){bytes->data}, &left, &to, &room);
    iconv_close(converter);
    buffer_truncate(&decoded, decoded.length - room);
    buffer_free(bytes);
    *bytes = decoded;
    return left > 0 ? error_set(error, "it is damaged UTF-16; save it as UTF-8") : 0;
}

/* In place: a spreadsheet's quotes, and the doubling of those inside. */
static void unquote(char *line)
{
    size_t length = strlen(line);
    if (length < 2 || *line != '"' || line[length - 1] != '"')
        return;
    char *to = line;
    for (const char *at = line + 1; at < line + length - 1;
         at += at[0] == '"' && at[1] == '"' ? 2 : 1)
        *to++ = *at;
    *to = '\0';
}

/* A spreadsheet then ends every line with its separator. */
static bool has_empty_column(const char *text)
{
    for (size_t length; *(text += strspn(text, "\r\n")); text += length) {
        length = strcspn(text, "\r\n");
        if (!strchr(SEPARATORS, text[length - 1]))
            return false;
    }
    return true;
}

/* The path that a line of text stands for; "" if none. In place. */
static char *tidy(const struct reader *reader, char *line)
{
    /* Lists that were joined have a mark each. */
    line = text_trim(line + (text_starts(line, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0));
    if (text_equal(line, "#") || text_starts(line, "# "))
        *line = '\0';
    for (size_t length = strlen(line);
         reader->has_empty_column && length > 0 && strchr(SEPARATORS, line[length - 1]);)
        line[--length] = '\0';
    unquote(line);
    if (reader->is_from_windows && !strchr(line, '/'))
        for (char *at = line; (at = strchr(at, '\\'));)
            *at = '/';
    return line;
}

/* What follows the root in an absolute path or a URL; NULL if it lies elsewhere. */
static char *name_below_root(const struct reader *reader, const char *path)
{
    const struct location *root = reader->root;
    struct location location = {0};
    char *name = NULL;
    if (location_parse(path, &location, &(struct error){0}) == 0 &&
        location.scheme == root->scheme &&
        text_equal(FIRST_OF(location.bucket, ""), FIRST_OF(root->bucket, ""))) {
        if (reader->real_root)
            text_replace(&location.path, path_clean(location.path));
        const char *below = path_below(root->path, location.path);
        if (!below && reader->real_root)
            below = path_below(reader->real_root, location.path);
        if (!below || !location_can(root, SCHEME_KEEPS_URL))
            name = text_copy(below);
        else if (!strchr(below, '?'))
            name = url_decode(below);
    }
    location_free(&location);
    return name;
}

/* A URL may be signed, so no message shows a line that holds one. */
static int add_path(const struct reader *reader, const char *path, struct error *error)
{
    bool is_url = location_scheme_length(path) > 0;
    if (strlen(path) >= PATH_MAX)
        return error_set(error, "a path is longer than %d bytes", PATH_MAX - 1);
    if (reader->names->count == MOST_PATHS)
        return error_set(error, "a list can have %d paths", MOST_PATHS);
    AUTO_FREE char *name = is_url || *path == '/' ? name_below_root(reader, path) : text_copy(path);
    if (!name || *name == '/' || path_climbs(name)) {
        AUTO_FREE char *root = location_url(reader->root, reader->root->path);
        return error_set(error,
                         "%s is not a path below %s; write it relative to that, without '..'",
                         is_url ? "the URL" : path, root);
    }
    AUTO_FREE char *cleaned = path_clean(name);
    if (*cleaned)
        strings_take(reader->names, text_format("%s%s", cleaned, text_ends(path, "/") ? "/" : ""));
    return 0;
}

/* find names each directory as well as its files. A name that ends in / is known to be one. */
static int drop_repeats(struct strings *names, struct error *error)
{
    if (!names->items)
        return 0;
    qsort(names->items, names->count, sizeof(char *), list_text_compare);
    struct strings kept = {0};
    int result = 0;
    for (size_t i = 0; result == 0 && i < names->count; i++) {
        char *name = names->items[i];
        bool is_directory = text_ends(name, "/");
        name[strlen(name) - is_directory] = '\0';
        if (i + 1 < names->count && path_below(name, names->items[i + 1]))
            continue;
        if (is_directory)
            result = error_set(error, "%s/ is a directory; " LIST_FILES_ADVICE, name);
        strings_add(&kept, name);
    }
    strings_free(names);
    *names = kept;
    return result;
}

int list_text_parse(struct buffer *bytes, const struct location *root, struct strings *names,
                    struct error *error)
{
    if (decode(bytes, error) < 0)
        return -1;
    if (bytes->length == 0)
        return 0;
    const char *end = bytes->data + bytes->length;
    /* From find -print0, whose names are exact. Text with a few such bytes is something else. */
    bool is_exact = strlen(bytes->data) < bytes->length;
    if (is_exact && (end[-1] || !*bytes->data || memmem(bytes->data, bytes->length, "\0", 2)))
        return error_set(error, "it is not text; save it as UTF-8, with one path on each line");
    AUTO_FREE char *real_root = root->scheme == SCHEME_FILE ? path_resolve(root->path, NULL) : NULL;
    struct reader reader = {root, real_root, !is_exact && strstr(bytes->data, "\r\n"), names,
                            has_empty_column(bytes->data)};
    size_t number = 1;
    for (char *line = bytes->data, *next; line < end; line = next, number++) {
        size_t length = strcspn(line, is_exact ? "" : "\r\n");
        next = line + length + (line[length] == '\r' && line[length + 1] == '\n' ? 2 : 1);
        line[length] = '\0';
        if (add_path(&reader, is_exact ? line : tidy(&reader, line), error) < 0)
            return error_prefix(error, "line %zu", number);
    }
    return drop_repeats(names, error);
}
