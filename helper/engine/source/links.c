#include "engine/source/links.h"

#include "common/path.h"
#include "common/plugin_protocol.h"
#include "fs/cache_path.h"
#include "fs/link_text.h"
#include "fs/same_file.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#define LOOP "it leads to a directory that holds it"

struct links {
    struct active_transfer *active;
    pthread_mutex_t lock;
    char *root; /* resolved */
    /* Set if the files leave $STAGE_DIR, so that no link may lead back into it. */
    const char *stage_dir;
    char *real_stage_dir;
};

struct source_link {
    const struct links *links;
    const char *name;
    char *directory; /* the name of the one that holds it */
    char *path;
    char *text;
    char *named;        /* what the text names, which may be another link */
    char *end;          /* where all links end; NULL if that is nowhere */
    struct stat status; /* of `end` */
};

struct links *links_new(struct active_transfer *active)
{
    struct links *links = memory_new(sizeof(*links));
    *links = (struct links){active, PTHREAD_MUTEX_INITIALIZER};
    return links;
}

static void find_bounds(struct links *links)
{
    const struct route *route = links->active->route;
    links->root = path_resolve(route->source.path, NULL);
    bool is_copy = route->rule->kind == RULE_COPY;
    const char *stage_dir = is_copy ? text_from_environment(STAGE_DIR_VARIABLE) : route->stage_dir;
    if (!stage_dir)
        return;
    links->real_stage_dir = path_resolve(stage_dir, NULL);
    if (!is_copy || (path_below(links->real_stage_dir, links->root) &&
                     !path_below(links->real_stage_dir, links->active->directory_target)))
        links->stage_dir = stage_dir;
}

static void prepare(struct links *links)
{
    pthread_mutex_lock(&links->lock);
    if (!links->root)
        find_bounds(links);
    pthread_mutex_unlock(&links->lock);
}

static bool target_holds_links(const struct active_transfer *active)
{
    return active->sink->is_file_system || active->packing;
}

static char *path_of(const struct source_link *link, const char *name)
{
    return path_join(link->links->root, name);
}

/* Whether the rule moves `name`, which is at `path`. */
static bool is_moved(const struct source_link *link, const char *name, const char *path)
{
    struct stat status;
    bool is_directory = lstat(path, &status) == 0 && S_ISDIR(status.st_mode);
    return !*name || selection_wants(&link->links->active->route->selection, name, is_directory);
}

static bool is_behind_link(const struct source_link *link, const char *name)
{
    AUTO_FREE char *path = path_of(link, name);
    AUTO_FREE char *real = path_resolve_parent(path);
    return *name && !text_equal(path, real);
}

/* Whether the same text finds a copy of the same file at the target. */
static bool works_as_typed(const struct source_link *link)
{
    const struct active_transfer *active = link->links->active;
    AUTO_FREE char *name = link_text_apply(link->directory, link->text);
    AUTO_FREE char *path = name ? path_of(link, name) : NULL;
    struct stat found;
    if (!name || stat(path, &found) < 0 || found.st_ino != link->status.st_ino ||
        found.st_dev != link->status.st_dev)
        return false;
    if (!active_needs_match(active) && active->route->selection.exclude.count == 0)
        return true;
    /* A filter may leave out a link or a directory that the text passes through. */
    AUTO_FREE char *typed = path_clean(link->text);
    AUTO_FREE char *shortest = link_text_between(link->directory, name);
    return text_equal(typed, shortest) && is_moved(link, name, path) && !is_behind_link(link, name);
}

/* The name that `path` gets below the directory `top`, or NULL if it does not arrive there. */
static char *name_below(const struct source_link *link, const char *top, const char *path)
{
    AUTO_FREE char *top_path = path_of(link, top);
    AUTO_FREE char *real_top = *top ? path_resolve(top_path, NULL) : NULL;
    const char *rest = path_below(FIRST_OF(real_top, top_path), path);
    AUTO_FREE char *name = rest ? path_join(top, rest) : NULL;
    return name && !text_equal(name, link->name) && is_moved(link, name, path) ? text_copy(name)
                                                                               : NULL;
}

