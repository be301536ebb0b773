/*
 * Locks on ranges of a file, held by an open file and ending with it. A lock's length can tell
 * others a number, which works even on a full disk.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Does not wait. errno is EAGAIN if another has it. */
bool lock_take(int fd, uint64_t start, uint64_t length);
/* The same for a lock that others can share. */
bool lock_share(int fd, uint64_t start, uint64_t length);
void lock_drop(int fd, uint64_t start, uint64_t length);
/* The length of some lock of another's in the range, or 0. A `length` of 0 means to the end. */
uint64_t lock_find(int fd, uint64_t start, uint64_t length);
