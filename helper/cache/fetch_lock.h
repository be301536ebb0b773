/* Whose turn it is to fetch an entry of a cache, so that jobs which want it download it once. */
#pragma once

/*
 * Returns a descriptor that holds the turn, or -1 while another process has it. One that has shown
 * no progress for `patience` seconds, as in a suspended job, is not waited for.
 */
int fetch_lock_take(const char *cache_dir, const char *entry, double timeout);
/* Tells those who wait for this process that it is still at work. */
void fetch_lock_show_progress(const char *cache_dir);
