/* Time for timeouts, which stands still while the process is suspended. */
#pragma once

#include <pthread.h>
#include <stdbool.h>

/* It keeps pace only while somebody reads it after each awake_clock_wait(). */
double awake_clock_read(void);
/* As pthread_cond_wait(), for at most a tenth of a second. Returns false if that has passed. */
bool awake_clock_wait(pthread_cond_t *change, pthread_mutex_t *lock);
