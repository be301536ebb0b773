#include "engine/source/listing.h"

#include "common/path.h"
#include "engine/source/from_list.h"
#include "engine/source/listing_ranges.h"
#include "engine/transfer/item.h"

#include <stdlib.h>
#include <string.h>

#define MOST_LISTERS 16
#define PAGES_BEFORE_DIVIDING 4

/* Lists the keys after `start` and up to `end`. Either may be NULL. */
struct lister {
    struct task task;
    struct active_transfer *active;
    char *prefix;
    char *start;
    char *end;
    char *last_key;
    bool may_divide;
    size_t root_length;
    bool has_root_marker;
    bool has_other_keys;
    /* Keys come sorted, so only the files whose names begin the present one can clash with it. */
    struct beginning *beginnings;
    size_t beginning_count;
};

/* An empty one waits, since some tools leave such an object to stand for a directory. */
struct beginning {
    char *key;
    struct item *waiting;
};

int listing_has_keys_below(struct active_transfer *active, const char *key, struct error *error)
{
    AUTO_FREE char *prefix = text_format("%s/", key);
    struct page page = {.stops_at_directories = true};
    struct retry retry;
    active_retry_init(&retry, active, "list", prefix);
    while (RETRYING(retry, active->store->operations->list(active->store, prefix, &page,
                                                           &retry.call)) == 0 &&
           page.cursor && page.count + page.directories.count == 0)
        continue;
    bool found = page.count + page.directories.count > 0;
    page_free(&page);
    if (retry_result(&retry, error) < 0)
        return error->kind == ERROR_DENIED || error->kind == ERROR_ABSENT ? 0 : -1;
    return found;
}

static void drop_beginning(struct lister *lister, bool is_file)
{
    struct beginning *last = &lister->beginnings[--lister->beginning_count];
    if (last->waiting)
        (is_file ? item_submit : item_free)(last->waiting);
    free(last->key);
}

/* Settles the files before `key`. Returns the one, not empty, that is also its directory. */
static const char *pass_beginnings(struct lister *lister, const char *key)
{
    while (lister->beginning_count > 0 &&
           !text_starts(key, lister->beginnings[lister->beginning_count - 1].key))
        drop_beginning(lister, true);
    for (size_t i = 0; i < lister->beginning_count; i++) {
        const struct beginning *beginning = &lister->beginnings[i];
        if (key[strlen(beginning->key)] != '/')
            continue;
        if (!beginning->waiting)
            return beginning->key;
        while (lister->beginning_count > i)
            drop_beginning(lister, lister->beginning_count > i + 1);
    }
    return NULL;
}

/* The keys below the last files may have fallen to the next lister. */
static int end_beginnings(struct lister *lister, int result, struct error *error)
{
    while (lister->beginning_count > 0) {
        const struct beginning *last = &lister->beginnings[lister->beginning_count - 1];
        int below =
            result >= 0 && last->waiting && lister->end && text_starts(lister->end, last->key)
                ? listing_has_keys_below(lister->active, last->key, error)
                : 0;
        result = below < 0 ? -1 : result;
        drop_beginning(lister, result >= 0 && !below);
    }
    return result;
}

static int refuse_clash(const struct lister *lister, const char *file_key, const char *inner_key,
                        struct error *error)
{
    AUTO_FREE char *file = location_url(&lister->active->route->source, file_key);
    AUTO_FREE char *inner = location_url(&lister->active->route->source, inner_key);
    return error_set(error,
                     "%s is an object and also the directory of %s, which no file "
                     "system can hold; leave one out with exclude=",
                     file, inner);
}

