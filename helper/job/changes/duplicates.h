/* Chooses which node and rule sends a file, when several have one for the same destination. */
#pragma once

#include "common/text.h"

#include <stdint.h>

/* The lowest rank wins, then the first rule, then the first node. Written files must be equal. */
enum candidate_rank {
    RANK_DELIVERED, /* by an earlier push, and unchanged since */
    RANK_WRITTEN,
    RANK_REWRITTEN, /* an input with its old content and a new time, on one of several nodes */
    RANK_REMOVED,
    RANK_REMOVED_BY_DEFAULT, /* under a rule with no delete option, which may only ask */
    RANK_REMOVED_EARLIER,    /* at the destination too, where another node may have put one since */
    RANK_TOUCHED,            /* an input with another mode or time */
    RANK_INPUT,              /* unchanged since stage-in, or a directory */
};

bool duplicates_is_removal(enum candidate_rank rank);

/* A file that a node could send. Nodes share a byte order, so these travel as they are. */
struct candidate {
    uint64_t key; /* of the destination */
    uint64_t size;
    uint32_t modified; /* in seconds */
    uint32_t source;   /* a hash of its path in scratch */
    uint32_t node;
    uint16_t rule;
    uint16_t rank;
};

struct duplicates {
    struct candidate *all;
    size_t count;
    /* For each node, its candidates that lost, with the winner's size, time and rank. */
    struct buffer *yielded;
    /* For each node, its candidates that must be compared. They have size 0 if the sizes differ. */
    struct buffer *contested;
    size_t node_count;
};

void duplicates_init(struct duplicates *duplicates, size_t node_count);
void duplicates_add(struct duplicates *duplicates, uint32_t node, const struct buffer *records);
/* Fills in `yielded` and `contested`. */
void duplicates_settle(struct duplicates *duplicates);
void duplicates_free(struct duplicates *duplicates);

/* Takes the candidate at `*at` in `records`, and moves on. False at its end. */
bool duplicates_next(const struct buffer *records, size_t *at, struct candidate *candidate);
