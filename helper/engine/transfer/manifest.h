/* A source's entries as listed once, at their versions, for other nodes to fetch. */
#pragma once

#include "engine/transfer/transfer.h"

struct roster_entry {
    enum entry_kind kind;
    bool in_parts;
    uint64_t size;
    const char *version;
    const char *name;
};

void roster_add(struct buffer *records, const struct roster_entry *entry);
/* Takes the next entry off the front of `roster`. False at its end. */
bool roster_next(struct roster *roster, struct roster_entry *entry);

struct flow;
/* Submits the transfer's roster in place of a listing. */
void roster_feed(struct flow *flow);
