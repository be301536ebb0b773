/* Sends a file that grows: its start while it does, and later only its end. */
#pragma once

#include "engine/transfer/transfer.h"

/* The hooks `accepts_start`, `appends_from` and `landed` of a transfer whose context is a sender.
 */
bool append_hooks_accept_start(struct transfer *transfer, const struct entry *entry);
uint64_t append_hooks_offset(struct transfer *transfer, const struct entry *entry);
void append_hooks_landed(struct transfer *transfer, const struct entry *entry);
