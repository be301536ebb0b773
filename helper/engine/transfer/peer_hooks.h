/*
 * How a transfer from a manifest takes files from other nodes, and offers them what it has read.
 * Whatever does not come from a peer, or fails its checksum, is read from the source.
 */
#pragma once

#include "engine/transfer/transfer.h"

struct active_transfer;
struct item;
struct parts;

/* A small file as a peer has sent it. */
struct peer_copy {
    const char *bytes;
    struct object object; /* as the store described it; unset for a file system */
};

/* Called from many threads at once. All but the first are for items whose `peers` is set. */
struct peer_hooks {
    /* Submits the manifest's shared entries, now or as they arrive. */
    void (*begin)(struct peer_hooks *hooks, struct active_transfer *active);
    /* Whether the item's bytes are due from a peer, in pieces. */
    bool (*comes_in_pieces)(const struct item *item);
    /* Submits each part, now or when it has arrived. */
    void (*start_parts)(struct parts *parts);
    /* The target holds this range, and all before it in its part. */
    void (*wrote)(const struct item *item, uint64_t offset, uint64_t length);
    /* The target is whole and verified. `object` is NULL for a file system. */
    void (*completed)(const struct item *item, const struct object *object);
    /* What the target holds is no longer to be trusted. */
    void (*withdraw)(const struct item *item);
    void (*ended)(const struct item *item);

    /* Waits for a range of an archive. False if it must be read from the source. */
    bool (*read_archive)(const struct item *item, uint64_t offset, size_t length, char *bytes,
                         const atomic_bool *cancelled);
    /* A range of an archive has been read from the source. */
    void (*offer_archive)(const struct item *item, uint64_t offset, size_t length,
                          const char *bytes);
};
