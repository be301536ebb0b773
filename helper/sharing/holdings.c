#include "sharing/holdings.h"

#include "common/clock.h"
#include "common/io.h"
#include "common/path.h"

#include <fcntl.h>
#include <string.h>

void holdings_init(struct holdings *holdings, const struct layout *layout,
                   const struct route *routes, struct reservation_client *space)
{
    size_t pieces = layout->piece_count;
    *holdings =
        (struct holdings){layout,
                          routes,
                          .lock = PTHREAD_MUTEX_INITIALIZER,
                          .change = PTHREAD_COND_INITIALIZER,
                          .files = memory_new(layout->file_count * sizeof(struct offered_file)),
                          .states = memory_new(pieces),
                          .proofs = memory_new(pieces * sizeof(struct piece_proof)),
                          .log = memory_new(pieces * sizeof(uint32_t))};
    bool has_archive = false;
    for (size_t i = 0; i < layout->file_count; i++)
        has_archive |= layout->files[i].form == SHARED_ARCHIVE;
    packed_file_init(&holdings->packed, space, has_archive);
}

void holdings_free(struct holdings *holdings)
{
    for (size_t i = 0; i < holdings->layout->file_count; i++)
        free(holdings->files[i].description);
    free(holdings->files);
    free(holdings->states);
    free(holdings->proofs);
    free(holdings->log);
    packed_file_free(&holdings->packed);
}

char *holdings_path(const struct holdings *holdings, const struct shared_file *file)
{
    const struct route *route = &holdings->routes[file->rule];
    return *file->entry.name ? path_join(route->target.path, file->entry.name)
                             : route_file_target(route);
}

static void settle(struct holdings *holdings, struct piece_range pieces, enum piece_state state,
                   struct piece_proof proof)
{
    pthread_mutex_lock(&holdings->lock);
    for (size_t piece = pieces.first; piece < pieces.end; piece++) {
        if (holdings->states[piece] != PIECE_UNSETTLED)
            continue;
        holdings->states[piece] = (uint8_t)state;
        holdings->proofs[piece] = proof;
        holdings->log[holdings->log_length++] = (uint32_t)piece;
    }
    pthread_cond_broadcast(&holdings->change);
    pthread_mutex_unlock(&holdings->lock);
}

void holdings_add(struct holdings *holdings, size_t piece, struct piece_proof proof)
{
    settle(holdings, (struct piece_range){piece, piece + 1}, PIECE_HELD, proof);
}

void holdings_add_cached(struct holdings *holdings, size_t file)
{
    holdings->files[file].is_cached = true;
    settle(holdings, layout_pieces(&holdings->layout->files[file]), PIECE_CACHED,
           (struct piece_proof){.cached_on = (uint32_t)holdings->layout->node + 1});
}

void holdings_refuse(struct holdings *holdings, struct piece_range pieces)
{
    settle(holdings, pieces, PIECE_REFUSED, (struct piece_proof){0});
}

void holdings_withdraw(struct holdings *holdings, size_t file)
{
    struct piece_range pieces = layout_pieces(&holdings->layout->files[file]);
    holdings_refuse(holdings, pieces);
    pthread_mutex_lock(&holdings->lock);
    memset(holdings->states + pieces.first, PIECE_REFUSED, pieces.end - pieces.first);
    pthread_mutex_unlock(&holdings->lock);
}

void holdings_describe(struct holdings *holdings, size_t file, const char *description,
                       size_t length)
{
    struct offered_file *held = &holdings->files[file];
    pthread_mutex_lock(&holdings->lock);
    if (!held->description) {
        held->description = memcpy(memory_new(length), description, length);
        held->description_length = (uint32_t)length;
    }
    pthread_mutex_unlock(&holdings->lock);
}

bool holdings_lack_description(struct holdings *holdings, size_t piece)
{
    const struct layout *layout = holdings->layout;
    pthread_mutex_lock(&holdings->lock);
    bool lacks = holdings->states[piece] == PIECE_CACHED &&
                 layout_file(layout, piece)->form == SHARED_WHOLE &&
                 !holdings->files[layout->file_of[piece]].description;
    pthread_mutex_unlock(&holdings->lock);
    return lacks;
}

enum piece_state holdings_state(struct holdings *holdings, size_t piece, struct piece_proof *proof)
{
    pthread_mutex_lock(&holdings->lock);
    enum piece_state state = holdings->states[piece];
    if (proof)
        *proof = holdings->proofs[piece];
    pthread_mutex_unlock(&holdings->lock);
    return state;
}

size_t holdings_wait(struct holdings *holdings, size_t length, double seconds)
{
    double deadline = clock_monotonic() + seconds;
    pthread_mutex_lock(&holdings->lock);
    while (holdings->log_length <= length &&
           clock_wait(&holdings->change, &holdings->lock, deadline))
        continue;
    length = holdings->log_length;
    pthread_mutex_unlock(&holdings->lock);
    return length;
}

bool holdings_read(struct holdings *holdings, size_t piece, char *bytes)
{
    const struct layout *layout = holdings->layout;
    const struct shared_file *file = layout_file(layout, piece);
    size_t length = layout_length(layout, piece);
    if (file->form == SHARED_ARCHIVE)
        return packed_file_read(&holdings->packed, piece, bytes, length);
    AUTO_FREE char *path = holdings_path(holdings, file);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    return fd >= 0 &&
           io_read_at(fd, bytes, length, layout_offset(layout, piece)) == (ssize_t)length;
}

static bool pack_bytes(struct holdings *holdings, size_t piece, struct buffer *batch)
{
    const struct layout *layout = holdings->layout;
    struct piece_record record = {piece, .length = layout_length(layout, piece)};
    enum piece_state state = holdings_state(holdings, piece, &record.proof);
    if (state == PIECE_REFUSED || holdings_lack_description(holdings, piece))
        return false;
    const struct offered_file *file = &holdings->files[layout->file_of[piece]];
    record.description = file->description;
    record.description_length = file->description_length;
    size_t start = batch->length;
    char *bytes = wire_add(batch, &record);
    /* If the file was withdrawn meanwhile, these may be the bytes of the one that replaces it. */
    if (!holdings_read(holdings, piece, bytes) || holdings_state(holdings, piece, NULL) != state)
        return false;
    if (state == PIECE_CACHED)
        wire_set_proof(
            batch, start,
            (struct piece_proof){wire_crc(bytes, record.length), record.proof.cached_on});
    return true;
}

void holdings_pack(struct holdings *holdings, size_t piece, struct buffer *batch)
{
    size_t start = batch->length;
    if (pack_bytes(holdings, piece, batch))
        return;
    buffer_truncate(batch, start);
    wire_add(batch, &(struct piece_record){piece, .is_refused = true});
}
