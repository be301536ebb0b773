#include "mount/saved_listing.h"

#include "cache/cache_dir.h"
#include "common/io.h"
#include "mount/blocks.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#define LARGEST_LISTING (2 * GIB)
#define NANOSECONDS 1000000000
/* Each entry is "MODE SIZE MODIFIED WHOLE NAME", a NUL, the version and a NUL. This follows the
 * last. */
#define END "end"

/* NULL unless the rule has cache=immutable. */
static char *path_of(const struct mount *mount, const struct node *directory)
{
    const struct rule *rule = mount->active->route->rule;
    const struct store *store = mount->active->store;
    /* Directories that were listed at different times could be of different commits. */
    if (!*FIRST_OF(rule_option(rule, OPTION_CACHE), "") || (store && store->operations->pin))
        return NULL;
    AUTO_FREE char *selection = rule_describe_selection(rule);
    AUTO_FREE char *what =
        text_format("directory %" PRIx64, text_hash(selection, strlen(selection), 0));
    return mount_entry_path(mount, mount->cache->space.cache_dir, directory, what);
}

bool saved_listing_read(const struct mount *mount, const struct node *directory,
                        struct directory *listing)
{
    AUTO_FREE char *path = path_of(mount, directory);
    AUTO_BUFFER struct buffer text = {0};
    struct error ignored;
    if (!path || io_read_file(path, LARGEST_LISTING, &text, &ignored) < 0 || !text.data)
        return false;
    utimensat(AT_FDCWD, path, NULL, 0);
    char *at = text.data;
    for (const char *end = at + text.length, *version;
         at < end && (version = strchr(at, '\0') + 1) < end; at = strchr(version, '\0') + 1) {
        struct directory_entry *entry = ARRAY_APPEND(listing->entries, listing->count);
        entry->mode = (mode_t)strtoul(at, &at, 10);
        entry->size = strtoull(at, &at, 10);
        int64_t modified = strtoll(at, &at, 10);
        entry->modified = (struct timespec){modified / NANOSECONDS, modified % NANOSECONDS};
        entry->only_whole = strtoul(at, &at, 10);
        entry->name = text_copy(at + (*at == ' '));
        entry->version = text_copy(version);
    }
    listing->exists = at <= text.data + text.length && text_equal(at, END);
    if (!listing->exists)
        directory_free(listing);
    return listing->exists;
}

void saved_listing_write(const struct mount *mount, const struct node *directory)
{
    AUTO_FREE char *path = path_of(mount, directory);
    AUTO_BUFFER struct buffer text = {0};
    if (!path || directory->folder->count == 0)
        return;
    for (uint32_t i = 0; i < directory->folder->count; i++) {
        const struct node *child = directory->folder->children[i];
        buffer_add_format(&text, "%u %" PRIu64 " %" PRId64 " %d ", child->mode, child->size,
                          child->modified, child->comes_whole);
        buffer_add(&text, child->name, strlen(child->name) + 1);
        buffer_add(&text, node_version(child), strlen(node_version(child)) + 1);
    }
    buffer_add_text(&text, END);
    cache_dir_save(mount->cache->space.cache_dir, path, &text);
}

void saved_listing_remove(const struct mount *mount, const struct node *directory)
{
    AUTO_FREE char *path = path_of(mount, directory);
    if (path)
        unlink(path);
}
