/* Checks the plugin's installation on this machine against Slurm's configuration. */
#pragma once

#include "config/site.h"

/* Prints each fault and any advice. Returns the number of faults. */
int installation_check(const struct site *site, const struct settings *settings);
