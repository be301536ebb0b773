/*
 * Names the temporary files of a command that has no journal. A rerun gets the key of a killed
 * command, and so replaces what that left. Two commands that run at once never share one.
 */
#pragma once

#include <stdint.h>

/* Returns a descriptor that must stay open while the key is in use, or -1 with a random key. */
int temporary_key_claim(const char *target, uint64_t *key);
