#include "stores/web/redirects.h"

#include "auth/header_list.h"
#include "common/clock.h"
#include "net/netrc.h"
#include "plan/url.h"
#include "stores/web/web_page.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#define MOST_REDIRECTS 10
/* As many as there can be files in flight. */
#define MOST_REMEMBERED 1024
#define CANCEL_CHECK_INTERVAL 0.01

/* Where a key's URL led, and the cookies that it took to be let in there. */
struct destination {
    char *key;
    char *url; /* NULL: it has stopped working */
    struct strings cookies;
    uint64_t serial; /* tells a URL that has failed from its successor, which may be equal */
    uint64_t last_used;
    const struct fetch *renewer; /* is following the redirects again, while others wait */
};

struct redirects {
    char *origin;
    pthread_mutex_t lock;   /* guards the rest */
    struct strings cookies; /* of the latest success, so that the next file needs no login */
    struct destination *destinations;
    size_t count;
    uint64_t uses;
};

struct fetch {
    struct redirects *redirects;
    struct store *store;
    const struct redirected_get *get;
    struct http_response *response;
    struct call *call;
    char *url; /* of the request under way */
    struct strings cookies;
    uint64_t serial; /* of the remembered destination that is being tried, or 0 */
    int hops;
    bool sink_begun;
};

struct redirects *redirects_new(const char *origin)
{
    struct redirects *redirects = memory_new(sizeof(*redirects));
    *redirects = (struct redirects){text_copy(origin), PTHREAD_MUTEX_INITIALIZER};
    return redirects;
}

static void clear(struct destination *destination)
{
    free(destination->key);
    free(destination->url);
    strings_free(&destination->cookies);
    *destination = (struct destination){0};
}

void redirects_free(struct redirects *redirects)
{
    if (!redirects)
        return;
    for (size_t i = 0; i < redirects->count; i++)
        clear(&redirects->destinations[i]);
    free(redirects->destinations);
    strings_free(&redirects->cookies);
    free(redirects->origin);
    free(redirects);
}

static void copy_cookies(struct strings *target, const struct strings *source)
{
    strings_free(target);
    strings_append(target, source);
}

/* This and the next are called with the lock held. */
static struct destination *find(struct redirects *redirects, const char *key)
{
    for (size_t i = 0; key && i < redirects->count; i++)
        if (strcmp(redirects->destinations[i].key, key) == 0)
            return &redirects->destinations[i];
    return NULL;
}

static struct destination *make_room(struct redirects *redirects)
{
    if (redirects->count < MOST_REMEMBERED) {
        *ARRAY_APPEND(redirects->destinations, redirects->count) = (struct destination){0};
        return &redirects->destinations[redirects->count - 1];
    }
    struct destination *oldest = redirects->destinations;
    for (size_t i = 1; i < redirects->count; i++)
        if (redirects->destinations[i].last_used < oldest->last_used)
            oldest = &redirects->destinations[i];
    return oldest;
}

/* Returns false while another thread is finding out where the key leads now. */
static bool choose_start(struct fetch *fetch, bool may_skip_redirects)
{
    struct redirects *redirects = fetch->redirects;
    pthread_mutex_lock(&redirects->lock);
    struct destination *known = may_skip_redirects ? find(redirects, fetch->get->key) : NULL;
    bool is_ready = !known || !known->renewer;
    bool skips = known && known->url;
    if (known)
        known->last_used = ++redirects->uses;
    if (known && is_ready && !skips)
        known->renewer = fetch;
    fetch->serial = skips ? known->serial : 0;
    text_replace(&fetch->url, text_copy(skips ? known->url : fetch->get->url));
    copy_cookies(&fetch->cookies, skips ? &known->cookies : &redirects->cookies);
    pthread_mutex_unlock(&redirects->lock);
    return is_ready;
}

/* The file has begun to arrive, so other threads can go where it comes from. */
static void remember(const struct fetch *fetch)
{
    struct redirects *redirects = fetch->redirects;
    const char *key = fetch->get->key;
    pthread_mutex_lock(&redirects->lock);
    struct destination *known = find(redirects, key);
    if (fetch->hops > 0)
        copy_cookies(&redirects->cookies, &fetch->cookies);
    if (known || (key && fetch->hops > 0)) {
        known = known ? known : make_room(redirects);
        clear(known);
        uint64_t now = ++redirects->uses;
        *known = (struct destination){text_copy(key), text_copy(fetch->url), .serial = now,
                                      .last_used = now};
        copy_cookies(&known->cookies, &fetch->cookies);
    }
    pthread_mutex_unlock(&redirects->lock);
}

/* Lets waiting threads go on, and forgets the destination that was tried if it `is_stale`. */
static void conclude(const struct fetch *fetch, bool is_stale)
{
    struct redirects *redirects = fetch->redirects;
    pthread_mutex_lock(&redirects->lock);
    struct destination *known = find(redirects, fetch->get->key);
    if (known && known->renewer == fetch)
        known->renewer = NULL;
    if (known && is_stale && known->serial == fetch->serial)
        text_replace(&known->url, NULL);
    /* A server may renew a session's cookie with the file itself. */
    if (fetch->sink_begun && http_header(fetch->response, "set-cookie")) {
        copy_cookies(&redirects->cookies, &fetch->cookies);
        if (known && text_equal(known->url, fetch->url))
            copy_cookies(&known->cookies, &fetch->cookies);
    }
    pthread_mutex_unlock(&redirects->lock);
}

