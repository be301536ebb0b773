/* Reads ahead within a large file, for readers that go through it in order. */
#pragma once

#include "mount/blocks.h"

/*
 * Notes a read, and queues the blocks after it. Returns whether the read's own blocks are worth
 * fetching whole. All of that never comes to four times what has been read of the file.
 */
bool read_ahead_note(struct mount *mount, struct node *file, uint64_t offset, size_t length);
