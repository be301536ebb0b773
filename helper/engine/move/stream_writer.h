/* Writes a stream of unknown length as an item's target: a file, or an object in parts held in
 * memory. */
#pragma once

#include "engine/transfer/item.h"

struct outlet;

/* `bound` is the most that will be written. */
struct outlet *outlet_open(struct item *item, uint64_t bound, struct error *error);
int outlet_write(struct outlet *outlet, const char *bytes, size_t length, struct error *error);
/* Ends the item: it lands unless `failure` is set. Frees the outlet. */
void outlet_close(struct outlet *outlet, const struct error *failure);
