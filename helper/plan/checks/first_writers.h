/* Which task of an array first named each place. A hash table; start with a zeroed one. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct first_writer {
    uint64_t key; /* 0: the slot is free */
    uint32_t task;
    uint32_t rule;
};

struct first_writers {
    struct first_writer *slots;
    size_t capacity;
    size_t count;
};

/* NULL if nobody has the key. */
const struct first_writer *first_writers_find(const struct first_writers *owners, uint64_t key);
/* Returns whoever has the key now: an earlier owner keeps it. */
struct first_writer first_writers_claim(struct first_writers *owners, struct first_writer owner);
void first_writers_free(struct first_writers *owners);
