#include "plan/hub_name.h"

#include "common/path.h"
#include "plan/url.h"

#include <stdlib.h>
#include <string.h>

#define NAME_ALPHABET ALPHANUMERICS "-._"
#define MODELS "models"

static const char *const TYPES[] = {MODELS, "datasets", "spaces", "kernels"};

/* Moves `text` past the type, if it starts with one. */
static const char *take_type(const char **text)
{
    for (size_t i = 0; i < COUNT_OF(TYPES); i++) {
        const char *rest = path_below(TYPES[i], *text);
        if (rest) {
            *text = rest;
            return TYPES[i];
        }
    }
    return TYPES[0];
}

/* A slash ends a revision, except in the hub's own refs for pull requests and conversions. */
static size_t revision_length(const char *text)
{
    static const struct {
        const char *start;
        const char *alphabet;
    } REFS[] = {{"refs/pr/", DIGITS}, {"refs/convert/", NAME_ALPHABET}};
    for (size_t i = 0; i < COUNT_OF(REFS); i++) {
        size_t start = strlen(REFS[i].start);
        size_t name = text_starts(text, REFS[i].start) ? strspn(text + start, REFS[i].alphabet) : 0;
        if (name > 0 && name == strcspn(text + start, "/"))
            return start + name;
    }
    return strcspn(text, "/");
}

char *hub_name_split(const char *text, const char **path)
{
    struct buffer bucket = {0};
    const char *type = take_type(&text);
    if (!text_equal(type, MODELS))
        buffer_add_format(&bucket, "%s/", type);
    const char *at = text + strcspn(text, "/@");
    if (*at == '/')
        at += 1 + strcspn(at + 1, "/@");
    buffer_add(&bucket, text, (size_t)(at - text));
    for (const char *end = *at == '@' ? at + 1 + revision_length(at + 1) : at; at < end; at++)
        buffer_add_format(&bucket, *at == '/' ? "%%%02X" : "%c", *at);
    *path = at + (*at == '/');
    return buffer_take(&bucket);
}

static bool is_name(const char *text)
{
    return *text != '.' && text_made_of(text, NAME_ALPHABET);
}

static bool is_hub_host(const char *host)
{
    return text_equal(host, "huggingface.co") || text_equal(host, "hf.co");
}

bool hub_name_is_page(const char *host, const char *path)
{
    const char *rest;
    AUTO_FREE char *repository = hub_name_split(path, &rest);
    return is_hub_host(host) && strchr(repository, '/') && !text_starts(path, "api/") &&
           (!*rest || path_below("tree", rest) || path_below("blob", rest));
}

int hub_name_parse(const char *bucket, struct hub_name *name, struct error *error)
{
    const char *type = take_type(&bucket);
    const char *at = strchrnul(bucket, '@');
    *name = (struct hub_name){type, text_slice(bucket, (size_t)(at - bucket)),
                              url_decode(*at ? at + 1 : "main")};
    AUTO_FREE char *owner = path_parent(name->repository);
    AUTO_FREE char *plural = text_format("%ss", owner);
    if (text_equal(owner, "buckets"))
        return error_set(error, "hf://buckets/ is not supported; only repositories are");
    if (is_hub_host(owner))
        return error_set(error, "leave out %s/: write hf://OWNER/NAME", owner);
    if (strchr(name->repository, ':'))
        return error_set(error, "a revision follows '@', as in hf://OWNER/NAME@REVISION");
    for (size_t i = 0; i < COUNT_OF(TYPES); i++)
        if (text_equal(plural, TYPES[i]) && text_equal(type, MODELS))
            return error_set(error, "write hf://%s/, not hf://%s/", plural, owner);
    if (!is_name(owner) || !is_name(path_name(name->repository)))
        return error_set(error, "expected hf://OWNER/MODEL or hf://datasets/OWNER/DATASET, "
                                "with no glob in those names");
    if (!name->revision || !*name->revision || *name->revision == '.')
        return error_set(error, "expected a branch, tag or commit after '@'");
    return 0;
}

void hub_name_free(struct hub_name *name)
{
    free(name->repository);
    free(name->revision);
}
