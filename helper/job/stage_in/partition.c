#include "job/stage_in/partition.h"

#include "common/units.h"

#include <endian.h>
#include <stdlib.h>
#include <string.h>

/* Makes many tiny files count for something. */
#define WEIGHT_OF_A_NAME (4 * KIB)

struct load {
    uint64_t weight;
    size_t node;
};

void partition_init(struct partition *partition, size_t node_count)
{
    *partition = (struct partition){.own = memory_new(node_count * sizeof(struct buffer)),
                                    .node_count = node_count};
}

static void add_section(struct buffer *sections, size_t rule, const struct buffer *records)
{
    buffer_add(sections, (uint64_t[]){htole64(rule), htole64(records->length)},
               2 * sizeof(uint64_t));
    buffer_add(sections, records->data, records->length);
}

void partition_give_to_all(struct partition *partition, size_t rule, const struct buffer *records)
{
    add_section(&partition->shared, rule, records);
}

static int largest_first(const void *left, const void *right)
{
    const struct manifest_entry *a = left;
    const struct manifest_entry *b = right;
    if (a->size != b->size)
        return a->size > b->size ? -1 : 1;
    return strcmp(a->name, b->name);
}

static bool is_lighter(struct load left, struct load right)
{
    return left.weight != right.weight ? left.weight < right.weight : left.node < right.node;
}

/* `loads` is a heap with the lightest on top, whose weight has just grown. */
static void sink(struct load *loads, size_t count)
{
    for (size_t at = 0, child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && is_lighter(loads[child + 1], loads[child]);
        if (!is_lighter(loads[child], loads[at]))
            return;
        struct load moved = loads[at];
        loads[at] = loads[child];
        loads[child] = moved;
    }
}

void partition_divide(struct partition *partition, size_t rule, const struct buffer *records,
                      size_t first_node)
{
    AUTO_FREE struct manifest_entry *entries = NULL;
    size_t count = 0;
    struct manifest manifest = {records->data, records->length};
    for (struct manifest_entry entry; manifest_next(&manifest, &entry);)
        *ARRAY_APPEND(entries, count) = entry;
    if (entries)
        qsort(entries, count, sizeof(*entries), largest_first);

    size_t takers = partition->node_count - first_node;
    AUTO_FREE struct buffer *shares = memory_new(partition->node_count * sizeof(*shares));
    AUTO_FREE struct load *loads = memory_new(takers * sizeof(*loads));
    for (size_t i = 0; i < takers; i++)
        loads[i].node = first_node + i;
    for (size_t i = 0; i < count; i++) {
        for (size_t node = 0; entries[i].kind == ENTRY_DIRECTORY && node < partition->node_count;
             node++)
            manifest_add(&shares[node], &entries[i]);
        if (entries[i].kind == ENTRY_DIRECTORY)
            continue;
        manifest_add(&shares[loads[0].node], &entries[i]);
        loads[0].weight += entries[i].size + WEIGHT_OF_A_NAME;
        sink(loads, takers);
    }
    /* A node that gets no file still gets the directory. */
    bool is_tree = count > 0 && *entries[0].name;
    for (size_t node = 0; node < partition->node_count; node++) {
        if (is_tree && shares[node].length == 0)
            manifest_add(&shares[node],
                         &(struct manifest_entry){.kind = ENTRY_DIRECTORY, .name = ""});
        add_section(&partition->own[node], rule, &shares[node]);
        buffer_free(&shares[node]);
    }
}

void partition_free(struct partition *partition)
{
    for (size_t i = 0; i < partition->node_count; i++)
        buffer_free(&partition->own[i]);
    free(partition->own);
    buffer_free(&partition->shared);
}

void partition_read(const struct buffer *sections, struct manifest *manifests, size_t rule_count)
{
    uint64_t header[2];
    for (size_t at = 0; sections->length - at >= sizeof(header); at += le64toh(header[1])) {
        memcpy(header, sections->data + at, sizeof(header));
        at += sizeof(header);
        if (le64toh(header[0]) >= rule_count || le64toh(header[1]) > sections->length - at)
            return;
        manifests[le64toh(header[0])] = (struct manifest){sections->data + at, le64toh(header[1])};
    }
}
