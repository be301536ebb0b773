/* Which task of an array first named each place. A hash table; start with a zeroed one. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct owner {
    uint64_t key; /* 0: the slot is free */
    uint32_t task;
    uint32_t rule;
};

struct owners {
    struct owner *slots;
    size_t capacity;
    size_t count;
};

/* NULL if nobody has the key. */
const struct owner *owners_find(const struct owners *owners, uint64_t key);
/* Returns whoever has the key now: an earlier owner keeps it. */
struct owner owners_claim(struct owners *owners, struct owner owner);
void owners_free(struct owners *owners);
