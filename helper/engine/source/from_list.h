/* Offers the files that a rule's files= names, and lists nothing. */
#pragma once

#include "engine/transfer/item.h"

void from_list_submit(struct active_transfer *active);
/* find lists empty directories too. Any other is refused: its files may have been meant. */
int from_list_check_directory(const char *path, struct error *error);
/* For a file that is not there. Fails unless the transfer goes on without it. */
int from_list_miss(struct active_transfer *active, const char *name, struct error *error);
/* Once all has been read. Tells of the files that were not there, and fails if they had to be. */
int from_list_conclude(struct active_transfer *active, struct error *error);
