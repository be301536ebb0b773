/* The kinds of source: a file system, or a store. */
#pragma once

#include "engine/transfer/endpoints.h"

const struct source_operations *source_for(const struct location *location);
