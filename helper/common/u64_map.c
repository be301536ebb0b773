#include "common/u64_map.h"

#include "common/memory.h"

#include <stdlib.h>

#define FIRST_CAPACITY 64

struct u64_map_slot {
    uint64_t key; /* 0: free */
    uint64_t value;
};

static struct u64_map_slot *find(const struct u64_map *ledger, uint64_t key)
{
    size_t index = (key >> 1) & (ledger->capacity - 1);
    while (ledger->slots[index].key && ledger->slots[index].key != key)
        index = (index + 1) & (ledger->capacity - 1);
    return &ledger->slots[index];
}

static void grow(struct u64_map *ledger)
{
    struct u64_map old = *ledger;
    ledger->capacity = old.capacity ? old.capacity * 2 : FIRST_CAPACITY;
    ledger->slots = memory_new(ledger->capacity * sizeof(struct u64_map_slot));
    for (size_t i = 0; i < old.capacity; i++)
        if (old.slots[i].key)
            *find(ledger, old.slots[i].key) = old.slots[i];
    free(old.slots);
}

void u64_map_put(struct u64_map *ledger, uint64_t key, uint64_t value)
{
    if (ledger->count >= ledger->capacity / 4 * 3)
        grow(ledger);
    struct u64_map_slot *slot = find(ledger, key | 1);
    ledger->count += slot->key == 0;
    *slot = (struct u64_map_slot){key | 1, value};
}

uint64_t u64_map_get(const struct u64_map *ledger, uint64_t key)
{
    return ledger->slots ? find(ledger, key | 1)->value : 0;
}

void u64_map_free(struct u64_map *ledger)
{
    free(ledger->slots);
    *ledger = (struct u64_map){0};
}
