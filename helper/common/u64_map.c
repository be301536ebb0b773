#include "common/u64_map.h"

#include "common/memory.h"

#include <stdlib.h>

#define FIRST_CAPACITY 64

struct u64_map_slot {
    uint64_t key; /* 0: free */
    uint64_t value;
};

static struct u64_map_slot *find(const struct u64_map *map, uint64_t key)
{
    size_t index = (key >> 1) & (map->capacity - 1);
    while (map->slots[index].key && map->slots[index].key != key)
        index = (index + 1) & (map->capacity - 1);
    return &map->slots[index];
}

static void grow(struct u64_map *map)
{
    struct u64_map old = *map;
    map->capacity = old.capacity ? old.capacity * 2 : FIRST_CAPACITY;
    map->slots = memory_new(map->capacity * sizeof(struct u64_map_slot));
    for (size_t i = 0; i < old.capacity; i++)
        if (old.slots[i].key)
            *find(map, old.slots[i].key) = old.slots[i];
    free(old.slots);
}

void u64_map_put(struct u64_map *map, uint64_t key, uint64_t value)
{
    if (map->count >= map->capacity / 4 * 3)
        grow(map);
    struct u64_map_slot *slot = find(map, key | 1);
    map->count += slot->key == 0;
    *slot = (struct u64_map_slot){key | 1, value};
}

uint64_t u64_map_get(const struct u64_map *map, uint64_t key)
{
    return map->slots ? find(map, key | 1)->value : 0;
}

void u64_map_free(struct u64_map *map)
{
    free(map->slots);
    *map = (struct u64_map){0};
}
