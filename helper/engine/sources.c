#include "engine/sources.h"

#include "engine/move/copy.h"
#include "engine/move/download.h"
#include "engine/source/listing.h"
#include "engine/source/walk.h"

const struct source_operations *source_for(const struct location *location)
{
    static const struct source_operations FILES = {
        .is_file_system = true, .list = walk_source, .inspect = walk_inspect, .fetch = copy_item};
    static const struct source_operations STORE = {
        .list = listing_source, .describe = download_describe, .fetch = download_item};
    return location->scheme == SCHEME_FILE ? &FILES : &STORE;
}