static int offer(struct lister *lister, const struct listed *listed, struct error *error)
{
    struct active_transfer *active = lister->active;
    const char *clash = pass_beginnings(lister, listed->key);
    bool is_directory = text_ends(listed->key, "/") && listed->size == 0;
    const char *below = listed->key + lister->root_length;
    AUTO_FREE char *name = text_slice(below, strlen(below) - (is_directory && *below));
    if (!active_needs_match(active))
        active->source_exists = true;
    *(is_directory && !*name ? &lister->has_root_marker : &lister->has_other_keys) = true;
    if ((is_directory && !*name) || !selection_wants(&active->route->selection, name, is_directory))
        return 0;

    AUTO_FREE char *cleaned = path_clean(name);
    if (!*name || *name == '/' || path_climbs(name) || !text_equal(name, cleaned)) {
        AUTO_FREE char *url = location_url(&active->route->source, listed->key);
        return error_set(error,
                         "the key %s is no safe file name: it has '..', '.' or an empty "
                         "part; leave it out with exclude=",
                         url);
    }
    if (clash)
        return refuse_clash(lister, clash, listed->key, error);
    struct item *item = is_directory ? item_new_directory(active, name) : item_new(active, name);
    item->entry.size = listed->size;
    item->entry.version = text_copy(listed->version);
    item->entry.uploaded = listed->modified;
    item->entry.in_parts = listed->in_parts;
    bool waits = !is_directory && listed->size == 0;
    if (!is_directory)
        *ARRAY_APPEND(lister->beginnings, lister->beginning_count) =
            (struct beginning){text_copy(listed->key), waits ? item : NULL};
    if (!waits)
        item_submit(item);
    return 0;
}

static uint64_t list_range(struct task *task);

static struct lister *lister_new(struct active_transfer *active, const char *prefix,
                                 const char *start, const char *end)
{
    const char *root = active->route->source.path;
    struct lister *lister = memory_new(sizeof(*lister));
    *lister = (struct lister){{.run = list_range}, active,
                              text_copy(prefix),   text_copy(start),
                              text_copy(end),      text_copy(start),
                              .may_divide = true,  .root_length = *root ? strlen(root) + 1 : 0};
    active->listers++;
    return lister;
}

static void lister_free(struct lister *lister)
{
    lister->active->listers--;
    free(lister->beginnings);
    free(lister->prefix);
    free(lister->start);
    free(lister->end);
    free(lister->last_key);
    free(lister);
}

/* One that divides stands for as many as it may add, so that others do not all do so at once. */
static void divide(struct lister *lister)
{
    struct active_transfer *active = lister->active;
    size_t running = active->listers;
    if (running > MOST_LISTERS / 2 ||
        !atomic_compare_exchange_strong(&active->listers, &running, MOST_LISTERS))
        return;
    AUTO_STRINGS struct strings bounds = {0};
    listing_find_bounds(active, lister->prefix, lister->last_key, lister->end,
                        MOST_LISTERS - running, &bounds);
    for (size_t i = 0; i < bounds.count; i++)
        active_submit(active,
                      &lister_new(active, lister->prefix, bounds.items[i],
                                  FIRST_OF(bounds.items[i + 1], lister->end))
                           ->task,
                      PRIORITY_LISTING);
    active->listers -= MOST_LISTERS - running;
    lister->may_divide = bounds.count > 0;
    if (bounds.count > 0)
        text_replace(&lister->end, text_copy(bounds.items[0]));
}

/* Returns 1 once the lister's range has ended. */
static int take_page(struct lister *lister, const struct page *page, struct error *error)
{
    const char *previous = lister->last_key;
    for (size_t i = 0; i < page->count; previous = page->entries[i++].key) {
        const char *key = page->entries[i].key;
        if (!text_starts(key, lister->prefix))
            return error_set(error, "the listing strays outside %s", lister->prefix);
        /* Azure's directories gain a slash on the way here, but its listings are never divided. */
        bool in_order = !previous || strcmp(previous, key) < 0;
        lister->may_divide &= in_order;
        if (!in_order && (lister->start || lister->end))
            return error_set(error,
                             "the store lists %s out of order, so it cannot be listed in parallel; "
                             "add connections=1",
                             key);
        if (lister->end && strcmp(key, lister->end) > 0)
            return 1;
        if (offer(lister, &page->entries[i], error) < 0)
            return -1;
    }
    text_replace(&lister->last_key, text_copy(previous));
    return !page->cursor;
}

