/* Follows the engine's work on each shared file, and offers the other nodes what it has written. */
#pragma once

#include "sharing/arriving_file.h"

/* All but `begin`. */
extern const struct peer_hooks ITEM_HOOKS;

/* Keeps the first. Call without the lock. */
void item_hooks_note_damage(struct arrivals *arrivals, size_t file, size_t node);
