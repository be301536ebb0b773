/* A source's entries as listed once, at their versions, for other nodes to fetch. */
#pragma once

#include "engine/transfer/transfer.h"

struct manifest_entry {
    enum entry_kind kind;
    bool in_parts;
    uint64_t size;
    const char *version;
    const char *name;
    bool in_one_stream;
    bool is_unshared; /* a file that each node reads from the source itself */
    uint64_t sample;  /* digest_of_ends() of a file that may grow, or 0 */
    int64_t uploaded;
};

void manifest_add(struct buffer *records, const struct manifest_entry *entry);
/* Whether nodes may pass the entry on to one another. */
bool manifest_may_share(const struct manifest_entry *entry);
/* Takes the next entry off the front of `manifest`. False at its end. */
bool manifest_next(struct manifest *manifest, struct manifest_entry *entry);
