/* The plugin's own line in plugstack.conf. */
#pragma once

#include "common/error.h"

/* Called once from each init hook. Fails if the plugin is listed more than once. */
int listing_count(struct error *error);
/* Prints the line's arguments, if `sstage` started this sbatch to learn them. */
void listing_tell(int count, char **arguments);
