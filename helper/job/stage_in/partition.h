/* Divides the listed inputs among the nodes: all to each, or a share of a `split` rule's files. */
#pragma once

#include "engine/transfer/manifest.h"

/* A node's manifests are sections: a rule's number, a length, and that many bytes of records. */
struct partition {
    struct buffer shared; /* the sections that every node gets */
    struct buffer *own;   /* for each node, those of split rules */
    size_t node_count;
};

void partition_init(struct partition *partition, size_t node_count);
void partition_give_to_all(struct partition *partition, size_t rule, const struct buffer *records);
/* Balances the files by size over the nodes from `first_node` on. Directories go to all. */
void partition_divide(struct partition *partition, size_t rule, const struct buffer *records,
                      size_t first_node);
void partition_free(struct partition *partition);

/* Points the manifests of the rules that `sections` speaks of into it. */
void partition_read(const struct buffer *sections, struct manifest *manifests, size_t rule_count);
