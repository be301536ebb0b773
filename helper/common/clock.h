/* Time in seconds. */
#pragma once

#include <time.h>

double clock_seconds(struct timespec time);
/* For intervals and deadlines. */
double clock_monotonic(void);
/* Since the epoch. */
double clock_wall(void);
void clock_sleep(double seconds);
/* Milliseconds until a monotonic deadline, as poll() wants them. */
int clock_poll_timeout(double deadline);
