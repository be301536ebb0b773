/* Targets for what mounts store: a directory's listing, and the record of where they are. */
#include "fuzz.h"
#include "job/state/mount_record.h"
#include "mount/blocks.h"
#include "mount/saved_listing.h"
#include "plan/rule_text.h"

#define LISTING "listing"

/* In place of the mount's own, which would need a source. */
char *mount_entry_path(const struct mount *mount, const char *cache_dir, const struct node *node,
                       const char *what)
{
    (void)mount, (void)cache_dir, (void)node, (void)what;
    return text_copy(LISTING);
}

static void save_listing(const struct mount *mount, const struct directory *listing)
{
    struct tree tree = {0};
    struct folder folder = {memory_new(listing->count * sizeof(struct node *))};
    struct node root = {.folder = &folder};
    for (; folder.count < listing->count; folder.count++)
        folder.children[folder.count] = tree_add(&tree, &root, &listing->entries[folder.count]);
    saved_listing_write(mount, &root);
    while (folder.count > 0)
        free(folder.children[--folder.count]);
    free(folder.children);
    free(tree.buckets);
}

/* A listing that is accepted is the same after it has been saved again. */
void fuzz_mount_listing(const struct buffer *input)
{
    struct rule rule;
    struct error error;
    REQUIRE(rule_parse(RULE_IN, "s3://bucket/in/,mount,cache=immutable", &rule, &error) == 0);
    struct mount mount = {&(struct active_transfer){.route = &(struct route){&rule}},
                          .cache = &(struct block_cache){.space.cache_dir = (char *)"."}};
    struct directory first = {0};
    struct directory second = {0};
    fuzz_write_file(LISTING, input);
    if (saved_listing_read(&mount, NULL, &first)) {
        save_listing(&mount, &first);
        REQUIRE(saved_listing_read(&mount, NULL, &second));
    }
    REQUIRE(first.count == second.count);
    for (size_t i = 0; i < first.count; i++) {
        const struct directory_entry *one = &first.entries[i];
        const struct directory_entry *other = &second.entries[i];
        REQUIRE(text_equal(one->name, other->name) && text_equal(one->version, other->version));
        REQUIRE(one->size == other->size && one->only_whole == other->only_whole &&
                memcmp(&one->modified, &other->modified, sizeof(one->modified)) == 0);
    }
    directory_free(&first);
    directory_free(&second);
    rule_free(&rule);
}

/* Each point has its source, and an output spares only points. */
void fuzz_mount_record(const struct buffer *input)
{
    struct job_identity identity = {.directory = (char *)".", .stage_dir = (char *)"/stage"};
    struct route route = {&(struct rule){.kind = RULE_OUT}, .source.path = (char *)"/stage/out"};
    AUTO_STRINGS struct strings points = {0};
    fuzz_write_file("mounts", input);
    mount_record_list(&identity, &points);
    mount_record_apply(&identity, &route, 1);
    REQUIRE(route.mounts.points.count == route.mounts.originals.count);
    REQUIRE(route.selection.spared.count <= points.count);
    mount_record_free_view(&route);
}
