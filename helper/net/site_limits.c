#include "net/site_limits.h"

#include "common/clock.h"
#include "common/path.h"
#include "plan/url.h"

#include <string.h>
#include <sys/param.h>

/* Idle time is worth this much of a burst, which makes up for sleeping too long. */
#define BURST_SECONDS 0.05
#define CANCEL_CHECK_SECONDS 0.1

void site_limits_init(struct site_limits *site_limits, const struct settings *settings)
{
    *site_limits =
        (struct site_limits){settings, PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER};
}

/* A server may resolve "..", however it and the slashes around it are spelt. */
static bool may_climb(const char *url)
{
    AUTO_FREE char *decoded = url_decode(url);
    for (char *at = decoded; at && (at = strpbrk(at, "\\;"));)
        *at = '/';
    return !decoded || path_climbs(decoded);
}

bool site_limits_allow(const struct site_limits *site_limits, const char *url)
{
    const struct strings *prefixes = &site_limits->settings->allowed;
    if (prefixes->count == 0)
        return true;
    /* In a store's own URL, "?" and "#" are part of the key. */
    AUTO_FREE char *plain = text_slice(url, strcspn(url, text_starts(url, "http") ? "?#" : ""));
    if (may_climb(plain))
        return false;
    for (size_t i = 0; i < prefixes->count; i++)
        if (path_below(prefixes->items[i], plain))
            return true;
    return false;
}

void site_limits_enter(struct site_limits *site_limits)
{
    if (!site_limits->settings->max_connections)
        return;
    pthread_mutex_lock(&site_limits->lock);
    while (site_limits->requests >= site_limits->settings->max_connections)
        pthread_cond_wait(&site_limits->vacancy, &site_limits->lock);
    site_limits->requests++;
    pthread_mutex_unlock(&site_limits->lock);
}

void site_limits_leave(struct site_limits *site_limits)
{
    if (!site_limits->settings->max_connections)
        return;
    pthread_mutex_lock(&site_limits->lock);
    site_limits->requests--;
    pthread_cond_signal(&site_limits->vacancy);
    pthread_mutex_unlock(&site_limits->lock);
}

void site_limits_pace(struct site_limits *site_limits, uint64_t bytes, const atomic_bool *cancelled)
{
    if (!site_limits->settings->max_bandwidth)
        return;
    double now = clock_monotonic();
    pthread_mutex_lock(&site_limits->lock);
    site_limits->paid_until = MAX(site_limits->paid_until, now - BURST_SECONDS) +
                              (double)bytes / (double)site_limits->settings->max_bandwidth;
    double until = site_limits->paid_until;
    pthread_mutex_unlock(&site_limits->lock);
    for (double left; (left = until - clock_monotonic()) > 0 && !(cancelled && *cancelled);)
        clock_sleep(MIN(left, CANCEL_CHECK_SECONDS));
}
