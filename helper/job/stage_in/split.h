/* Lists a job's inputs once, and says which node fetches what. */
#pragma once

#include "engine/transfer/manifest.h"

/* A node's rosters are sections: a rule's number, a length, and that many bytes of records. */
struct split {
    struct buffer shared; /* the sections that every node gets */
    struct buffer *own;   /* for each node, those of split rules */
    size_t node_count;
};

void split_init(struct split *deal, size_t node_count);
void split_to_all(struct split *deal, size_t rule, const struct buffer *records);
/* Balances the files by size over the nodes from `first_node` on. Directories go to all. */
void split_split(struct split *deal, size_t rule, const struct buffer *records, size_t first_node);
void split_free(struct split *deal);

/* Points the rosters of the rules that `sections` speaks of into it. */
void split_read(const struct buffer *sections, struct manifest *manifests, size_t rule_count);
