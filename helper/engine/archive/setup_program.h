/* Runs the program that setup= names, in a tree that has just been unpacked into the cache. */
#pragma once

#include "engine/transfer/item.h"

/* Does nothing if the archive's rule has no setup=. */
int setup_program_run(const struct item *archive, const char *tree, struct error *error);
