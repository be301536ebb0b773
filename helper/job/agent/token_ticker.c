#include "job/agent/token_ticker.h"

#include "common/clock.h"
#include "job/state/log.h"

/* Root hears only of changes, and passes few of them on to the controller. */
#define INTERVAL 0.75

static double tick(void *context)
{
    const struct mounts *mounts = context;
    uint64_t files = 0;
    uint64_t bytes = 0;
    /* Until the script starts, the main thread may be replacing the daemon's reports. */
    bool is_settled = journal_field(&mounts->job->journal, FIELD_SCRIPT_STARTED);
    for (size_t i = 0; is_settled && i < mounts->daemon.count; i++) {
        files += mounts->daemon.reports[i].transfer.tally.files;
        bytes += mounts->daemon.reports[i].transfer.tally.bytes;
    }
    log_figures(mounts->job, files, bytes);
    return clock_monotonic() + INTERVAL;
}

void token_ticker_start(struct alarm *ticker, struct mounts *mounts)
{
    *ticker = (struct alarm){tick, mounts, .first = clock_monotonic() + INTERVAL};
    alarm_ring(ticker);
}
