#include "job/changes/duplicates.h"

#include <stdlib.h>
#include <string.h>

void duplicates_init(struct duplicates *duplicates, size_t node_count)
{
    *duplicates = (struct duplicates){.yielded = memory_new(node_count * sizeof(struct buffer)),
                                      .contested = memory_new(node_count * sizeof(struct buffer)),
                                      .node_count = node_count};
}

bool duplicates_is_removal(enum candidate_rank rank)
{
    return rank >= RANK_REMOVED && rank <= RANK_REMOVED_EARLIER;
}

bool duplicates_next(const struct buffer *records, size_t *at, struct candidate *candidate)
{
    if (*at + sizeof(*candidate) > records->length)
        return false;
    memcpy(candidate, records->data + *at, sizeof(*candidate));
    *at += sizeof(*candidate);
    return true;
}

void duplicates_add(struct duplicates *duplicates, uint32_t node, const struct buffer *records)
{
    struct candidate candidate;
    for (size_t at = 0; duplicates_next(records, &at, &candidate);) {
        candidate.node = node;
        *ARRAY_APPEND(duplicates->all, duplicates->count) = candidate;
    }
}

/* Within one key, the candidate that should be sent comes first. */
static int by_key_then_rank(const void *left, const void *right)
{
    const struct candidate *a = left;
    const struct candidate *b = right;
    if (a->key != b->key)
        return a->key < b->key ? -1 : 1;
    if (a->rank != b->rank)
        return a->rank - b->rank;
    if (a->rule != b->rule)
        return a->rule - b->rule;
    return a->node < b->node ? -1 : a->node > b->node;
}

static void settle_key(struct duplicates *duplicates, const struct candidate *group, size_t count)
{
    size_t written = 0;
    bool same_size = true;
    bool same_file = true;
    for (; written < count && group[written].rank <= RANK_WRITTEN; written++) {
        same_size &= group[written].size == group[0].size;
        same_file &=
            group[written].node == group[0].node && group[written].source == group[0].source;
    }
    for (size_t i = 0; i < count; i++) {
        struct candidate lost = group[0];
        lost.rule = group[i].rule;
        if (i > 0)
            buffer_add(&duplicates->yielded[group[i].node], &lost, sizeof(lost));
        struct candidate candidate = group[i];
        candidate.size = same_size ? candidate.size : 0;
        if (!same_file && i < written)
            buffer_add(&duplicates->contested[candidate.node], &candidate, sizeof(candidate));
    }
}

void duplicates_settle(struct duplicates *duplicates)
{
    if (duplicates->count > 0)
        qsort(duplicates->all, duplicates->count, sizeof(struct candidate), by_key_then_rank);
    for (size_t first = 0, end = 0; first < duplicates->count; first = end) {
        while (end < duplicates->count && duplicates->all[end].key == duplicates->all[first].key)
            end++;
        settle_key(duplicates, duplicates->all + first, end - first);
    }
}

void duplicates_free(struct duplicates *duplicates)
{
    for (size_t i = 0; i < duplicates->node_count; i++) {
        buffer_free(&duplicates->yielded[i]);
        buffer_free(&duplicates->contested[i]);
    }
    free(duplicates->yielded);
    free(duplicates->contested);
    free(duplicates->all);
}