static int list_pages(struct lister *lister, struct error *error)
{
    struct active_transfer *active = lister->active;
    struct store *store = active->store;
    struct page page = {.start_after = lister->start,
                        .wants_times = rule_option(active->route->rule, OPTION_CACHE) != NULL};
    struct retry retry;
    active_retry_init(&retry, active, "list", lister->prefix);
    int result = 0;
    for (size_t pages = 1; result == 0; pages++) {
        result =
            RETRYING(retry, store->operations->list(store, lister->prefix, &page, &retry.call));
        /* If the last page was used up before this one came, the listing is what holds us up. */
        bool is_slow = pages % PAGES_BEFORE_DIVIDING == 0 && pool_is_starved(active->pool);
        if (result == 0)
            result = take_page(lister, &page, &retry.call.error);
        if (result == 0 && is_slow && page.can_be_divided && lister->may_divide && lister->last_key)
            divide(lister);
        pool_keep_up(active->pool);
    }
    page_free(&page);
    result = end_beginnings(lister, result, &retry.call.error);
    if (result >= 0 && lister->has_root_marker && !lister->has_other_keys &&
        active->sink->is_file_system && !active_needs_match(active))
        item_submit(item_new_directory(active, ""));
    lister_free(lister);
    *error = retry.call.error;
    return result;
}

static uint64_t list_range(struct task *task)
{
    struct active_transfer *active = task->owner;
    struct error error;
    if (list_pages((struct lister *)task, &error) < 0)
        active_fail(active, &error);
    return TASK_UNMEASURED;
}

/* `as_object` is why the source could not be read as an object, or NULL. */
static void listing_prefix(struct active_transfer *active, const struct error *as_object)
{
    if (as_object && !active->store->operations->list) {
        (as_object->kind == ERROR_ABSENT ? active_absent : active_fail)(active, as_object);
        return;
    }
    const char *root = active->route->source.path;
    struct error error;
    int below =
        active->empty_source == EMPTY_IN_DOUBT ? listing_has_keys_below(active, root, &error) : 1;
    if (below < 0)
        active_fail(active, &error);
    if (below == 0) {
        active->empty_source = EMPTY_IS_FILE;
        item_submit(item_new(active, ""));
    }
    if (below <= 0)
        return;
    AUTO_FREE char *prefix =
        text_format("%s%s%s", root, *root ? "/" : "", active->route->selection.name_prefix);
    int result = list_pages(lister_new(active, prefix, NULL, NULL), &error);
    /* Denied is not absent, and it is what the user should hear about. */
    if (as_object && as_object->kind == ERROR_DENIED && !active->source_exists)
        active_fail(active, as_object);
    else if (result < 0)
        active_fail(active, &error);
}

void listing_item_failed(struct item *item, const struct error *error)
{
    struct active_transfer *active = item->active;
    if (item->is_unseen && !item->admitted && error->kind == ERROR_ABSENT) {
        struct error refusal;
        if (from_list_miss(active, item->entry.name, &refusal) < 0)
            active_fail(active, &refusal);
        item_free(item);
        return;
    }
    if (active->source_exists || active->source->is_file_system || item->is_unseen ||
        (error->kind != ERROR_ABSENT && error->kind != ERROR_DENIED)) {
        item_failed(item, error);
        return;
    }
    item_free(item);
    listing_prefix(active, error);
}

void listing_source(struct active_transfer *active)
{
    if (active->route->selection.must_be_directory ||
        (!*active->route->source.path && active->store->operations->list))
        listing_prefix(active, NULL);
    else
        item_submit(item_new(active, ""));
}
