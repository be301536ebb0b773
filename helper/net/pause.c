#include "net/pause.h"

#include "common/clock.h"
#include "plan/url.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define NOTE_INTERVAL 60.0
#define YEAR (365 * 24 * 3600.0)

struct pause {
    char *origin;
    char *host;
    _Atomic double end;
    double quiet_until;
    struct pause *next;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct pause *pauses;
static _Atomic double latest_end; /* spares nearly all requests the lock */

/* -1 unless `text` starts with a number. */
static double read_seconds(const char *text)
{
    return text && strspn(text, DIGITS) > 0 ? (double)strtoull(text, NULL, 10) : -1;
}

/* The server's clock may differ from ours. */
static double seconds_until(const struct http_response *response, double date)
{
    int64_t now = http_date_header(response, "date");
    return date - (now ? (double)now : clock_wall());
}

static double read_retry_after(const struct http_response *response)
{
    const char *text = http_header(response, "retry-after");
    if (text && text_made_of(text, DIGITS "."))
        return read_seconds(text);
    int64_t date = http_date_header(response, "retry-after");
    return date ? seconds_until(response, (double)date) : -1;
}

/* As in `"api";r=0;t=240, "pages";r=9;t=20`: the requests left, and the seconds until more. */
static double read_rate_limit(const struct http_response *response)
{
    AUTO_STRINGS struct strings quotas = {0};
    for (const char *value = NULL; (value = http_header_after(response, "ratelimit", value));)
        strings_split(&quotas, value, ",");
    double longest = -1;
    for (size_t i = 0; i < quotas.count; i++) {
        AUTO_STRINGS struct strings fields = {0};
        strings_split(&fields, quotas.items[i], "; ");
        bool is_used_up =
            strings_contain(&fields, "r=0") || (quotas.count == 1 && response->status == 429);
        for (size_t j = 0; is_used_up && j < fields.count; j++)
            if (text_starts(fields.items[j], "t="))
                longest = MAX(longest, read_seconds(fields.items[j] + strlen("t=")));
    }
    return longest;
}

/* The older pair of headers, whose time is in seconds from now or since the epoch. */
static double read_reset(const struct http_response *response, const char *remaining,
                         const char *reset)
{
    if (!text_equal(http_header(response, remaining), "0"))
        return -1;
    double seconds = read_seconds(http_header(response, reset));
    return seconds > YEAR ? seconds_until(response, seconds) : seconds;
}

static double seconds_asked(const struct http_response *response)
{
    double seconds = read_retry_after(response);
    if (seconds < 0)
        seconds = read_rate_limit(response);
    if (seconds < 0)
        seconds = read_reset(response, "ratelimit-remaining", "ratelimit-reset");
    if (seconds < 0)
        seconds = read_reset(response, "x-ratelimit-remaining", "x-ratelimit-reset");
    return MIN(seconds, YEAR);
}

/* Some servers send these headers with every reply, so a 403 counts only with a quota used up. */
static bool may_ask_to_wait(const struct http_response *response)
{
    enum error_kind kind = http_classify(response->status);
    return kind == ERROR_THROTTLED || kind == ERROR_TRANSIENT ||
           (response->status == 403 &&
            text_equal(http_header(response, "x-ratelimit-remaining"), "0"));
}

/* Called with the lock held. */
static struct pause *find(const char *origin)
{
    struct pause *pause = pauses;
    while (pause && !text_equal(pause->origin, origin))
        pause = pause->next;
    return pause;
}

struct pause *pause_find(const char *url)
{
    if (!(latest_end > 0) || clock_monotonic() > latest_end)
        return NULL;
    AUTO_FREE char *origin = url_origin(url);
    pthread_mutex_lock(&lock);
    struct pause *pause = find(origin);
    pthread_mutex_unlock(&lock);
    return pause && clock_monotonic() < pause->end ? pause : NULL;
}

struct pause *pause_learn(const char *url, const struct http_response *response)
{
    double seconds = may_ask_to_wait(response) ? seconds_asked(response) : 0;
    AUTO_FREE char *origin = seconds > 0 ? url_origin(url) : NULL;
    if (!origin)
        return NULL;
    double end = clock_monotonic() + seconds;
    pthread_mutex_lock(&lock);
    struct pause *pause = find(origin);
    if (!pause) {
        pause = memory_new(sizeof(*pause));
        *pause = (struct pause){text_copy(origin), url_host(url), .next = pauses};
        pauses = pause;
    }
    pause->end = MAX(pause->end, end);
    latest_end = MAX(latest_end, end);
    pthread_mutex_unlock(&lock);
    return pause;
}

double pause_end(const struct pause *pause)
{
    return pause->end;
}

const char *pause_host(const struct pause *pause)
{
    return pause->host;
}

bool pause_claim_note(struct pause *pause)
{
    pthread_mutex_lock(&lock);
    bool is_due = pause->end > pause->quiet_until;
    if (is_due)
        pause->quiet_until = pause->end + NOTE_INTERVAL;
    pthread_mutex_unlock(&lock);
    return is_due;
}
