#include "mount/source.h"

#include "common/path.h"
#include "engine/source/listing.h"
#include "engine/target_ops.h"
#include "fs/link_text.h"

#include <errno.h>
#include <limits.h>
#include <string.h>

/* A listing tells no mode. Any object may be a program, and a copy of it should be writable. */
#define OBJECT_PERMISSIONS 0755

void source_complete_object(struct directory_entry *entry)
{
    entry->mode |= OBJECT_PERMISSIONS;
    /* A prefix has no time, and zip refuses one before 1980. */
    if (entry->modified.tv_sec == 0)
        entry->modified.tv_sec = time(NULL);
}

bool source_must_describe(const struct mount *mount, const struct directory_entry *entry)
{
    const struct active_transfer *active = mount->active;
    /* Ceph and Swift list an object that is made of segments as an empty one. */
    return !active->store || (S_ISREG(entry->mode) && entry->size == 0 &&
                              active->route->source.scheme == SCHEME_S3 && active->store->endpoint);
}

/* An absolute link into the source would lead past the mount, to a version that is not pinned. */
static void keep_within(const struct mount *mount, const char *parent, bool is_directory,
                        struct directory_entry *link)
{
    const struct route *route = mount->active->route;
    AUTO_FREE char *root = path_resolve(route->source.path, NULL);
    AUTO_FREE char *named = path_resolve_parent(link->version);
    const char *name = path_below(root, named);
    if (name && (!*name || selection_wants(&route->selection, name, is_directory)))
        text_replace(&link->version, link_text_between(parent, name));
}

/* As in a copy: one that leaves the mount becomes the file, or a link to the original directory. */
static void describe_link(const struct mount *mount, const char *parent, const char *path,
                          struct directory_entry *entry)
{
    const struct selection *selection = &mount->active->route->selection;
    text_replace(&entry->version, link_text_read(path));
    struct stat status;
    if (!entry->version)
        entry->mode = 0;
    if (!entry->version || stat(path, &status) < 0)
        return;
    if (*entry->version == '/') {
        keep_within(mount, parent, S_ISDIR(status.st_mode), entry);
        return;
    }
    AUTO_FREE char *name = link_text_apply(parent, entry->version);
    if (name && (!*name || selection_wants(selection, name, S_ISDIR(status.st_mode))))
        return;
    if (S_ISREG(status.st_mode))
        directory_describe(entry, &status);
    else
        text_replace(&entry->version, path_resolve(path, NULL));
}

static int describe_file(const struct mount *mount, const char *parent, const char *path,
                         struct directory_entry *entry, struct error *error)
{
    struct stat status;
    /* A link that the rule itself names is followed. */
    if ((*entry->name ? lstat : stat)(path, &status) < 0)
        return errno == ENOENT || errno == ENOTDIR || errno == ENAMETOOLONG
                   ? 0
                   : error_system(error, "cannot read %s", path);
    directory_describe(entry, &status);
    if (S_ISLNK(status.st_mode))
        describe_link(mount, parent, path, entry);
    if (S_ISLNK(entry->mode))
        entry->size = strlen(entry->version);
    return 0;
}

static int describe_object(const struct mount *mount, const char *key,
                           struct directory_entry *entry, struct error *error)
{
    struct active_transfer *active = mount->active;
    struct object object = {0};
    bool exists = target_stat(active->engine, active->route, key, &object, error) == 0;
    bool lists = active->store->operations->list != NULL;
    if (!exists && error->kind != ERROR_ABSENT && (error->kind != ERROR_DENIED || !lists))
        return -1;
    struct error listing;
    int is_directory =
        lists && object.size == 0 ? listing_has_keys_below(active, key, &listing) : 0;
    if (is_directory < 0)
        *error = listing;
    if (is_directory < 0 || (!is_directory && !exists && error->kind == ERROR_DENIED))
        return -1;
    entry->only_whole = object.only_whole || object.in_one_stream;
    if (exists && (object.size_is_unknown || !*object.version ||
                   (entry->only_whole && object.size > LARGEST_WHOLE_FILE)))
        return error_set(error, "the server cannot send parts of one version of this file; leave "
                                "out 'mount'");
    if (is_directory || exists) {
        entry->mode = is_directory ? S_IFDIR : S_IFREG;
        entry->size = object.size;
        entry->modified.tv_sec = object.modified;
        text_replace(&entry->version, text_copy(object.version));
        source_complete_object(entry);
    }
    return 0;
}

int source_describe(const struct mount *mount, const char *parent, struct directory_entry *entry,
                    struct error *error)
{
    AUTO_FREE char *name = path_join(parent, entry->name);
    AUTO_FREE char *path = path_join(mount->active->route->source.path, name);
    entry->mode = 0;
    return mount->active->store ? describe_object(mount, path, entry, error)
                                : describe_file(mount, parent, path, entry, error);
}

bool source_shows(const struct mount *mount, const char *parent,
                  const struct directory_entry *entry)
{
    struct active_transfer *active = mount->active;
    const struct selection *selection = &active->route->selection;
    AUTO_FREE char *name = path_join(parent, entry->name);
    if (!entry->mode || !(S_ISDIR(entry->mode) ? selection_enters(selection, name)
                                               : selection_wants(selection, name, false)))
        return false;
    const char *reason = !S_ISDIR(entry->mode) && !S_ISREG(entry->mode) && !S_ISLNK(entry->mode)
                             ? "it is a socket, a pipe or a device"
                         : text_equal(entry->name, ".") || text_equal(entry->name, "..") ||
                                 strlen(entry->name) > NAME_MAX
                             ? "no file can have that name"
                         : S_ISREG(entry->mode) && !entry->version ? "the store gives it no version"
                                                                   : NULL;
    if (reason) {
        AUTO_FREE char *path = path_join(active->route->source.path, name);
        AUTO_FREE char *url = location_url(&active->route->source, path);
        active_note_once(active, "the mount leaves out %s: %s", url, reason);
    }
    return !reason;
}
