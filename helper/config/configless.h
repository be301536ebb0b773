/* The site's settings on a machine that has no slurm.conf, and gets it from the controller. */
#pragma once

#include "common/error.h"
#include "common/text.h"

/* Whether Slurm's commands here would fetch their configuration each time that they run. */
bool configless_fetches(void);
/* Adds the plugin's arguments. Returns how often it is listed, or -1 with ERROR_TRANSIENT. */
int configless_ask_plugin(struct strings *arguments, struct error *error);
