#include "sharing/item_hooks.h"

#include "common/clock.h"

#include <sys/param.h>

static struct arrivals *arrivals_of(const struct item *item)
{
    return ((struct arriving_rule *)item->peers)->arrivals;
}

static const struct shared_file *file_of(const struct item *item)
{
    return &arrivals_of(item)->layout->files[item->shared_file];
}

static struct arriving_file status_of(const struct item *item)
{
    struct arrivals *arrivals = arrivals_of(item);
    pthread_mutex_lock(&arrivals->lock);
    struct arriving_file status = arrivals->files[item->shared_file];
    pthread_mutex_unlock(&arrivals->lock);
    return status;
}

/* A listing can be wrong about a size, as Swift's is about its large objects. */
static bool is_as_listed(const struct item *item)
{
    return item->entry.size == file_of(item)->entry.size;
}

static bool comes_in_pieces(const struct item *item)
{
    struct arriving_file status = status_of(item);
    return file_of(item)->form != SHARED_WHOLE && !status.is_own && !status.is_withdrawn &&
           is_as_listed(item);
}

static void set_open(const struct item *item, bool is_withdrawn)
{
    struct arrivals *arrivals = arrivals_of(item);
    pthread_mutex_lock(&arrivals->lock);
    arrivals->files[item->shared_file].phase = FILE_OPEN;
    arrivals->files[item->shared_file].is_withdrawn |= is_withdrawn;
    pthread_cond_broadcast(&arrivals->change);
    pthread_mutex_unlock(&arrivals->lock);
}

static void withdraw(const struct item *item)
{
    holdings_withdraw(arrivals_of(item)->holdings, item->shared_file);
    set_open(item, true);
}

static void ended(const struct item *item)
{
    struct holdings *holdings = arrivals_of(item)->holdings;
    if (item->entry.from_cache && is_as_listed(item))
        holdings_add_cached(holdings, item->shared_file);
    holdings_refuse(holdings, layout_pieces(file_of(item)));
    set_open(item, true);
    struct arriving_rule *rule = (struct arriving_rule *)item->peers;
    if (status_of(item).is_paced)
        rule->submit_paced(rule, item->active);
}

static void start_parts(struct parts *parts)
{
    const struct item *item = parts->item;
    struct arrivals *arrivals = arrivals_of(item);
    const struct shared_file *file = file_of(item);
    struct active_transfer *active = item->active;
    struct arriving_file *status = &arrivals->files[item->shared_file];
    if (file->form != SHARED_LARGE || !is_as_listed(item))
        withdraw(item);
    pthread_mutex_lock(&arrivals->lock);
    status->parts = status->is_withdrawn ? NULL : parts;
    status->phase = FILE_OPEN;
    /* The last part to be submitted may end, and free them all, at once. */
    struct part *end = parts->tasks + parts->count;
    for (struct part *part = parts->tasks; part < end; part++)
        if (!status->parts || !arrivals->awaited[file->first_piece + part->offset / PIECE_SIZE])
            active_submit(active, &part->task, PRIORITY_PART);
    pthread_cond_broadcast(&arrivals->change);
    pthread_mutex_unlock(&arrivals->lock);
}

static bool read_crc(struct holdings *holdings, size_t piece, uint32_t *crc)
{
    size_t length = layout_length(holdings->layout, piece);
    AUTO_FREE char *bytes = memory_checked(malloc(length + 1));
    bool is_read = holdings_read(holdings, piece, bytes);
    *crc = is_read ? wire_crc(bytes, length) : 0;
    return is_read;
}

/* For a piece that this node has just read from the source. */
static void offer(struct arrivals *arrivals, size_t piece)
{
    struct piece_proof proof = {0};
    pthread_mutex_lock(&arrivals->lock);
    bool is_from_peer = arrivals->awaited[piece];
    pthread_mutex_unlock(&arrivals->lock);
    if (is_from_peer || holdings_state(arrivals->holdings, piece, NULL) != PIECE_UNSETTLED)
        return;
    arrivals->source_bytes += layout_length(arrivals->layout, piece);
    if (read_crc(arrivals->holdings, piece, &proof.crc))
        holdings_add(arrivals->holdings, piece, proof);
    else
        holdings_refuse(arrivals->holdings, (struct piece_range){piece, piece + 1});
}

static void wrote(const struct item *item, uint64_t offset, uint64_t length)
{
    const struct shared_file *file = file_of(item);
    uint64_t end = offset + length;
    if (file->form != SHARED_LARGE || !is_as_listed(item))
        return;
    size_t last = end == file->entry.size ? howmany(end, PIECE_SIZE) : end / PIECE_SIZE;
    for (size_t index = offset / PIECE_SIZE; index < last; index++)
        offer(arrivals_of(item), file->first_piece + index);
}

