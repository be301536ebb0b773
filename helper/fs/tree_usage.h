/* Measures how much of its file system a tree takes. */
#pragma once

#include "common/space/disk_usage.h"

/* Leaves out what cannot be read, and other file systems. A file with several names counts once. */
struct disk_usage tree_usage(const char *path);
