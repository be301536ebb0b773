/* Takes a transfer's entries from its manifest, in place of listing the source. */
#pragma once

#include "engine/transfer/item.h"
#include "engine/transfer/manifest.h"

struct item *from_manifest_item(struct active_transfer *active, const struct manifest_entry *entry);
void from_manifest_submit(struct active_transfer *active);
