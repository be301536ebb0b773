/* The two ends of a transfer as tables of operations: where files come from, and where they go. */
#pragma once

#include "engine/transfer/transfer.h"

struct active_transfer;
struct item;
struct stream_writer;

struct source_operations {
    bool is_file_system; /* its entries have modes, and may be links */
    /* Submits an item for each entry. */
    void (*list)(struct active_transfer *active);
    /* Optional. Fills in what a listed entry is now, or skips it. */
    enum admission (*inspect)(struct item *item, struct error *error);
    /* Optional. Asks for the size, version and checksum of an entry that will be streamed. */
    int (*describe)(struct item *item, struct object *object, struct error *error);
    /* Writes a regular file to a file system. Ends the item, now or later. */
    void (*fetch)(struct item *item);
};

struct sink_operations {
    bool is_file_system; /* it can hold links, and may lie within the source */
    /* Makes sure that the target could be written, and leaves nothing visible there. */
    int (*check_writable)(struct active_transfer *active, struct error *error);
    /* Writes one entry. Ends the item, now or later. */
    void (*write)(struct item *item);
    /* For an entry of unknown length, which is at most `bound`. */
    struct stream_writer *(*open_stream)(struct item *item, uint64_t bound, struct error *error);

    /* The rest is NULL where there are no directories. See engine/target/target_tree.h. */
    void (*open)(struct active_transfer *active);
    void (*expect_directory)(struct active_transfer *active, const char *name,
                             const struct stat *source);
    void (*expect_link_replaced)(struct active_transfer *active, const char *name);
    int (*enter_directory)(const struct item *item, struct error *error);
    void (*finish)(struct active_transfer *active);
};
