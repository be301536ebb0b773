#include "plan/checks/first_writers.h"

#include "common/memory.h"

#include <stdlib.h>

#define FIRST_CAPACITY 64

static struct owner *find_slot(const struct owners *owners, uint64_t key)
{
    size_t at = key % owners->capacity;
    while (owners->slots[at].key && owners->slots[at].key != key)
        at = (at + 1) % owners->capacity;
    return &owners->slots[at];
}

const struct owner *owners_find(const struct owners *owners, uint64_t key)
{
    const struct owner *slot = owners->count ? find_slot(owners, key ? key : 1) : NULL;
    return slot && slot->key ? slot : NULL;
}

static void grow(struct owners *owners)
{
    struct owners old = *owners;
    owners->capacity = old.capacity ? old.capacity * 2 : FIRST_CAPACITY;
    owners->slots = memory_new(owners->capacity * sizeof(*owners->slots));
    for (size_t i = 0; i < old.capacity; i++)
        if (old.slots[i].key)
            *find_slot(owners, old.slots[i].key) = old.slots[i];
    free(old.slots);
}

struct owner owners_claim(struct owners *owners, struct owner owner)
{
    if (owners->count >= owners->capacity / 4 * 3)
        grow(owners);
    owner.key += owner.key == 0;
    struct owner *slot = find_slot(owners, owner.key);
    if (!slot->key) {
        *slot = owner;
        owners->count++;
    }
    return *slot;
}

void owners_free(struct owners *owners)
{
    free(owners->slots);
    *owners = (struct owners){0};
}
