#include "engine/transfer/progress.h"

#include "common/clock.h"
#include "common/message.h"
#include "common/units.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <unistd.h>

#define FIRST_LINE_AFTER 10.0
#define LONGEST_SILENCE 300.0
#define BAR_WIDTH 20
#define USUAL_COLUMNS 80

void progress_start(struct progress *progress, const char *label)
{
    double now = clock_monotonic();
    *progress =
        (struct progress){label, isatty(STDERR_FILENO) && !text_equal(getenv("TERM"), "dumb"), now,
                          now + FIRST_LINE_AFTER};
}

static struct short_text per_second(uint64_t bytes, double seconds)
{
    return units_size((uint64_t)((double)bytes / MAX(seconds, 1e-3)));
}

static void draw_bar(double fraction, const char *figures)
{
    char bar[BAR_WIDTH + 1] = "";
    memset(bar, ' ', BAR_WIDTH);
    memset(bar, '#', (size_t)(fraction * BAR_WIDTH));
    AUTO_FREE char *line = text_format("[%s] %3.0f%% %s", bar, fraction * 100, figures);
    struct winsize window = {0};
    ioctl(STDERR_FILENO, TIOCGWINSZ, &window);
    line[strnlen(line, (size_t)(window.ws_col ? window.ws_col : USUAL_COLUMNS) - 1)] = '\0';
    message_status(line);
}

void progress_show(struct progress *progress, const struct tally *tally)
{
    double now = clock_monotonic();
    double elapsed = now - progress->started;
    if (!progress->on_terminal && now < progress->next_line)
        return;
    uint64_t bytes = tally->bytes + tally->bytes_in_flight;
    uint64_t found = MAX(tally->bytes_found, bytes);
    AUTO_FREE char *figures =
        text_format("%" PRIu64 " of %s, %s of %s, %s/s", (uint64_t)tally->files,
                    units_files(tally->files_found).text, units_size(bytes).text,
                    units_size(found).text, per_second(bytes, elapsed).text);
    if (progress->on_terminal) {
        draw_bar(found ? (double)bytes / (double)found : 0, figures);
    } else {
        message("%s: %s", progress->label, figures);
        progress->next_line = now + MIN(elapsed, LONGEST_SILENCE);
    }
}

void progress_end(const struct progress *progress)
{
    if (progress->on_terminal)
        message_status("");
}

char *progress_summary(const struct transfer *transfer)
{
    const struct tally *tally = &transfer->tally;
    struct buffer summary = {0};
    buffer_add_format(&summary, "%s, %s in %.1f s (%s/s)", units_files(tally->files).text,
                      units_size(tally->bytes).text, transfer->seconds,
                      per_second(tally->bytes, transfer->seconds).text);
    if (tally->removed > 0)
        buffer_add_format(&summary, "; %s removed", units_files(tally->removed).text);
    if (tally->cache_hits > 0)
        buffer_add_format(&summary, "; %s from the cache, which saved %s",
                          units_files(tally->cache_hits).text, units_size(tally->cache_bytes).text);
    if (tally->peer_bytes > 0)
        buffer_add_format(&summary, "; %s passed between nodes",
                          units_size(tally->peer_bytes).text);
    return buffer_take(&summary);
}
