/* Shows how a long transfer is doing: a bar on a terminal, or a line now and then in a log. */
#pragma once

#include "engine/transfer/transfer.h"

struct progress {
    const char *label;
    bool on_terminal;
    double started;
    double next_line;
};

void progress_start(struct progress *progress, const char *label);
void progress_show(struct progress *progress, const struct tally *tally);
void progress_end(const struct progress *progress);
/* "3 files, 1.2 MiB in 0.4 s (3.0 MiB/s)" */
char *progress_summary(const struct transfer *transfer);