static int begin(void *context, const struct http_response *response, struct error *error)
{
    struct fetch *fetch = context;
    fetch->sink_begun = true;
    if (!fetch->serial)
        remember(fetch);
    return fetch->get->sink->begin(fetch->get->sink->context, response, error);
}

static int pass_on(void *context, const char *bytes, size_t length, struct error *error)
{
    const struct http_sink *sink = ((const struct fetch *)context)->get->sink;
    return sink->write(sink->context, bytes, length, error);
}

/* Anyone can redirect us anywhere. So another server needs an entry of its own, and TLS. */
static bool may_use_netrc(const struct fetch *fetch, bool at_origin)
{
    if (!fetch->get->uses_netrc)
        return false;
    if (at_origin)
        return !fetch->get->token;
    AUTO_FREE char *host = url_host(fetch->url);
    return host && text_starts(fetch->url, "https:") && netrc_names(host);
}

static int send_once(struct fetch *fetch)
{
    const struct redirected_get *get = fetch->get;
    AUTO_HEADER_LIST struct header_list headers = {0};
    if (get->headers)
        header_list_append(&headers, get->headers->lines, get->headers->count);
    bool at_origin = url_same_origin(fetch->url, fetch->redirects->origin);
    if (at_origin && get->token)
        HEADER_LIST_JOIN(&headers, "authorization:Bearer ", get->token);
    header_list_add(&headers, "accept:*/*");
    /* To say nothing would allow the server to compress the file. */
    header_list_add(&headers, "accept-encoding:identity");
    struct http_sink sink = {begin, pass_on, fetch};
    struct page_check check = {get->url, fetch->url, fetch->call->accepts_page, &sink};
    struct http_sink checked = get->refuses_pages ? page_check_sink(&check) : sink;
    struct http_request request = {.method = get->is_enough ? "HEAD" : "GET",
                                   .url = fetch->url,
                                   .headers = &(struct strings){headers.lines, headers.count},
                                   .sink = get->sink ? &checked : NULL,
                                   .timeout = fetch->store->timeout,
                                   .uses_netrc = may_use_netrc(fetch, at_origin),
                                   .cookies = &fetch->cookies};
    int result = http_send(fetch->store->http, &request, fetch->response, fetch->call);
    return page_check_end(&check, result, &fetch->call->error);
}

static int follow(struct fetch *fetch)
{
    struct error *error = &fetch->call->error;
    for (fetch->hops = 0; fetch->hops <= MOST_REDIRECTS; fetch->hops++) {
        if (send_once(fetch) < 0)
            return -1;
        const char *location = http_header(fetch->response, "location");
        if (fetch->response->status / 100 != 3 || !location ||
            (fetch->get->is_enough && fetch->get->is_enough(fetch->response)))
            return 0;
        bool was_secure = text_starts(fetch->url, "https:");
        text_replace(&fetch->url, url_resolve(fetch->url, location));
        if (fetch->url && text_starts(fetch->url, "ftp:"))
            return error_set(error, "the server redirects to %.*s; name that URL instead",
                             (int)strcspn(fetch->url, "?@"), fetch->url);
        /* A login may lead back to the plain server that the user named. */
        if (!fetch->url || (was_secure && !text_starts(fetch->url, "https:") &&
                            !url_same_origin(fetch->url, fetch->redirects->origin)))
            return error_set(error, "the server redirects to a URL that is malformed or not https");
    }
    return error_set(error, "more than %d redirects", MOST_REDIRECTS);
}

/* Returns whether the redirects must be followed again at once. */
static bool try_remembered(struct fetch *fetch, int *result)
{
    *result = send_once(fetch);
    enum error_kind kind =
        *result < 0 ? fetch->call->error.kind : http_classify(fetch->response->status);
    bool is_refused = !fetch->sink_begun && kind != ERROR_THROTTLED && kind != ERROR_CANCELLED &&
                      !fetch->call->pause;
    conclude(fetch, is_refused || (*result < 0 && kind == ERROR_CHANGED));
    /* After a passing fault, the caller's next try may be sent to a sounder mirror. */
    return is_refused && kind != ERROR_TRANSIENT;
}

static int run(struct fetch *fetch)
{
    /* The second destination is one that another thread has just found. */
    for (int stale = 0;; stale++) {
        while (!choose_start(fetch, stale < 2)) {
            if (call_check(fetch->call) < 0)
                return -1;
            clock_sleep(CANCEL_CHECK_INTERVAL);
        }
        int result;
        if (!fetch->serial) {
            result = follow(fetch);
            conclude(fetch, false);
            return result;
        }
        if (!try_remembered(fetch, &result))
            return result;
    }
}

int redirects_get(struct redirects *redirects, struct store *store,
                  const struct redirected_get *get, struct http_response *response,
                  struct call *call)
{
    struct fetch fetch = {redirects, store, get, response, call};
    int result = run(&fetch);
    if (result == 0 && fetch.hops > 0 && !url_same_origin(fetch.url, redirects->origin))
        text_replace(&response->other_host, url_host(fetch.url));
    else
        text_replace(&response->other_host, NULL);
    free(fetch.url);
    strings_free(&fetch.cookies);
    return result;
}
