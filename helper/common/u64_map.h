/* A compact map between 64-bit hashes, for millions of files. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct u64_map {
    struct u64_map_slot *slots;
    size_t capacity;
    size_t count;
};

void u64_map_put(struct u64_map *map, uint64_t key, uint64_t value);
/* 0 if absent. */
uint64_t u64_map_get(const struct u64_map *map, uint64_t key);
void u64_map_free(struct u64_map *map);
