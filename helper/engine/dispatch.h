/* Chooses how each file moves: from the cache, as an archive, whole or in parts. */
#pragma once

#include "engine/workers/pool.h"

/* The task of every item. Ends the item, now or later, or queues it again. */
uint64_t dispatch_item(struct task *task);
