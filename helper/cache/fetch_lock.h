/* A lock on fetching one cache entry, so that the jobs which want it download it once. */
#pragma once

/*
 * Returns a descriptor that holds the lock, or -1 while another process has it. One that has shown
 * no progress for `timeout` seconds, as in a suspended job, is not waited for.
 */
int fetch_lock_take(const char *cache_dir, const char *entry, double timeout);
/* Tells those who wait for this process that it is still at work. */
void fetch_lock_show_progress(const char *cache_dir);
