#include "job/agent/token_ticker.h"

#include "common/io.h"
#include "job/state/log.h"

#include <poll.h>
#include <sys/eventfd.h>

/* Root hears only of changes, and passes few of them on to the controller. */
#define INTERVAL_MILLISECONDS 750

static void tick(const struct mounts *mounts)
{
    uint64_t files = 0;
    uint64_t bytes = 0;
    /* Until the script starts, the main thread may be replacing the daemon's reports. */
    bool is_settled = journal_field(&mounts->job->journal, FIELD_SCRIPT_STARTED);
    for (size_t i = 0; is_settled && i < mounts->daemon.count; i++) {
        files += mounts->daemon.reports[i].transfer.tally.files;
        bytes += mounts->daemon.reports[i].transfer.tally.bytes;
    }
    log_figures(mounts->job, files, bytes);
}

static void *keep_ticking(void *context)
{
    const struct token_ticker *ticker = context;
    while (poll(&(struct pollfd){ticker->stop, POLLIN, 0}, 1, INTERVAL_MILLISECONDS) <= 0)
        tick(ticker->mounts);
    return NULL;
}

void token_ticker_start(struct token_ticker *ticker, const struct mounts *mounts)
{
    *ticker = (struct token_ticker){mounts, eventfd(0, EFD_CLOEXEC)};
    if (ticker->stop >= 0 && pthread_create(&ticker->thread, NULL, keep_ticking, ticker) != 0)
        io_close(&ticker->stop);
}

void token_ticker_stop(struct token_ticker *ticker)
{
    if (ticker->stop < 0)
        return;
    eventfd_write(ticker->stop, 1);
    pthread_join(ticker->thread, NULL);
    io_close(&ticker->stop);
}
