/* The kinds of sink: a file system, or a store. */
#pragma once

#include "engine/transfer/endpoints.h"

const struct sink_operations *sink_for(const struct location *location);
