/* Keeps the figures of the audit token up to date, whatever the leader's main thread waits for. */
#pragma once

#include "job/stage_in/mounts.h"

struct token_ticker {
    const struct mounts *mounts;
    int stop; /* -1 unless it runs */
    pthread_t thread;
};

/* Without a thread, the token changes only with the job's states. */
void token_ticker_start(struct token_ticker *ticker, const struct mounts *mounts);
void token_ticker_stop(struct token_ticker *ticker);
