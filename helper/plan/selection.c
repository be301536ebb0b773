#include "plan/selection.h"

#include "common/path.h"

#include <stdlib.h>
#include <string.h>

#define RUN_DIGITS 12

/* As in .gitignore, a filter without a slash before its end applies at any depth. */
static int add_filters(struct glob *glob, const struct strings *filters, struct error *error)
{
    for (size_t i = 0; i < filters->count; i++) {
        const char *filter = filters->items[i];
        const char *slash = strchr(filter, '/');
        AUTO_FREE char *pattern = text_format("%s%s", slash && slash[1] ? "" : "**/",
                                              filter + (text_starts(filter, "./") ? 2 : 0));
        if (glob_add(glob, pattern, error) < 0)
            return -1;
    }
    return 0;
}

int selection_init(struct selection *selection, const char *pattern, const struct strings *includes,
                   const struct strings *excludes, char **root, struct error *error)
{
    if (glob_check_braces(pattern, error) < 0)
        return -1;
    const char *wildcard = glob_first_wildcard(pattern);
    const char *rest = wildcard ? wildcard : pattern + strlen(pattern);
    while (wildcard && rest > pattern && rest[-1] != '/')
        rest--;
    *root = glob_unescape(pattern, (size_t)(rest - pattern));
    *selection = (struct selection){
        .name_prefix = glob_unescape(rest, wildcard ? (size_t)(wildcard - rest) : 0),
        .must_be_directory = wildcard || text_ends(pattern, "/"),
    };
    /* A choice further on may close it. */
    *strchrnul(selection->name_prefix, '[') = '\0';
    if (wildcard && glob_add(&selection->match, rest, error) < 0)
        return -1;
    if (add_filters(&selection->include, includes, error) < 0)
        return -1;
    return add_filters(&selection->exclude, excludes, error);
}

bool selection_is_glob(const struct selection *selection)
{
    return selection->match.count > 0;
}

bool selection_picks(const struct selection *selection)
{
    return selection_is_glob(selection) || selection->include.count > 0 || selection->list;
}

/* `sstage run` moves its directory under its own name, "sstage.RANDOM", and the node's. */
static bool names_kept(const char *name, size_t length)
{
    size_t prefix = strcspn(name, ".") + 1;
    if (text_starts(name, SELECTION_KEPT_PREFIX) || text_starts(name, SELECTION_SPOOL_PREFIX))
        return length > prefix && prefix + strspn(name + prefix, DIGITS) == length;
    prefix = strlen(SELECTION_RUN_PREFIX);
    return text_starts(name, SELECTION_RUN_PREFIX) &&
           strspn(name + prefix, DIGITS "abcdef") == RUN_DIGITS && name[prefix + RUN_DIGITS] == '.';
}

static bool is_in_kept(const char *name, bool is_directory)
{
    for (size_t length;; name += length + 1) {
        length = strcspn(name, "/");
        if (!name[length])
            return is_directory && names_kept(name, length);
        if (names_kept(name, length))
            return true;
    }
}

static bool reaches(const struct selection *selection, const char *name, bool is_directory,
                    enum glob_verdict least)
{
    for (size_t i = 0; i < selection->spared.count; i++)
        if (path_below(selection->spared.items[i], name))
            return false;
    return !(selection->spares_kept && is_in_kept(name, is_directory)) &&
           (!selection->match.count ||
            glob_match(&selection->match, name, is_directory) >= least) &&
           (!selection->include.count ||
            glob_match(&selection->include, name, is_directory) >= least) &&
           glob_match(&selection->exclude, name, is_directory) != GLOB_YES;
}

bool selection_wants(const struct selection *selection, const char *name, bool is_directory)
{
    return (!selection->list || file_list_has(selection->list, name)) &&
           reaches(selection, name, is_directory, GLOB_YES);
}

bool selection_enters(const struct selection *selection, const char *directory)
{
    return reaches(selection, directory, true, GLOB_DEEPER);
}

size_t selection_weight(const struct selection *selection)
{
    return selection->match.weight + selection->include.weight + selection->exclude.weight;
}

void selection_free(struct selection *selection)
{
    free(selection->name_prefix);
    strings_free(&selection->spared);
    glob_free(&selection->match);
    glob_free(&selection->include);
    glob_free(&selection->exclude);
    file_list_free(selection->list);
}
