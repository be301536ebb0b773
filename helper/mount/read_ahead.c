#include "mount/read_ahead.h"

#include "mount/fetch.h"

/* More than the kernel asks for around one page fault. */
#define SHORTEST_STREAM (192 * KIB)
/* The kernel's requests can overtake one another. */
#define LARGEST_GAP (256 * KIB)
#define MOST_FETCHED_PER_BYTE 3
#define FIRST_CREDIT (2 * MOUNT_BLOCK)
#define AHEAD_PER_BYTE 16
/* A long read-ahead grows in steps of this many blocks, which then go in one request. */
#define STEP 4U

static struct read_stream *find_stream(struct large_file *large, uint64_t offset)
{
    struct read_stream *shortest = &large->streams[large->next_stream++ % MOST_READ_STREAMS];
    for (struct read_stream *stream = large->streams; stream < large->streams + MOST_READ_STREAMS;
         stream++) {
        uint64_t gap = stream->length >= SHORTEST_STREAM ? LARGEST_GAP : 0;
        if (stream->length > 0 && offset + gap >= stream->end && offset <= stream->end + gap)
            return stream;
    }
    *shortest = (struct read_stream){0};
    return shortest;
}

bool read_ahead_note(struct mount *mount, struct node *file, uint64_t offset, size_t length)
{
    struct large_file *large = node_large(file);
    struct read_stream *stream = find_stream(large, offset);
    stream->end = MAX(stream->end, offset + length);
    stream->length += length;
    large->asked += length;
    uint64_t earned = FIRST_CREDIT + MOST_FETCHED_PER_BYTE * large->asked;
    uint64_t credit = (earned - MIN(earned, large->fetched)) / MOUNT_BLOCK;
    if (stream->length < SHORTEST_STREAM)
        return offset == 0;
    uint32_t first = (uint32_t)(offset / MOUNT_BLOCK);
    uint32_t end =
        first + 1 +
        (uint32_t)MIN(AHEAD_PER_BYTE * stream->length / MOUNT_BLOCK, mount->cache->window);
    end -= end - first > 4 * STEP ? end % STEP : 0;
    uint32_t affordable = first;
    for (uint64_t left = credit; affordable < MIN(end, node_block_count(file)); affordable++) {
        const struct block *block = large->blocks[affordable];
        if ((!block || block->state == BLOCK_ABSENT) && left-- == 0)
            break;
    }
    if (!file->has_failed)
        fetch_blocks(mount, file, first, affordable - first, PURPOSE_AHEAD);
    return affordable > first;
}
