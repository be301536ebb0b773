/* Asks whether a path's file system answers, on a thread that need never come back. */
#pragma once

#include <stdbool.h>

enum probe_depth {
    PROBE_PATH,    /* the path, or the nearest directory above it that exists */
    PROBE_SERVERS, /* also the free space, which no cache answers and which may ask every server */
};

struct probe;

/* A probe of this path that is still unanswered is shared, so each hang costs one thread. */
struct probe *probe_start(const char *path, enum probe_depth depth);
bool probe_is_answered(const struct probe *probe);
/* The same, after waiting for a tenth of a second at most. */
bool probe_wait_briefly(const struct probe *probe);
/* Seconds since it started, on the awake clock. */
double probe_age(const struct probe *probe);
/* Takes NULL too. */
void probe_release(struct probe *probe);
