/* Time, in seconds or in nanoseconds. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <time.h>

double clock_seconds(struct timespec time);
/* For intervals and deadlines. */
double clock_monotonic(void);
/* Since the epoch. */
double clock_wall(void);
void clock_sleep(double seconds);
/* Milliseconds until a monotonic deadline, as poll() wants them. */
int clock_poll_timeout(double deadline);
/* pthread_cond_wait() until a monotonic deadline. False if that has passed. */
bool clock_wait(pthread_cond_t *condition, pthread_mutex_t *lock, double deadline);

uint64_t clock_to_nanoseconds(struct timespec time);
/* Since the epoch. */
uint64_t clock_nanoseconds(void);
/*
 * File times advance in ticks. This waits for the next, and returns a time such that any later
 * change to a file is dated after it.
 */
uint64_t clock_next_tick(void);
