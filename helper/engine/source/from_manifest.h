/* Takes a transfer's entries from its manifest, in place of listing the source. */
#pragma once

#include "engine/transfer/active.h"

void from_manifest_submit(struct active_transfer *active);
