#include "engine/archive/extract.h"

#include "common/clock.h"
#include "engine/archive/extract_cached.h"
#include "engine/archive/unpack.h"
#include "engine/source/listing.h"
#include "engine/transfer/item_space.h"

#include <sys/param.h>

/* Each holds a window of blocks in memory. */
#define MOST_AT_ONCE 4U
#define BUSY_PAUSE 0.01

static int look_and_extract(struct item *item, struct error *error)
{
    const struct source_operations *source = item->active->source;
    struct object object;
    if (source->describe && source->describe(item, &object, error) < 0)
        return -1;
    enum admission admission = item_admit(item, error);
    if (admission <= ADMIT_SKIP)
        return admission;
    return unpack_archive(item, source->describe ? &object : NULL, item->active, error);
}

void extract_item(struct item *item)
{
    struct active_transfer *active = item->active;
    if (++active->engine->extractions > MIN(MOST_AT_ONCE, pool_processor_count())) {
        active->engine->extractions--;
        clock_sleep(BUSY_PAUSE);
        item_submit(item);
        return;
    }
    struct error error = {0};
    int result = (item_is_cached(item) ? extract_cached : look_and_extract)(item, &error);
    active->engine->extractions--;
    if (result < 0)
        listing_item_failed(item, &error);
    else if (result > 0)
        item_submit(item);
    else
        item_free(item);
}
