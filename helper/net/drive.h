/* Carries an exchange on a connection to its end, unless it is cancelled or stalls. */
#pragma once

#include "net/call.h"
#include "net/connection_pool.h"

/* `activity` is a count that the exchange's callbacks raise. Sets `code` if it has ended. */
int drive_exchange(struct connection_pool *pool, struct connection *connection,
                   const uint64_t *activity, double timeout, CURLcode *code, struct call *call);
