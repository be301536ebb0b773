/* The life of one transfer: preparing it, its first task, and closing it after its last. */
#pragma once

#include "engine/transfer/active.h"

/* Chooses the source and sink. All transfers of a run are prepared before any starts to write. */
void lifecycle_prepare(struct active_transfer *active);
void lifecycle_start(struct active_transfer *active);
/* The pool calls this after each task. `owner` is the active transfer. */
void lifecycle_task_finished(void *owner);
bool lifecycle_is_abandoned(void *owner);
void lifecycle_free(struct active_transfer *active);
