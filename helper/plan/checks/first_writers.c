#include "plan/checks/first_writers.h"

#include "common/memory.h"

#include <stdlib.h>

#define FIRST_CAPACITY 64

static struct first_writer *find_slot(const struct first_writers *owners, uint64_t key)
{
    size_t at = key % owners->capacity;
    while (owners->slots[at].key && owners->slots[at].key != key)
        at = (at + 1) % owners->capacity;
    return &owners->slots[at];
}

const struct first_writer *first_writers_find(const struct first_writers *owners, uint64_t key)
{
    const struct first_writer *slot = owners->count ? find_slot(owners, key ? key : 1) : NULL;
    return slot && slot->key ? slot : NULL;
}

static void grow(struct first_writers *owners)
{
    struct first_writers old = *owners;
    owners->capacity = old.capacity ? old.capacity * 2 : FIRST_CAPACITY;
    owners->slots = memory_new(owners->capacity * sizeof(*owners->slots));
    for (size_t i = 0; i < old.capacity; i++)
        if (old.slots[i].key)
            *find_slot(owners, old.slots[i].key) = old.slots[i];
    free(old.slots);
}

struct first_writer first_writers_claim(struct first_writers *owners, struct first_writer owner)
{
    if (owners->count >= owners->capacity / 4 * 3)
        grow(owners);
    owner.key += owner.key == 0;
    struct first_writer *slot = find_slot(owners, owner.key);
    if (!slot->key) {
        *slot = owner;
        owners->count++;
    }
    return *slot;
}

void first_writers_free(struct first_writers *owners)
{
    free(owners->slots);
    *owners = (struct first_writers){0};
}
