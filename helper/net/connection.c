#include "net/connection.h"

#include "common/memory.h"

#include <openssl/ssl.h>
#include <pthread.h>
#include <stdlib.h>

static void start_libcurl(void)
{
    curl_global_init(CURL_GLOBAL_DEFAULT);
}

static int on_socket(CURL *easy, curl_socket_t socket, int wanted, void *context, void *unused)
{
    (void)easy, (void)unused;
    struct connection *connection = context;
    size_t at = 0;
    while (at < connection->socket_count && connection->sockets[at].fd != socket)
        at++;
    if (at == MOST_SOCKETS)
        return -1;
    if (at == connection->socket_count)
        connection->sockets[connection->socket_count++] = (struct pollfd){.fd = socket};
    struct pollfd *watched = &connection->sockets[at];
    bool reads = wanted == CURL_POLL_IN || wanted == CURL_POLL_INOUT;
    bool writes = wanted == CURL_POLL_OUT || wanted == CURL_POLL_INOUT;
    watched->events = (short)((reads ? POLLIN : 0) | (writes ? POLLOUT : 0));
    if (wanted == CURL_POLL_REMOVE)
        *watched = connection->sockets[--connection->socket_count];
    return 0;
}

struct connection *connection_new(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_libcurl);
    struct connection *connection = memory_new(sizeof(*connection));
    connection->multi = memory_checked(curl_multi_init());
    curl_multi_setopt(connection->multi, CURLMOPT_SOCKETFUNCTION, on_socket);
    curl_multi_setopt(connection->multi, CURLMOPT_SOCKETDATA, connection);
    connection->easy = memory_checked(curl_easy_init());
    curl_easy_setopt(connection->easy, CURLOPT_ERRORBUFFER, connection->failure);
    curl_easy_setopt(connection->easy, CURLOPT_NOSIGNAL, 1L);
    return connection;
}

void connection_free(struct connection *connection)
{
    curl_easy_cleanup(connection->easy);
    curl_multi_cleanup(connection->multi);
    free(connection);
}

void connection_begin(struct connection *connection)
{
    curl_multi_add_handle(connection->multi, connection->easy);
}

void connection_end(struct connection *connection)
{
    curl_multi_remove_handle(connection->multi, connection->easy);
}

/* libcurl cannot share one set of cookies between threads, so each exchange gets a copy. */
void connection_set_cookies(struct connection *connection, const struct strings *cookies)
{
    if (connection->takes_cookies)
        curl_easy_setopt(connection->easy, CURLOPT_COOKIELIST, "ALL");
    else if (cookies)
        curl_easy_setopt(connection->easy, CURLOPT_COOKIEFILE, "");
    connection->takes_cookies |= cookies != NULL;
    for (size_t i = 0; cookies && i < cookies->count; i++)
        curl_easy_setopt(connection->easy, CURLOPT_COOKIELIST, cookies->items[i]);
}

void connection_get_cookies(struct connection *connection, struct strings *cookies)
{
    struct curl_slist *list = NULL;
    curl_easy_getinfo(connection->easy, CURLINFO_COOKIELIST, &list);
    strings_free(cookies);
    for (const struct curl_slist *line = list; line; line = line->next)
        strings_add(cookies, line->data);
    curl_slist_free_all(list);
}

static SSL *tls_of(const struct connection *connection)
{
    const struct curl_tlssessioninfo *tls = NULL;
    curl_easy_getinfo(connection->easy, CURLINFO_TLS_SSL_PTR, &tls);
    return tls && tls->backend == CURLSSLBACKEND_OPENSSL ? tls->internals : NULL;
}

void connection_read_ahead(struct connection *connection)
{
    SSL *tls = tls_of(connection);
    if (tls)
        SSL_set_read_ahead(tls, 1);
}

/* What was read ahead has left the socket, so neither poll() nor libcurl knows of it. */
static bool holds_unread_records(const struct connection *connection)
{
    const SSL *tls = tls_of(connection);
    return tls && SSL_has_pending(tls) && !SSL_want_read(tls);
}

bool connection_await(struct connection *connection, int milliseconds)
{
    bool ready = false;
    bool unread = connection->socket_count > 0 && holds_unread_records(connection);
    for (size_t i = 0; i < connection->socket_count; i++) {
        struct pollfd *watched = &connection->sockets[i];
        watched->revents = (short)(unread ? watched->events & POLLIN : 0);
        ready |= watched->revents != 0;
    }
    if (ready)
        return true;
    long due = -1;
    curl_multi_timeout(connection->multi, &due);
    bool is_due = due >= 0 && due < milliseconds;
    int events =
        poll(connection->sockets, connection->socket_count, is_due ? (int)due : milliseconds);
    return events != 0 || is_due;
}

bool connection_advance(struct connection *connection, CURLcode *result)
{
    struct pollfd ready = {.fd = CURL_SOCKET_TIMEOUT};
    for (size_t i = 0; i < connection->socket_count && !ready.revents; i++)
        if (connection->sockets[i].revents)
            ready = connection->sockets[i];
    int events = (ready.revents & ~POLLOUT ? CURL_CSELECT_IN : 0) |
                 (ready.revents & POLLOUT ? CURL_CSELECT_OUT : 0);
    int running = 0;
    CURLMcode trouble = curl_multi_socket_action(connection->multi, ready.fd, events, &running);
    if (trouble == CURLM_OK && running)
        return false;
    const CURLMsg *done = curl_multi_info_read(connection->multi, &running);
    *result = done ? done->data.result : CURLE_FAILED_INIT;
    return true;
}
