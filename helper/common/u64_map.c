#include "common/u64_map.h"

#include "common/memory.h"

#include <stdlib.h>

#define FIRST_CAPACITY 64

struct ledger_slot {
    uint64_t key; /* 0: free */
    uint64_t value;
};

static struct ledger_slot *find(const struct ledger *ledger, uint64_t key)
{
    size_t index = (key >> 1) & (ledger->capacity - 1);
    while (ledger->slots[index].key && ledger->slots[index].key != key)
        index = (index + 1) & (ledger->capacity - 1);
    return &ledger->slots[index];
}

static void grow(struct ledger *ledger)
{
    struct ledger old = *ledger;
    ledger->capacity = old.capacity ? old.capacity * 2 : FIRST_CAPACITY;
    ledger->slots = memory_new(ledger->capacity * sizeof(struct ledger_slot));
    for (size_t i = 0; i < old.capacity; i++)
        if (old.slots[i].key)
            *find(ledger, old.slots[i].key) = old.slots[i];
    free(old.slots);
}

void ledger_put(struct ledger *ledger, uint64_t key, uint64_t value)
{
    if (ledger->count >= ledger->capacity / 4 * 3)
        grow(ledger);
    struct ledger_slot *slot = find(ledger, key | 1);
    ledger->count += slot->key == 0;
    *slot = (struct ledger_slot){key | 1, value};
}

uint64_t ledger_get(const struct ledger *ledger, uint64_t key)
{
    return ledger->slots ? find(ledger, key | 1)->value : 0;
}

void ledger_free(struct ledger *ledger)
{
    free(ledger->slots);
    *ledger = (struct ledger){0};
}
