/* Finds a transfer's entries in a listing that was saved earlier. */
#pragma once

#include "engine/transfer/active.h"

void from_saved_submit(struct active_transfer *active);