void item_hooks_note_damage(struct arrivals *arrivals, size_t file, size_t node)
{
    pthread_mutex_lock(&arrivals->lock);
    if (!arrivals->damage.is_found)
        arrivals->damage = (struct damage){true, file, node};
    pthread_mutex_unlock(&arrivals->lock);
}

/* The source's bytes passed the checksum that a peer's failed: finds the cache that differs. */
static void find_damaged_cache(const struct item *item, struct piece_proof of_small_file)
{
    struct arrivals *arrivals = arrivals_of(item);
    struct piece_range pieces = layout_pieces(file_of(item));
    for (size_t piece = pieces.first; piece < pieces.end; piece++) {
        struct piece_proof proof = of_small_file;
        uint32_t crc;
        if (file_of(item)->form == SHARED_LARGE)
            holdings_state(arrivals->holdings, piece, &proof);
        if (proof.cached_on && read_crc(arrivals->holdings, piece, &crc) && crc != proof.crc)
            item_hooks_note_damage(arrivals, item->shared_file, proof.cached_on - 1);
    }
}

static void completed(const struct item *item, const struct object *object)
{
    struct arrivals *arrivals = arrivals_of(item);
    const struct shared_file *file = file_of(item);
    struct arriving_file status = status_of(item);
    if (!is_as_listed(item))
        return;
    if (file->form == SHARED_WHOLE ? !item->peer_copy : status.is_withdrawn)
        find_damaged_cache(item, status.proof);
    if (file->form == SHARED_WHOLE) {
        AUTO_BUFFER struct buffer description = {0};
        wire_describe(&description, &file->entry, object, &item->entry.status);
        holdings_describe(arrivals->holdings, item->shared_file, description.data,
                          description.length);
    }
    if (item->peer_copy) {
        item->active->transfer->tally.peer_bytes += item->entry.size;
        holdings_add(arrivals->holdings, file->first_piece, status.proof);
        return;
    }
    for (struct piece_range rest = layout_pieces(file); rest.first < rest.end; rest.first++)
        offer(arrivals, rest.first);
}

/* False unless the piece is here. Its receiver may be waiting for the very worker that we hold. */
static bool await_piece(struct arrivals *arrivals, size_t piece, struct piece_proof *proof,
                        const atomic_bool *cancelled)
{
    pthread_mutex_lock(&arrivals->lock);
    while (arrivals->awaited[piece] && !arrivals->held_up && !*cancelled)
        clock_wait(&arrivals->change, &arrivals->lock, clock_monotonic() + CANCEL_SECONDS);
    pthread_mutex_unlock(&arrivals->lock);
    return holdings_state(arrivals->holdings, piece, proof) == PIECE_HELD;
}

static bool read_archive(const struct item *item, uint64_t offset, size_t length, char *bytes,
                         const atomic_bool *cancelled)
{
    struct arrivals *arrivals = arrivals_of(item);
    if (!is_as_listed(item) || status_of(item).is_withdrawn)
        return false;
    for (size_t done = 0; done < length; done += PIECE_SIZE) {
        size_t piece = file_of(item)->first_piece + (offset + done) / PIECE_SIZE;
        struct piece_proof proof;
        if (!await_piece(arrivals, piece, &proof, cancelled) ||
            !holdings_read(arrivals->holdings, piece, bytes + done) ||
            wire_crc(bytes + done, layout_length(arrivals->layout, piece)) != proof.crc)
            return false;
    }
    return true;
}

static void offer_archive(const struct item *item, uint64_t offset, size_t length,
                          const char *bytes)
{
    struct arrivals *arrivals = arrivals_of(item);
    struct holdings *holdings = arrivals->holdings;
    /* A source without ranges may send more than it has announced. */
    if (!is_as_listed(item) || !status_of(item).is_own || offset + length > item->entry.size)
        return;
    for (size_t done = 0; done < length; done += PIECE_SIZE) {
        size_t piece = file_of(item)->first_piece + (offset + done) / PIECE_SIZE;
        size_t size = layout_length(arrivals->layout, piece);
        if (size > length - done || holdings_state(holdings, piece, NULL) != PIECE_UNSETTLED)
            continue;
        arrivals->source_bytes += size;
        if (packed_file_write(&holdings->packed, piece, bytes + done, size))
            holdings_add(holdings, piece, (struct piece_proof){wire_crc(bytes + done, size)});
        else
            holdings_refuse(holdings, (struct piece_range){piece, piece + 1});
    }
}

const struct peer_hooks ITEM_HOOKS = {.comes_in_pieces = comes_in_pieces,
                                      .start_parts = start_parts,
                                      .wrote = wrote,
                                      .completed = completed,
                                      .withdraw = withdraw,
                                      .ended = ended,
                                      .read_archive = read_archive,
                                      .offer_archive = offer_archive};
