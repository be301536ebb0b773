#include "stores/web/web_page.h"

#include "common/units.h"
#include "plan/url.h"

#include <string.h>

#define MOST_HELD (256 * KIB)
#define SPACE " \t\r\n"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/* Whether the first `length` characters of `word` are one of the `choices`, in any letter case. */
static bool is_among(const char *word, size_t length, const char *choices)
{
    for (size_t size; *choices; choices += size + (choices[size] == ' ')) {
        size = strcspn(choices, " ");
        if (size == length && strncasecmp(word, choices, size) == 0)
            return true;
    }
    return false;
}

static bool has_extension(const char *name, const char *choices)
{
    const char *dot = strrchr(name, '.');
    return dot && is_among(dot + 1, strlen(dot + 1), choices);
}

bool web_page_has_name(const char *name)
{
    return has_extension(name, "html htm xhtml shtml");
}

/* A script can give anything, and what follows the dot in "v1.2" is no extension. */
static bool names_data(const char *name)
{
    const char *dot = strrchr(name, '.');
    return dot && !text_made_of(dot + 1, DIGITS) && dot[1] && !web_page_has_name(name) &&
           !has_extension(name, "php asp aspx jsp cgi cfm do action");
}

static const char *last_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

/* "/guide", "/guide/", "/guide.html" and "/guide/index.html" are one page. Changes `path`. */
static const char *page_name(char *path)
{
    if (web_page_has_name(path))
        *strrchr(path, '.') = '\0';
    if (text_ends(path, "/index"))
        *strrchr(path, '/') = '\0';
    if (text_ends(path, "/"))
        *strrchr(path, '/') = '\0';
    return last_name(path);
}

static bool speaks_of_login_in(const char *text)
{
    static const char WORDS[] =
        "login logon signin auth authorize authenticate oauth oauth2 sso saml saml2 idp cas";
    for (const char *at = text; *at; at += *at != '\0') {
        size_t length = strspn(at, ALPHANUMERICS);
        if (is_among(at, length, WORDS))
            return true;
        at += length;
    }
    return strcasestr(text, "sign_in") || strcasestr(text, "sign-in");
}

static bool speaks_of_login(const char *url)
{
    AUTO_FREE char *host = url_host(url);
    AUTO_FREE char *path = url_path(url);
    return speaks_of_login_in(FIRST_OF(host, "")) || speaks_of_login_in(FIRST_OF(path, ""));
}

static bool asks_for_password(const char *page)
{
    for (const char *at = page; (at = strcasestr(at, "type")); at++) {
        const char *value = at + strlen("type");
        value += strspn(value, SPACE);
        if (*value == '=' &&
            strncasecmp(value + strspn(value, SPACE "=\"'"), "password", strlen("password")) == 0)
            return true;
    }
    return false;
}

/* Passes over what may come before a page's first element. */
static const char *first_element(const char *body)
{
    if (text_starts(body, BYTE_ORDER_MARK))
        body += strlen(BYTE_ORDER_MARK);
    for (;;) {
        body += strspn(body, SPACE);
        const char *closing = text_starts(body, "<!--") ? "-->" : "?>";
        const char *end =
            text_starts(body, "<!--") || text_starts(body, "<?") ? strstr(body, closing) : NULL;
        if (!end)
            return body;
        body = end + strlen(closing);
    }
}

static bool is_called_html(const struct http_response *response)
{
    const char *type = FIRST_OF(http_header(response, "content-type"), "");
    return is_among(type, strcspn(type, "; "), "text/html application/xhtml+xml");
}

/* Many scripts call all that they send text/html, so the body has to agree. */
static bool is_html(const struct page_check *check)
{
    const char *start = first_element(buffer_text(&check->held));
    if (*start++ != '<')
        return false;
    size_t length = strspn(start, ALPHANUMERICS);
    return strncasecmp(start, "!doctype html", strlen("!doctype html")) == 0 ||
           is_among(start, length, "html") ||
           (is_called_html(check->held_response) &&
            is_among(start, length,
                     "head body title meta link script style form input div h1 h2 p a br center"));
}

static int judge(const struct page_check *check, struct error *error)
{
    AUTO_FREE char *asked = url_path(check->asked);
    AUTO_FREE char *reached = url_path(check->reached);
    if (!asked || !reached)
        return 0;
    const char *name = last_name(asked);
    bool wants_page = check->is_page_wanted || !*name || web_page_has_name(name);
    bool wants_data = !wants_page && names_data(name);
    bool is_elsewhere = !text_equal(page_name(asked), page_name(reached)) ||
                        (!wants_page && !url_same_host(check->asked, check->reached));
    bool is_page = is_html(check);
    bool has_form = is_page && asks_for_password(check->held.data);
    /* A script may send data as text/html, but hardly from a URL that ends in "login". */
    const char *ending = last_name(reached);
    bool is_notice =
        is_called_html(check->held_response) && !names_data(ending) && speaks_of_login_in(ending);
    bool is_login = !speaks_of_login(check->asked) &&
                    ((has_form && (is_elsewhere || !wants_page)) ||
                     ((is_page || is_notice) && speaks_of_login(check->reached)));
    AUTO_FREE char *host = url_host(check->reached);
    if (is_login || (has_form && wants_data))
        return error_set(error,
                         "%s sent a login page in place of the file; it needs a valid entry in "
                         "~/.netrc, or a token in stage.yaml",
                         host);
    if (is_page && !wants_page && (wants_data || is_elsewhere))
        return error_set(error,
                         "%s sent a web page in place of the file, as for a login or a notice; "
                         "if you want the page, give it a name that ends in .html",
                         host);
    return 0;
}

static int release(struct page_check *check, struct error *error)
{
    const struct http_sink *next = check->next;
    int result = judge(check, error);
    if (result == 0)
        result = next->begin(next->context, check->held_response, error);
    if (result == 0 && check->held.length > 0)
        result = next->write(next->context, check->held.data, check->held.length, error);
    check->held_response = NULL;
    return result;
}

static int begin(void *context, const struct http_response *response, struct error *error)
{
    struct page_check *check = context;
    const char *disposition = FIRST_OF(http_header(response, "content-disposition"), "");
    if (response->status == 206 ||
        is_among(disposition, strcspn(disposition, "; "), "attachment") ||
        (http_header(response, "content-type") && !is_called_html(response)))
        return check->next->begin(check->next->context, response, error);
    check->held_response = response;
    return 0;
}

static int receive(void *context, const char *bytes, size_t length, struct error *error)
{
    struct page_check *check = context;
    if (!check->held_response)
        return check->next->write(check->next->context, bytes, length, error);
    buffer_add(&check->held, bytes, length);
    size_t blank = strspn(check->held.data, SPACE BYTE_ORDER_MARK);
    bool may_be_page = blank == check->held.length || check->held.data[blank] == '<';
    return may_be_page && check->held.length < MOST_HELD ? 0 : release(check, error);
}

struct http_sink page_check_sink(struct page_check *check)
{
    return (struct http_sink){begin, receive, check};
}

int page_check_end(struct page_check *check, int result, struct error *error)
{
    if (result == 0 && check->held_response)
        result = release(check, error);
    buffer_free(&check->held);
    return result;
}
