/* Keeps a large output's progress in the resume notes while it is sent. */
#pragma once

#include "engine/transfer/transfer.h"

/* The hooks `remember` and `recall` of a transfer whose context is a sender. */
void resume_hooks_remember(struct transfer *transfer, const struct entry *entry, const char *name,
                           const char *value);
char *resume_hooks_recall(struct transfer *transfer, const struct entry *entry, const char *name);
