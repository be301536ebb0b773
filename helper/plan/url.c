#include "plan/url.h"

#include <curl/curl.h>
#include <string.h>

/* Before 7.78, libcurl always allows them. */
#ifndef CURLU_ALLOW_SPACE
#define CURLU_ALLOW_SPACE 0
#endif

void url_add_encoded(struct buffer *url, const char *text, bool keep_slashes)
{
    const char *plain = keep_slashes ? ALPHANUMERICS "-._~/" : ALPHANUMERICS "-._~";
    while (*text) {
        size_t length = strspn(text, plain);
        buffer_add(url, text, length);
        text += length;
        if (*text)
            buffer_add_format(url, "%%%02X", (unsigned char)*text++);
    }
}

char *url_parameter(const char *name, const char *value)
{
    struct buffer parameter = {0};
    buffer_add_text(&parameter, name);
    buffer_add_char(&parameter, '=');
    url_add_encoded(&parameter, value, false);
    return buffer_take(&parameter);
}

char *url_decode(const char *text)
{
    int length = 0;
    char *decoded = memory_checked(curl_easy_unescape(NULL, text, 0, &length));
    char *result = strlen(decoded) == (size_t)length ? text_copy(decoded) : NULL;
    curl_free(decoded);
    return result;
}

char *url_decode_form(const char *text)
{
    AUTO_FREE char *spaced = text_copy(text);
    for (char *plus = spaced; (plus = strchr(plus, '+'));)
        *plus = ' ';
    return url_decode(spaced);
}

/* A part of `url`, after following `reference` from it if that is set. */
static char *find_part(const char *url, const char *reference, CURLUPart part, unsigned flags)
{
    CURLU *parsed = memory_checked(curl_url());
    char *found = NULL;
    if (curl_url_set(parsed, CURLUPART_URL, url, 0) == CURLUE_OK &&
        (!reference || curl_url_set(parsed, CURLUPART_URL, reference,
                                    CURLU_URLENCODE | CURLU_ALLOW_SPACE) == CURLUE_OK))
        curl_url_get(parsed, part, &found, flags);
    char *result = text_copy(found);
    curl_free(found);
    curl_url_cleanup(parsed);
    return result;
}

char *url_host(const char *url)
{
    return find_part(url, NULL, CURLUPART_HOST, 0);
}

char *url_path(const char *url)
{
    return find_part(url, NULL, CURLUPART_PATH, 0);
}

char *url_origin(const char *url)
{
    AUTO_FREE char *scheme = find_part(url, NULL, CURLUPART_SCHEME, 0);
    AUTO_FREE char *host = url_host(url);
    AUTO_FREE char *port = find_part(url, NULL, CURLUPART_PORT, CURLU_DEFAULT_PORT);
    return scheme && host && port ? text_lower(text_format("%s://%s:%s", scheme, host, port))
                                  : NULL;
}

static bool same_part(char *(*part)(const char *url), const char *left, const char *right)
{
    AUTO_FREE char *one = part(left);
    AUTO_FREE char *other = part(right);
    return one && other && strcasecmp(one, other) == 0;
}

bool url_same_host(const char *left, const char *right)
{
    return same_part(url_host, left, right);
}

bool url_same_origin(const char *left, const char *right)
{
    return same_part(url_origin, left, right);
}

char *url_resolve(const char *base, const char *reference)
{
    return find_part(base, reference, CURLUPART_URL, 0);
}
