/*
 * Pieces on their way between nodes. They travel in batches: a length in four bytes, and that many
 * bytes of records. An empty batch only shows that the sender lives.
 */
#pragma once

#include "engine/transfer/item.h"
#include "sharing/layout.h"

/* A batch ends with the record that takes it past this. */
#define FULL_BATCH (256 * KIB)
#define LARGEST_BATCH (LARGE_FILE + 2 * FULL_BATCH)

/* How a piece can be checked, and who answers for it. */
struct piece_proof {
    uint32_t crc;       /* as the node that read it found it */
    uint32_t cached_on; /* 1 + the number of the node whose cache it came from, or 0 */
};

struct piece_record {
    size_t piece;
    bool is_refused; /* the sender does not have it, and will not */
    struct piece_proof proof;
    const char *description; /* of a small file; see below */
    size_t description_length;
    const char *bytes;
    size_t length;
};

uint32_t wire_crc(const char *bytes, size_t length);

void wire_begin_batch(struct buffer *batch);
/* Adds all but the piece's bytes, and returns the room for those. */
char *wire_add(struct buffer *batch, const struct piece_record *record);
/* Changes the proof of the record that was added when the batch had the length `start`. */
void wire_set_proof(struct buffer *batch, size_t start, struct piece_proof proof);
void wire_end_batch(struct buffer *batch);
/* Takes the next record off the front of `rest`. False at its end, or if it is malformed. */
bool wire_next(struct manifest *rest, struct piece_record *record);

/* What a node would have learnt from the source with a small file. One of the two is NULL. */
void wire_describe(struct buffer *description, const struct manifest_entry *entry,
                   const struct object *object, const struct stat *status);
bool wire_read_description(const struct piece_record *record, const struct manifest_entry *entry,
                           struct object *object, struct stat *status);