/* The relative text that leads to the copy of `path`, or NULL if the rule makes none. */
static char *text_to_copy(const struct source_link *link, const char *path)
{
    AUTO_FREE char *name = name_below(link, "", path);
    /* The link may itself lie in a tree that goes in place of another link. */
    AUTO_FREE char *top = text_copy(link->links->stage_dir ? link->directory : "");
    for (; !name && *top; text_replace(&top, path_parent(top)))
        name = name_below(link, top, path);
    return name ? link_text_between(link->directory, name) : NULL;
}

static char *text_within_rule(const struct source_link *link)
{
    if (works_as_typed(link))
        return text_copy(link->text);
    return text_to_copy(link, link->named) ?: text_to_copy(link, link->end);
}

static bool is_loop(const struct source_link *link)
{
    AUTO_FREE char *name = text_copy(link->name);
    while (*name) {
        text_replace(&name, path_parent(name));
        AUTO_FREE char *path = path_of(link, name);
        AUTO_FREE char *real = path_resolve(path, NULL);
        if (path_below(link->end, real))
            return true;
    }
    return false;
}

static void keep_link(struct link_plan *plan, const char *text)
{
    plan->form = LINK_AS_LINK;
    plan->text = text_copy(text);
}

static void send_content(const struct source_link *link, struct link_plan *plan)
{
    plan->form = S_ISDIR(link->status.st_mode) ? LINK_AS_TREE : LINK_AS_FILE;
    plan->status = link->status;
}

static void plan_for_store(const struct source_link *link, struct link_plan *plan)
{
    if (!link->end)
        *plan = (struct link_plan){LINK_LEFT_OUT, .reason = "it is a link to nothing"};
    else if (S_ISDIR(link->status.st_mode) && is_loop(link))
        *plan = (struct link_plan){LINK_LEFT_OUT, .reason = LOOP};
    else
        send_content(link, plan);
}

/* The source stays where it is, so a link may lead back to it. */
static void plan_for_copy(const struct source_link *link, struct link_plan *plan)
{
    AUTO_FREE char *within = link->end ? text_within_rule(link) : NULL;
    /* With split, the copy that the link should lead to may be on another node. */
    if (within && !rule_option(link->links->active->route->rule, OPTION_SPLIT))
        keep_link(plan, within);
    else if (!link->end || (*link->text == '/' && !within))
        keep_link(plan, link->text);
    else if (S_ISREG(link->status.st_mode) && eaccess(link->end, R_OK) == 0)
        send_content(link, plan);
    else
        keep_link(plan, link->end);
}

/* For a link that ends outside $STAGE_DIR. */
static const char *text_leading_out(const struct source_link *link)
{
    const struct links *links = link->links;
    AUTO_FREE char *job_directory = path_parent(links->real_stage_dir);
    /* Our own files are there, so the script cannot have meant them. */
    if (*link->text != '/')
        return path_below(job_directory, link->end) ? link->text : link->end;
    bool passes_through = path_below(links->stage_dir, link->text) ||
                          path_below(links->real_stage_dir, link->text) ||
                          path_below(links->real_stage_dir, link->named);
    return passes_through ? link->end : link->text;
}

/*
 * A link that was staged in from the target has the time of its original. If that still leads to
 * the same data, a copy in its place would only cost the user the link.
 */
static char *text_of_original(const struct source_link *link, const struct stat *own)
{
    const struct active_transfer *active = link->links->active;
    AUTO_FREE char *target = path_join(active->directory_target, link->name);
    struct stat found;
    if (active->packing || lstat(target, &found) < 0 || !S_ISLNK(found.st_mode) ||
        !same_file_has_same_time(&found, own) || !same_file_seems_within(target, link->end))
        return NULL;
    return link_text_read(target);
}

static void keep_loop(const struct source_link *link, struct link_plan *plan)
{
    AUTO_FREE char *real = path_resolve_parent(link->path);
    AUTO_FREE char *directory = path_parent(real);
    AUTO_FREE char *relative = link_text_between(directory, link->end);
    keep_link(plan, *link->text == '/' ? relative : link->text);
    active_note_once(link->links->active, "%s stays a link, without its content: " LOOP,
                     link->path);
}

