#include "plan/glob.h"

#include "common/units.h"

#include <ctype.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define SPECIAL_CHARACTERS "*?[]{},\\"
#define MOST_BRANCHES 4096
#define DEEPEST_BRACES 16
#define HEAVIEST_GLOB (4 * MIB)
/* Roughly what a piece of text costs in memory, besides its bytes. */
#define WEIGHT_OF_A_PIECE 64
#define MOST_SEGMENTS 62
#define MOST_DIGITS 18

static const char *next_character(const char *at)
{
    return at + (*at == '\\' && at[1] ? 2 : 1);
}

/* The first of `stops` that is outside all braces, or the end. */
static const char *find_unnested(const char *at, const char *stops)
{
    for (int depth = 0; *at && (depth > 0 || !strchr(stops, *at)); at = next_character(at))
        depth += (*at == '{') - (*at == '}');
    return at;
}

/* Each brace is searched for its end, so deep ones would take quadratic time. */
int glob_check_braces(const char *pattern, struct error *error)
{
    int depth = 0;
    for (const char *at = pattern; *at && depth <= DEEPEST_BRACES; at = next_character(at))
        depth += (*at == '{') - (*at == '}' && depth > 0);
    return depth <= DEEPEST_BRACES
               ? 0
               : error_set(error,
                           "braces are nested more than %d deep; write \\{ for one in a name",
                           DEEPEST_BRACES);
}

const char *glob_closing_brace(const char *open)
{
    const char *close = find_unnested(open + 1, "}");
    return *close ? close : NULL;
}

/* {2001..2010}, {01..12}, {0..90..30} or {a..f} */
struct range {
    long first;
    long last;
    long step;
    int width; /* to which numbers are padded with zeros */
    bool is_letters;
};

/* Returns what follows the number, or NULL. */
static const char *read_bound(const char *at, long *number, int *width)
{
    const char *digits = at + (*at == '-');
    size_t length = strspn(digits, DIGITS);
    if (length == 0 || length > MOST_DIGITS)
        return NULL;
    *number = strtol(at, NULL, 10);
    if (*digits == '0' && length > 1)
        *width = MAX(*width, (int)(digits + length - at));
    return digits + length;
}

static bool read_range(const char *open, struct range *range)
{
    const char *at = open + 1;
    *range = (struct range){.step = 1};
    if (isalpha((unsigned char)*at) && text_starts(at + 1, "..") &&
        (islower((unsigned char)*at) ? islower((unsigned char)at[3])
                                     : isupper((unsigned char)at[3]))) {
        *range = (struct range){at[0], at[3], 1, .is_letters = true};
        at += strlen("a..z");
    } else {
        at = read_bound(at, &range->first, &range->width);
        at = at && text_starts(at, "..") ? read_bound(at + 2, &range->last, &range->width) : NULL;
    }
    if (at && text_starts(at, ".."))
        at = read_bound(at + 2, &range->step, &(int){0});
    range->step = MAX(labs(range->step), 1) * (range->last < range->first ? -1 : 1);
    return at && *at == '}';
}

/* As in the shell, braces with neither a comma nor a range are ordinary characters. */
static bool opens_choice(const char *at)
{
    return *at == '{' && (read_range(at, &(struct range){0}) ||
                          (*find_unnested(at + 1, ",}") == ',' && glob_closing_brace(at)));
}

/* Stops once there are too many. */
static void list_choices(const char *open, const char *close, struct strings *choices)
{
    struct range range;
    if (read_range(open, &range)) {
        for (long i = 0; i <= MIN((range.last - range.first) / range.step, MOST_BRANCHES); i++) {
            long value = range.first + i * range.step;
            strings_take(choices, range.is_letters ? text_format("%c", (char)value)
                                                   : text_format("%0*ld", range.width, value));
        }
        return;
    }
    for (const char *start = open + 1, *end; start <= close && choices->count <= MOST_BRANCHES;
         start = end + 1) {
        end = find_unnested(start, ",}");
        strings_take(choices, text_slice(start, (size_t)(end - start)));
    }
}

/* The ']' that closes the '[' at `open`; if there is none, the end of the name. */
static const char *end_of_class(const char *open)
{
    const char *at = open + 1;
    while (*at && *at != '/' && (*at != ']' || at == open + 1))
        at = next_character(at);
    return at;
}

const char *glob_first_wildcard(const char *pattern)
{
    const char *searched = pattern;
    for (const char *at = pattern; *at; at = next_character(at))
        if (*at == '*' || *at == '?' || opens_choice(at) ||
            (*at == '[' && at >= searched && *(searched = end_of_class(at)) == ']'))
            return at;
    return NULL;
}

