/* The operations of each kind of source and sink: a file system, or a store. */
#pragma once

#include "engine/transfer/endpoints.h"

const struct source_operations *source_for(const struct location *location);
const struct sink_operations *sink_for(const struct transfer *transfer);
