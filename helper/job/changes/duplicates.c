#include "job/changes/duplicates.h"

#include <stdlib.h>
#include <string.h>

void duplicates_init(struct duplicates *claims, size_t node_count)
{
    *claims = (struct duplicates){.yielded = memory_new(node_count * sizeof(struct buffer)),
                                  .contested = memory_new(node_count * sizeof(struct buffer)),
                                  .node_count = node_count};
}

bool duplicates_next(const struct buffer *manifest, size_t *at, struct candidate *claim)
{
    if (*at + sizeof(*claim) > manifest->length)
        return false;
    memcpy(claim, manifest->data + *at, sizeof(*claim));
    *at += sizeof(*claim);
    return true;
}

void duplicates_add(struct duplicates *claims, uint32_t node, const struct buffer *manifest)
{
    struct candidate claim;
    for (size_t at = 0; duplicates_next(manifest, &at, &claim);) {
        claim.node = node;
        *ARRAY_APPEND(claims->all, claims->count) = claim;
    }
}

/* Within one key, the claim that should be sent comes first. */
static int by_key_then_merit(const void *left, const void *right)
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

static void settle_key(struct duplicates *claims, const struct candidate *group, size_t count)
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
            buffer_add(&claims->yielded[group[i].node], &lost, sizeof(lost));
        struct candidate claim = group[i];
        claim.size = same_size ? claim.size : 0;
        if (!same_file && i < written)
            buffer_add(&claims->contested[claim.node], &claim, sizeof(claim));
    }
}

void duplicates_settle(struct duplicates *claims)
{
    if (claims->count > 0)
        qsort(claims->all, claims->count, sizeof(struct candidate), by_key_then_merit);
    for (size_t first = 0, end = 0; first < claims->count; first = end) {
        while (end < claims->count && claims->all[end].key == claims->all[first].key)
            end++;
        settle_key(claims, claims->all + first, end - first);
    }
}

void duplicates_free(struct duplicates *claims)
{
    for (size_t i = 0; i < claims->node_count; i++) {
        buffer_free(&claims->yielded[i]);
        buffer_free(&claims->contested[i]);
    }
    free(claims->yielded);
    free(claims->contested);
    free(claims->all);
}
