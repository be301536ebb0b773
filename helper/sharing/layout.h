/*
 * Cuts the inputs that all nodes need into pieces, and says where this node gets each. Every node
 * works that out alone, from the same manifests.
 *
 * One node reads a piece from the source, and it spreads down a binomial tree with that node at
 * the root. A node's parent in any such tree comes 2^K places before it, so among N nodes it takes
 * from only log2(N) others.
 */
#pragma once

#include "common/units.h"
#include "engine/transfer/manifest.h"

#define PIECE_SIZE MIB
/* In place of a step. */
#define FROM_SOURCE UINT8_MAX

enum shared_form {
    SHARED_WHOLE, /* a small file, which is one piece of any size */
    SHARED_LARGE,
    SHARED_ARCHIVE, /* in pieces too, which no file in $STAGE_DIR holds */
};

struct shared_file {
    struct manifest_entry entry;
    size_t first_piece;
    uint32_t rule;
    enum shared_form form;
};

struct layout_rule {
    struct manifest manifest; /* without records if the rule is not shared */
    bool extracts;
    const bool *readers; /* for each node, whether it may read the source; NULL if all may */
};

struct layout {
    size_t node;
    size_t node_count;
    struct shared_file *files;
    size_t file_count;
    size_t piece_count;
    uint32_t *file_of; /* for each piece */
    uint8_t *step_of;  /* for each piece: K, or FROM_SOURCE */
};

struct piece_range {
    size_t first;
    size_t end;
};

/* The manifests must outlive the layout. */
void layout_init(struct layout *layout, const struct layout_rule *rules, size_t rule_count,
                 size_t node, size_t node_count);
void layout_free(struct layout *layout);

size_t layout_step_count(size_t node_count);
size_t layout_parent(size_t node, size_t node_count, size_t step);
/* The step by which a node gets what starts at the node `rank` places before it. */
uint8_t layout_step_in_tree(size_t rank);

const struct shared_file *layout_file(const struct layout *layout, size_t piece);
struct piece_range layout_pieces(const struct shared_file *file);
/* Those of the piece's part, which all take the same way. */
struct piece_range layout_part(const struct layout *layout, size_t piece);
uint64_t layout_offset(const struct layout *layout, size_t piece);
size_t layout_length(const struct layout *layout, size_t piece);
