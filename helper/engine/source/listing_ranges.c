#include "engine/source/listing_ranges.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define DEEPEST_LOOK 4

static int by_text(const void *left, const void *right)
{
    return strcmp(*(char *const *)left, *(char *const *)right);
}

void listing_find_bounds(struct active_transfer *active, const char *prefix, const char *last_key,
                         const char *end, size_t most, struct strings *bounds)
{
    AUTO_STRINGS struct strings found = {0};
    /* Where the top has few directories, we look into the one that the listing has reached. */
    const char *level = last_key + strlen(prefix);
    for (int depth = 0; level && depth < DEEPEST_LOOK && found.count < most; depth++) {
        AUTO_FREE char *directory = text_slice(last_key, (size_t)(level - last_key));
        struct page page = {.start_after = last_key, .stops_at_directories = true};
        struct call call = {&active->run->cancelled};
        if (active->store->operations->list(active->store, directory, &page, &call) == 0)
            for (size_t i = 0; i < page.directories.count; i++)
                if (strcmp(page.directories.items[i], last_key) > 0 &&
                    (!end || strcmp(page.directories.items[i], end) < 0))
                    strings_add(&found, page.directories.items[i]);
        page_free(&page);
        level = strchr(level, '/');
        level = level ? level + 1 : NULL;
    }
    if (found.count == 0)
        return;
    qsort(found.items, found.count, sizeof(char *), by_text);
    size_t count = MIN(found.count, most);
    for (size_t i = 1; i <= count; i++)
        strings_add(bounds, found.items[i * (found.count + 1) / (count + 1) - 1]);
}
