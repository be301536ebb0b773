#include "sharing/layout.h"

#include "engine/transfer/parts.h"

#include <string.h>
#include <sys/param.h>

/* A request costs the source about as much as these bytes. */
#define WEIGHT_OF_A_FILE (64 * KIB)
/* Several nodes read a file only if it is this fraction of its rule, so few files stay open. */
#define HEAVY_FRACTION 64

/* Deals one rule's files out to the nodes that may read its source. */
struct deal {
    struct layout *layout;
    size_t *readers;
    size_t reader_count;
    size_t next; /* among the readers */
    uint64_t total;
    uint64_t light_total;
    uint64_t light_dealt;
};

size_t layout_step_count(size_t node_count)
{
    size_t steps = 0;
    while ((size_t)1 << steps < node_count)
        steps++;
    return steps;
}

size_t layout_parent(size_t node, size_t node_count, size_t step)
{
    return (node + node_count - ((size_t)1 << step)) % node_count;
}

uint8_t layout_step_in_tree(size_t rank)
{
    return rank == 0 ? FROM_SOURCE : (uint8_t)__builtin_ctzl(rank);
}

const struct shared_file *layout_file(const struct layout *layout, size_t piece)
{
    return &layout->files[layout->file_of[piece]];
}

struct piece_range layout_pieces(const struct shared_file *file)
{
    size_t count = file->form == SHARED_WHOLE ? 1 : MAX(1, howmany(file->entry.size, PIECE_SIZE));
    return (struct piece_range){file->first_piece, file->first_piece + count};
}

struct piece_range layout_part(const struct layout *layout, size_t piece)
{
    const struct shared_file *file = layout_file(layout, piece);
    size_t count = parts_choose_size(file->entry.size) / PIECE_SIZE;
    size_t first = piece - (piece - file->first_piece) % count;
    return (struct piece_range){first, MIN(first + count, layout_pieces(file).end)};
}

uint64_t layout_offset(const struct layout *layout, size_t piece)
{
    return (piece - layout_file(layout, piece)->first_piece) * PIECE_SIZE;
}

size_t layout_length(const struct layout *layout, size_t piece)
{
    const struct shared_file *file = layout_file(layout, piece);
    return file->form == SHARED_WHOLE
               ? file->entry.size
               : MIN(PIECE_SIZE, file->entry.size - layout_offset(layout, piece));
}

static void add_files(struct layout *layout, const struct layout_rule *rule, uint32_t number)
{
    struct manifest manifest = rule->manifest;
    for (struct manifest_entry entry; manifest_next(&manifest, &entry);) {
        if (!manifest_may_share(&entry))
            continue;
        bool is_large = entry.size > LARGE_FILE || entry.in_parts;
        struct shared_file *file = ARRAY_APPEND(layout->files, layout->file_count);
        *file = (struct shared_file){entry, layout->piece_count, number,
                                     rule->extracts ? SHARED_ARCHIVE
                                     : is_large     ? SHARED_LARGE
                                                    : SHARED_WHOLE};
        layout->piece_count = layout_pieces(file).end;
    }
}

static uint64_t weight_of(const struct shared_file *file)
{
    return file->entry.size + WEIGHT_OF_A_FILE;
}

static bool is_heavy(const struct deal *deal, const struct shared_file *file)
{
    return file->form != SHARED_WHOLE && file->entry.size > deal->total / HEAVY_FRACTION;
}

static void assign(const struct deal *deal, struct piece_range pieces, size_t turn, bool in_chain)
{
    struct layout *layout = deal->layout;
    size_t reader = deal->readers[turn % deal->reader_count];
    size_t rank = layout->node - reader + (layout->node < reader ? layout->node_count : 0);
    memset(layout->step_of + pieces.first, in_chain && rank > 0 ? 0 : layout_step_in_tree(rank),
           pieces.end - pieces.first);
}

/* Each reader gets a run of neighbours, which tend to lie in directories of their own. */
static void deal_light(struct deal *deal, const struct shared_file *file)
{
    double position = (double)deal->light_dealt / (double)deal->light_total;
    assign(deal, layout_pieces(file), file->rule + (size_t)(position * (double)deal->reader_count),
           false);
    deal->light_dealt += weight_of(file);
}

/* A tree's root sends each piece log2(N) times, so a long file with one reader takes a chain. */
static void deal_heavy(struct deal *deal, const struct shared_file *file)
{
    struct piece_range all = layout_pieces(file);
    if (file->form == SHARED_ARCHIVE || file->entry.in_one_stream || deal->reader_count == 1) {
        assign(deal, all, deal->next++, all.end - all.first >= deal->layout->node_count);
        return;
    }
    for (struct piece_range part = {0, all.first}; part.end < all.end;) {
        part = layout_part(deal->layout, part.end);
        assign(deal, part, deal->next++, false);
    }
}

static void deal_files(struct layout *layout, const struct shared_file *files, size_t count,
                       const bool *may_read)
{
    AUTO_FREE size_t *readers = memory_new(layout->node_count * sizeof(*readers));
    struct deal deal = {layout, readers, .next = files->rule};
    for (size_t node = 0; node < layout->node_count; node++)
        if (!may_read || may_read[node])
            readers[deal.reader_count++] = node;
    deal.reader_count = MAX(deal.reader_count, 1);
    for (size_t i = 0; i < count; i++)
        deal.total += weight_of(&files[i]);
    for (size_t i = 0; i < count; i++)
        deal.light_total += is_heavy(&deal, &files[i]) ? 0 : weight_of(&files[i]);
    for (size_t i = 0; i < count; i++)
        (is_heavy(&deal, &files[i]) ? deal_heavy : deal_light)(&deal, &files[i]);
}

void layout_init(struct layout *layout, const struct layout_rule *rules, size_t rule_count,
                 size_t node, size_t node_count)
{
    *layout = (struct layout){node, node_count};
    for (uint32_t i = 0; i < rule_count; i++)
        add_files(layout, &rules[i], i);
    layout->file_of = memory_new(layout->piece_count * sizeof(*layout->file_of));
    layout->step_of = memory_new(layout->piece_count);
    for (uint32_t i = 0; i < layout->file_count; i++)
        for (struct piece_range rest = layout_pieces(&layout->files[i]); rest.first < rest.end;)
            layout->file_of[rest.first++] = i;
    for (size_t first = 0, end = 0; first < layout->file_count; first = end) {
        uint32_t rule = layout->files[first].rule;
        while (end < layout->file_count && layout->files[end].rule == rule)
            end++;
        deal_files(layout, layout->files + first, end - first, rules[rule].readers);
    }
}

void layout_free(struct layout *layout)
{
    free(layout->files);
    free(layout->file_of);
    free(layout->step_of);
}
