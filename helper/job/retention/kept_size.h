/* How much of scratch a job's kept outputs take, noted so that a survey need not walk them. */
#pragma once

#include "job/state/job.h"

#define KEPT_SIZE_NOTE "kept-size"

/* All that is below the directory. */
struct disk_usage kept_size_measure(const char *directory);
/* After undeclared_settle(). */
void kept_size_note(const struct job *job);
/* What a move would free, beyond the undeclared files. Only for a job that is over. */
struct disk_usage kept_size_of(const char *directory);
/* Whether root has recorded that the job in this directory of scratch= is over, and keeps files. */
bool kept_size_is_kept(const char *directory);
/* The answer to KEPT_WORD, for the jobs that go with this cache. */
void kept_size_survey(const char *cache_dir, struct buffer *lines);
