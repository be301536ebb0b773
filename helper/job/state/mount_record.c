#include "job/state/mount_record.h"

#include "common/io.h"
#include "common/mount_points.h"
#include "common/path.h"
#include "config/json.h"
#include "fs/link_text.h"

#include <sys/stat.h>
#include <unistd.h>

/* It outlasts the mounts, so that links which lead into them are still recognised. */
#define RECORD "mounts"
#define LARGEST_RECORD (64 * MIB)

static int save(const struct job_identity *identity, const struct route_mounts *mounts,
                bool are_gone, struct error *error)
{
    AUTO_JSON struct json_object *json = json_object_new_object();
    AUTO_FREE char *path = job_path(identity, RECORD);
    json_set_strings(json, "points", &mounts->points);
    json_set_strings(json, "originals", &mounts->originals);
    json_set_flag(json, "gone", are_gone);
    return json_save(path, json, error);
}

int mount_record_save(const struct job_identity *identity, const struct route_mounts *mounts,
                      struct error *error)
{
    return save(identity, mounts, false, error);
}

static struct json_object *load(const struct job_identity *identity)
{
    AUTO_FREE char *path = identity->directory ? job_path(identity, RECORD) : NULL;
    AUTO_BUFFER struct buffer text = {0};
    struct error ignored;
    return path && io_read_regular_file(path, LARGEST_RECORD, &text, &ignored) == 0
               ? json_parse(buffer_text(&text), path, &ignored)
               : NULL;
}

static void read_mounts(struct json_object *json, struct route_mounts *mounts)
{
    route_mounts_free(mounts);
    json_strings(json, "points", &mounts->points);
    json_strings(json, "originals", &mounts->originals);
    if (mounts->points.count != mounts->originals.count)
        route_mounts_free(mounts);
}

void mount_record_apply(const struct job_identity *identity, struct route *routes, size_t count)
{
    AUTO_JSON struct json_object *json = load(identity);
    for (struct route *route = routes; json && route < routes + count; route++) {
        if (route->rule->kind != RULE_OUT)
            continue;
        read_mounts(json, &route->mounts);
        strings_free(&route->selection.spared);
        for (size_t i = 0; i < route->mounts.points.count; i++) {
            AUTO_FREE char *point = path_join(identity->stage_dir, route->mounts.points.items[i]);
            const char *name = path_below(route->source.path, point);
            if (name)
                strings_add(&route->selection.spared, name);
        }
    }
}

int mount_record_check_source(const struct job_identity *identity, const struct route *route,
                              struct error *error)
{
    const struct strings *points = &route->mounts.points;
    if (points->count == 0)
        return 0;
    AUTO_FREE char *end = link_text_follow(route->source.path);
    AUTO_FREE char *resolved = path_resolve(end, NULL);
    AUTO_FREE char *stage_dir = path_resolve(identity->stage_dir, NULL);
    const char *name = path_below(stage_dir, resolved);
    for (size_t i = 0; name && i < points->count; i++)
        if (path_below(points->items[i], name))
            return error_set(error,
                             "%s leads into the mount at %s, which is never sent; have the script "
                             "copy what it needs",
                             route->source.path, points->items[i]);
    return 0;
}

int mount_record_view(const struct job_identity *identity, const struct route *route,
                      struct route *view, struct error *error)
{
    *view = *route;
    view->mounts = (struct route_mounts){0};
    view->selection.spared = (struct strings){0};
    mount_record_follow(identity);
    mount_record_apply(identity, view, 1);
    return mount_record_check_source(identity, view, error);
}

void mount_record_free_view(struct route *view)
{
    route_mounts_free(&view->mounts);
    strings_free(&view->selection.spared);
}

void mount_record_list(const struct job_identity *identity, struct strings *points)
{
    AUTO_JSON struct json_object *json = load(identity);
    AUTO_STRINGS struct strings names = {0};
    json_strings(json, "points", &names);
    for (size_t i = 0; i < names.count; i++)
        strings_take(points, path_join(identity->stage_dir, names.items[i]));
}

void mount_record_follow(const struct job_identity *identity)
{
    AUTO_JSON struct json_object *json = load(identity);
    if (!json || json_flag(json, "gone"))
        return;
    struct route_mounts mounts = {0};
    read_mounts(json, &mounts);
    AUTO_FREE char *stage_dir = path_resolve_parent(identity->stage_dir);
    AUTO_STRINGS struct strings found = {0};
    mount_points_find(stage_dir, &found);
    bool has_moved = false;
    /* They were made in the record's order. */
    for (size_t i = 0; found.count == mounts.points.count && i < found.count; i++) {
        const char *name = path_below(stage_dir, found.items[i]);
        has_moved |= !text_equal(name, mounts.points.items[i]);
        text_replace(&mounts.points.items[i], text_copy(name));
    }
    if (has_moved)
        save(identity, &mounts, false, &(struct error){0});
    route_mounts_free(&mounts);
}

void mount_record_clear(const struct job_identity *identity)
{
    mount_record_follow(identity);
    AUTO_JSON struct json_object *json = load(identity);
    if (!json || json_flag(json, "gone") || !mount_points_detach(identity->directory))
        return;
    struct route_mounts mounts = {0};
    read_mounts(json, &mounts);
    for (size_t i = 0; i < mounts.points.count; i++) {
        AUTO_FREE char *point = path_join(identity->stage_dir, mounts.points.items[i]);
        struct stat status;
        if (rmdir(point) < 0 && lstat(point, &status) == 0 && S_ISREG(status.st_mode) &&
            status.st_size == 0)
            unlink(point);
    }
    save(identity, &mounts, true, &(struct error){0});
    route_mounts_free(&mounts);
}
