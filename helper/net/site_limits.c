#include "net/site_limits.h"

#include "common/clock.h"
#include "common/path.h"
#include "plan/url.h"

#include <string.h>
#include <sys/param.h>

/* Idle time is worth this much of a burst, which makes up for sleeping too long. */
#define BURST_SECONDS 0.05
#define CANCEL_CHECK_SECONDS 0.1

void rails_init(struct rails *rails, const struct settings *settings)
{
    *rails = (struct rails){settings, PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER};
}

/* A server may resolve "..", however it and the slashes around it are spelt. */
static bool may_climb(const char *url)
{
    AUTO_FREE char *decoded = url_decode(url);
    for (char *at = decoded; at && (at = strpbrk(at, "\\;"));)
        *at = '/';
    return !decoded || path_climbs(decoded);
}

bool rails_allow(const struct rails *rails, const char *url)
{
    const struct strings *prefixes = &rails->settings->allowed;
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

void rails_enter(struct rails *rails)
{
    if (!rails->settings->max_connections)
        return;
    pthread_mutex_lock(&rails->lock);
    while (rails->requests >= rails->settings->max_connections)
        pthread_cond_wait(&rails->vacancy, &rails->lock);
    rails->requests++;
    pthread_mutex_unlock(&rails->lock);
}

void rails_leave(struct rails *rails)
{
    if (!rails->settings->max_connections)
        return;
    pthread_mutex_lock(&rails->lock);
    rails->requests--;
    pthread_cond_signal(&rails->vacancy);
    pthread_mutex_unlock(&rails->lock);
}

void rails_pace(struct rails *rails, uint64_t bytes, const atomic_bool *cancelled)
{
    if (!rails->settings->max_bandwidth)
        return;
    double now = clock_monotonic();
    pthread_mutex_lock(&rails->lock);
    rails->paid_until = MAX(rails->paid_until, now - BURST_SECONDS) +
                        (double)bytes / (double)rails->settings->max_bandwidth;
    double until = rails->paid_until;
    pthread_mutex_unlock(&rails->lock);
    for (double left; (left = until - clock_monotonic()) > 0 && !(cancelled && *cancelled);)
        clock_sleep(MIN(left, CANCEL_CHECK_SECONDS));
}
