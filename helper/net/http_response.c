#include "net/http_response.h"

#include <curl/curl.h>
#include <string.h>

enum error_kind http_classify(long status)
{
    if (status == 401 || status == 403)
        return ERROR_DENIED;
    if (status == 412 || status == 416)
        return ERROR_CHANGED;
    if (status == 429 || status == 503 || status == 509 || status == 529)
        return ERROR_THROTTLED;
    bool is_passing = status == 408 || status == 421 || status == 425 || status == 500 ||
                      status == 502 || status == 504;
    /* What Cloudflare, nginx and other proxies say when the server behind them fails or is slow. */
    bool is_from_proxy = status == 499 || (status >= 520 && status <= 525) || status == 527 ||
                         status == 530 || status == 598 || status == 599;
    return is_passing || is_from_proxy ? ERROR_TRANSIENT : ERROR_FAILED;
}

const char *http_header(const struct http_response *response, const char *name)
{
    return http_header_after(response, name, NULL);
}

const char *http_header_after(const struct http_response *response, const char *name,
                              const char *previous)
{
    const char *end = buffer_text(&response->headers) + response->headers.length;
    for (const char *at = previous ? previous + strlen(previous) + 1
                                   : buffer_text(&response->headers);
         at < end;) {
        const char *value = at + strlen(at) + 1;
        if (value < end && strcmp(at, name) == 0)
            return value;
        at = value < end ? value + strlen(value) + 1 : end;
    }
    return NULL;
}

int64_t http_date_header(const struct http_response *response, const char *name)
{
    const char *text = http_header(response, name);
    time_t date = text ? curl_getdate(text, NULL) : 0;
    return date > 0 ? date : 0;
}

void http_response_free(struct http_response *response)
{
    buffer_free(&response->headers);
    buffer_free(&response->body);
    text_replace(&response->other_host, NULL);
}
