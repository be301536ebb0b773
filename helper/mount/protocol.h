/* What an agent and its mount daemon, sstage-mount, agree on. */
#pragma once

#include "engine/transfer/transfer.h"

#include <limits.h>

#define MOUNT_DAEMON "sstage-mount"

/* The daemon reads the job's description on standard input, and starts with these too. */
enum {
    MOUNT_CHANNEL_FD = 3, /* it unmounts and ends once the agent's end has closed */
    MOUNT_REPORTS_FD = 4, /* shared memory, with a report for each rule of the job */
};

/* The daemon finds the sources at once and mounts them when told. A byte follows each step. */
#define MOUNT_STEP "."

/* It outlasts the daemon, however that ends. The transfer's pointers are the daemon's own. */
struct mount_report {
    struct transfer transfer;
    bool is_file;
    char point[PATH_MAX]; /* from the agent; empty if there is nothing to mount */
};
