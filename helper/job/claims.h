/* Settles which node sends a path that several have. */
#pragma once

#include "common/text.h"

/* The nodes of a job share a byte order, so these travel as they are. */
struct claim {
    uint64_t key; /* of the destination */
    uint64_t size;
    uint32_t node;
    uint8_t is_input;  /* unchanged since stage-in, or a directory */
    uint8_t delivered; /* by an earlier push */
    uint16_t unused;
};

struct claims {
    struct claim *all;
    size_t count;
    struct buffer *yielded;   /* for each node, the keys that it must not send */
    struct buffer *contested; /* for each node, the claims on which it must be compared */
    size_t node_count;
};

void claims_init(struct claims *claims, size_t node_count);
void claims_add(struct claims *claims, uint32_t node, const struct buffer *manifest);
/*
 * Fills in `yielded` and `contested`. A contested claim has size 0 if the sizes already differ, so
 * that its file need not be read.
 */
void claims_settle(struct claims *claims);
void claims_free(struct claims *claims);
