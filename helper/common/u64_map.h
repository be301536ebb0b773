/* A compact map between 64-bit hashes, for millions of files. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct ledger {
    struct ledger_slot *slots;
    size_t capacity;
    size_t count;
};

void ledger_put(struct ledger *ledger, uint64_t key, uint64_t value);
/* 0 if absent. */
uint64_t ledger_get(const struct ledger *ledger, uint64_t key);
void ledger_free(struct ledger *ledger);
