/* Keeps the figures of the audit token up to date, whatever the leader's main thread waits for. */
#pragma once

#include "engine/workers/alarm.h"
#include "job/stage_in/mounts.h"

/* Until alarm_stop(). Without a thread, the token changes only with the job's states. */
void token_ticker_start(struct alarm *ticker, struct mounts *mounts);
