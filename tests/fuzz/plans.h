/* Properties of every plan, wherever it came from. */
#pragma once

#include "plan/plan.h"

/* Whatever `values` hold, its inputs land and its outputs are read inside $STAGE_DIR, or it fails.
 */
void require_confined(const struct plan *plan, const struct pattern_values *values);