static void plan_for_output(const struct source_link *link, struct link_plan *plan)
{
    mode_t mode = link->status.st_mode;
    if (!link->end) {
        /* Another node may have the file. */
        AUTO_FREE char *within = *link->text == '/' ? text_to_copy(link, link->named) : NULL;
        keep_link(plan, FIRST_OF(within, link->text));
        return;
    }
    AUTO_FREE char *text = text_within_rule(link);
    if (!text && !path_below(link->links->real_stage_dir, link->end) &&
        !cache_path_holds(link->links->real_stage_dir, link->end))
        text = text_copy(text_leading_out(link));
    if (!text)
        text = text_of_original(link, &plan->status);
    if (text || (!S_ISREG(mode) && !S_ISDIR(mode)))
        keep_link(plan, FIRST_OF(text, link->text));
    else if (S_ISDIR(mode) && is_loop(link))
        keep_loop(link, plan);
    else
        send_content(link, plan);
}

static bool leads_nowhere(int cause)
{
    return cause == ENOENT || cause == ENOTDIR || cause == ELOOP || cause == ENAMETOOLONG;
}

static int follow(struct source_link *link, struct error *error)
{
    link->named = link_text_locate(link->path, link->text);
    if (stat(link->path, &link->status) == 0 && (link->end = realpath(link->path, NULL)))
        return 0;
    /* A link that we may not follow is as useful at the target as it is here. */
    if (leads_nowhere(errno) || (errno == EACCES && target_holds_links(link->links->active)))
        return 0;
    return error_system(error, "cannot read %s", link->path);
}

static void link_free(struct source_link *link)
{
    free(link->directory);
    free(link->path);
    free(link->text);
    free(link->named);
    free(link->end);
}

/* Returns 1 if the link leads into none of the job's mounts, which stage-out never enters. */
static int plan_for_mount(const struct source_link *link, struct link_plan *plan,
                          struct error *error)
{
    const struct active_transfer *active = link->links->active;
    const struct route_mounts *mounts = &active->route->mounts;
    AUTO_FREE char *end = mounts->points.count > 0 ? link_text_follow(link->path) : NULL;
    AUTO_FREE char *resolved = end ? path_resolve(end, NULL) : NULL;
    const char *name = resolved ? path_below(link->links->real_stage_dir, resolved) : NULL;
    for (size_t i = 0; name && i < mounts->points.count; i++) {
        const char *inside = path_below(mounts->points.items[i], name);
        if (!inside)
            continue;
        if (!*mounts->originals.items[i] || !target_holds_links(active))
            return error_set(error,
                             "%s is a link into the mount at %s, which is never sent; have "
                             "the script copy the file, or leave the link out with exclude=",
                             link->path, mounts->points.items[i]);
        AUTO_FREE char *original = path_join(mounts->originals.items[i], inside);
        keep_link(plan, original);
        return 0;
    }
    return 1;
}

int links_plan(struct links *links, const char *name, const struct stat *status,
               struct link_plan *plan, struct error *error)
{
    prepare(links);
    *plan = (struct link_plan){LINK_VANISHED, .status = *status};
    __attribute__((cleanup(link_free))) struct source_link link = {
        links, name, path_parent(name), path_join(links->active->route->source.path, name)};
    if (!(link.text = link_text_read(link.path))) {
        if (errno == EINVAL)
            return error_set_kind(error, ERROR_CHANGED, "%s changed while it was read", link.path);
        return leads_nowhere(errno) ? 0 : error_system(error, "cannot read %s", link.path);
    }
    int result = plan_for_mount(&link, plan, error);
    if (result <= 0)
        return result;
    if (follow(&link, error) < 0)
        return -1;
    if (!target_holds_links(links->active))
        plan_for_store(&link, plan);
    else if (links->stage_dir)
        plan_for_output(&link, plan);
    else
        plan_for_copy(&link, plan);
    return 0;
}

bool links_is_tree(struct links *links, const char *name)
{
    prepare(links);
    if (target_holds_links(links->active) && !links->stage_dir)
        return false;
    AUTO_FREE char *path = path_join(links->root, name);
    struct stat status;
    struct link_plan plan;
    struct error ignored;
    if (!path_is_directory(path) || lstat(path, &status) < 0 ||
        links_plan(links, name, &status, &plan, &ignored) < 0)
        return false;
    free(plan.text);
    return plan.form == LINK_AS_TREE;
}

void links_free(struct links *links)
{
    if (!links)
        return;
    pthread_mutex_destroy(&links->lock);
    free(links->root);
    free(links->real_stage_dir);
    free(links);
}