void glob_add_escaped(struct buffer *pattern, const char *literal)
{
    for (; *literal; literal++) {
        if (strchr(SPECIAL_CHARACTERS, *literal))
            buffer_add_char(pattern, '\\');
        buffer_add_char(pattern, *literal);
    }
}

char *glob_unescape(const char *pattern, size_t length)
{
    struct buffer literal = {0};
    for (const char *at = pattern; at < pattern + length; at = next_character(at))
        buffer_add_char(&literal, next_character(at)[-1]);
    return buffer_take(&literal);
}

static int add_branch(struct glob *glob, const char *pattern, struct error *error)
{
    struct glob_branch *branch = ARRAY_APPEND(glob->branches, glob->count);
    branch->mkdirs_only = text_ends(pattern, "/");
    strings_split(&branch->segments, pattern, "/");
    glob->weight += branch->segments.count * WEIGHT_OF_A_PIECE;
    if (branch->segments.count > MOST_SEGMENTS)
        return error_set(error, "a glob is more than %d directories deep", MOST_SEGMENTS);
    return 0;
}

int glob_add(struct glob *glob, const char *pattern, struct error *error)
{
    AUTO_STRINGS struct strings pending = {0};
    strings_add(&pending, pattern);
    glob->weight += strlen(pattern);
    if (glob_check_braces(pattern, error) < 0)
        return -1;
    for (size_t i = 0; i < pending.count; i++) {
        const char *text = pending.items[i];
        const char *open = text;
        while (*open && !opens_choice(open))
            open = next_character(open);
        if (!*open && add_branch(glob, text, error) < 0)
            return -1;
        const char *close = *open ? glob_closing_brace(open) : open;
        AUTO_STRINGS struct strings choices = {0};
        if (*open)
            list_choices(open, close, &choices);
        for (size_t j = 0; j < choices.count; j++) {
            if (pending.count > MOST_BRANCHES)
                return error_set(error, "a glob has more than %d alternatives", MOST_BRANCHES / 2);
            if ((glob->weight += strlen(text) - (size_t)(close - open) + strlen(choices.items[j]) +
                                 WEIGHT_OF_A_PIECE) > HEAVIEST_GLOB)
                return error_set(error, "the alternatives of its globs come to more than %s",
                                 units_size(HEAVIEST_GLOB).text);
            strings_take(&pending, text_format("%.*s%s%s", (int)(open - text), text,
                                               choices.items[j], close + 1));
        }
    }
    return 0;
}

static bool spans_directories(const char *segment)
{
    return strcmp(segment, "**") == 0;
}

/* Bit i of `states` says that the first i segments have matched. "**" may match nothing. */
static uint64_t skip_empty_spans(const struct strings *segments, uint64_t states)
{
    for (size_t i = 0; i + 1 < segments->count; i++)
        if ((states >> i & 1) && spans_directories(segments->items[i]))
            states |= (uint64_t)2 << i;
    return states;
}

static enum glob_verdict match_branch(const struct glob_branch *branch, const char *path,
                                      bool is_directory)
{
    const struct strings *segments = &branch->segments;
    uint64_t complete = (uint64_t)1 << segments->count;
    uint64_t states = 1;
    while (*path && states) {
        char name[PATH_MAX];
        size_t length = strcspn(path, "/");
        text_fit(name, length < sizeof(name) ? length + 1 : sizeof(name), path);
        path += length + (path[length] == '/');
        uint64_t before = skip_empty_spans(segments, states);
        states = 0;
        for (size_t i = 0; i < segments->count; i++) {
            if (!(before >> i & 1))
                continue;
            if (spans_directories(segments->items[i]))
                states |= (uint64_t)3 << i;
            else if (fnmatch(segments->items[i], name, 0) == 0)
                states |= (uint64_t)2 << i;
        }
        if ((states & complete) && (*path || is_directory || !branch->mkdirs_only))
            return GLOB_YES;
    }
    return states & ~complete ? GLOB_DEEPER : GLOB_NO;
}

enum glob_verdict glob_match(const struct glob *glob, const char *path, bool is_directory)
{
    enum glob_verdict best = GLOB_NO;
    for (size_t i = 0; i < glob->count && best != GLOB_YES; i++) {
        enum glob_verdict verdict = match_branch(&glob->branches[i], path, is_directory);
        best = verdict > best ? verdict : best;
    }
    return best;
}

void glob_free(struct glob *glob)
{
    for (size_t i = 0; i < glob->count; i++)
        strings_free(&glob->branches[i].segments);
    free(glob->branches);
    *glob = (struct glob){0};
}
