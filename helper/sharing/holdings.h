/*
 * The pieces that this node can pass on. Each is settled once: held, or refused. The bytes stay
 * where they landed, in $STAGE_DIR or in the packed file.
 */
#pragma once

#include "sharing/packed_file.h"
#include "sharing/wire.h"

enum piece_state {
    PIECE_UNSETTLED,
    PIECE_HELD,
    PIECE_CACHED, /* held, but not read yet, so its CRC is unknown */
    PIECE_REFUSED,
};

struct offered_file {
    char *description; /* of a small file */
    uint32_t description_length;
    bool is_cached;
};

struct holdings {
    const struct layout *layout;
    const struct route *routes;
    struct packed_file packed;

    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t change;
    struct offered_file *files;
    uint8_t *states;
    struct piece_proof *proofs;
    uint32_t *log; /* the settled pieces, in that order */
    size_t log_length;
};

void holdings_init(struct holdings *holdings, const struct layout *layout,
                   const struct route *routes, struct reservation_client *space);
void holdings_free(struct holdings *holdings);
/* Where the file lands. */
char *holdings_path(const struct holdings *holdings, const struct shared_file *file);

/* These three leave a settled piece as it is. */
void holdings_add(struct holdings *holdings, size_t piece, struct piece_proof proof);
void holdings_add_cached(struct holdings *holdings, size_t file);
void holdings_refuse(struct holdings *holdings, struct piece_range pieces);
/* Refuses the file's pieces from now on, held or not. */
void holdings_withdraw(struct holdings *holdings, size_t file);
/* Before a small file's piece is added. A later description is ignored. */
void holdings_describe(struct holdings *holdings, size_t file, const char *description,
                       size_t length);
bool holdings_lack_description(struct holdings *holdings, size_t piece);

enum piece_state holdings_state(struct holdings *holdings, size_t piece, struct piece_proof *proof);
/* Returns how long the log is once it is longer than `length`, or after `seconds`. */
size_t holdings_wait(struct holdings *holdings, size_t length, double seconds);
/* Reads the piece where it landed, whatever its state. */
bool holdings_read(struct holdings *holdings, size_t piece, char *bytes);
/* Adds the record of a settled piece: its bytes, or else a refusal. */
void holdings_pack(struct holdings *holdings, size_t piece, struct buffer *batch);
