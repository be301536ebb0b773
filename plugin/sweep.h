/* Finds the directories whose epilog never ran, and the kept ones whose time is up. */
#pragma once

#include "common/settings.h"

/* In the background. It costs two directory reads if there is nothing to look at. */
void sweep_start(const struct settings *settings);
