/* Writes messages on a thread of their own, since the log's file system may hang. */
#pragma once

#include "common/settings.h"

/*
 * From now on, a message to a regular file is waited for until `stall-timeout`. Later ones gather
 * in memory, and are written if the file system comes back while this process lives.
 */
void log_writer_start(const struct settings *settings);
/* Call before the settings go. */
void log_writer_stop(void);
