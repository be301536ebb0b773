/* Makes the undeclared files of our own failed jobs give way, and remembers whose did. */
#pragma once

#include "common/space/space_manager.h"

/* As room_caches wants them, for the jobs that go with this cache. A job's files go together. */
void eviction_survey(const char *shelf, struct buffer *lines);
void eviction_run(const char *shelf, struct idle_group share);
/* Says so if files of `job` gave way: a directory's name, or an id. Returns whether any did. */
bool eviction_tell(const char *shelf, const char *job);
