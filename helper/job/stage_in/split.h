/* Lists a job's inputs once, and says which node fetches what. */
#pragma once

#include "engine/transfer/manifest.h"

/* A node's rosters are sections: a rule's number, a length, and that many bytes of records. */
struct deal {
    struct buffer shared; /* the sections that every node gets */
    struct buffer *own;   /* for each node, those of split rules */
    size_t node_count;
};

void deal_init(struct deal *deal, size_t node_count);
void deal_to_all(struct deal *deal, size_t rule, const struct buffer *records);
/* Balances the files by size over the nodes from `first_node` on. Directories go to all. */
void deal_split(struct deal *deal, size_t rule, const struct buffer *records, size_t first_node);
void deal_free(struct deal *deal);

/* Points the rosters of the rules that `sections` speaks of into it. */
void deal_read(const struct buffer *sections, struct roster *rosters, size_t rule_count);
