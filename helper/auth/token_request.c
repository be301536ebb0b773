#include "auth/token_request.h"

#include "common/clock.h"
#include "common/io.h"
#include "common/units.h"
#include "net/xml.h"
#include "plan/url.h"

#include <pthread.h>
#include <string.h>
#include <sys/param.h>

#define PATIENCE 30.0
#define METADATA_PATIENCE 0.8
#define LARGEST_ANSWER MIB
#define LONGEST_REASON 300
/* What Azure's metadata service answers while it is being updated. */
#define STATUS_UPDATING 410

void token_request_add_field(struct token_request *fetch, const char *name, const char *value)
{
    if (value)
        strings_take(&fetch->form, url_parameter(name, value));
}

/* STS and OAuth's servers send these with a 400. */
static enum error_kind classify(const char *name, long status)
{
    static const char *const PASSING[] = {"IDPCommunicationError", "temporarily_unavailable",
                                          "server_error", "internal_failure"};
    if (text_starts(name, "Throttling") || text_equal(name, "slow_down"))
        return ERROR_THROTTLED;
    for (size_t i = 0; i < COUNT_OF(PASSING); i++)
        if (text_equal(name, PASSING[i]))
            return ERROR_TRANSIENT;
    return status == STATUS_UPDATING ? ERROR_TRANSIENT : http_classify(status);
}

static int explain(const struct token_request *fetch, struct error *error)
{
    const struct buffer *body = &fetch->response.body;
    AUTO_FREE char *code = xml_find(body, "ErrorResponse/Error/Code");
    AUTO_FREE char *text = xml_find(body, "ErrorResponse/Error/Message");
    struct json_object *inner = json_member(fetch->json, "error", json_type_object);
    const char *name =
        FIRST_OF(code, json_text(fetch->json, "error"), json_text(inner, "code"), "");
    const char *reason =
        FIRST_OF(text, json_text(fetch->json, "error_description"), json_text(inner, "message"),
                 json_text(fetch->json, "message"), "");
    /* After its first line, STS repeats the request with its session token. */
    return error_set_kind(error, classify(name, fetch->response.status),
                          "%s answered HTTP %ld%s%.100s%s%.*s", fetch->what, fetch->response.status,
                          *name ? " " : "", name, *reason ? ": " : "",
                          (int)MIN(strcspn(reason, "\r\n"), LONGEST_REASON), reason);
}

static int exchange(struct token_request *fetch, const char *url, struct call *call)
{
    AUTO_FREE char *form = strings_join(&fetch->form, "&");
    const char *body = fetch->body ? fetch->body : form;
    if (*form)
        strings_add(&fetch->headers, "content-type:application/x-www-form-urlencoded");
    struct payload payload = {.bytes = body, .length = strlen(body)};
    struct http_request request = {.method = fetch->method ? fetch->method
                                             : *body       ? "POST"
                                                           : "GET",
                                   .url = url,
                                   .headers = &fetch->headers,
                                   .payload = fetch->method || *body ? &payload : NULL,
                                   .timeout = fetch->reach == REACH_METADATA ? METADATA_PATIENCE
                                                                             : PATIENCE,
                                   .is_direct = fetch->reach != REACH_SERVICE};
    struct http_client *client = http_client_new(fetch->ca_bundle, NULL, false);
    int result = http_send(client, &request, &fetch->response, call);
    http_client_free(client);
    if (result < 0)
        return error_prefix(&call->error, "cannot reach %s", fetch->what);
    if (fetch->response.body.length > LARGEST_ANSWER)
        return error_set(&call->error, "%s sent more than %s", fetch->what,
                         units_size(LARGEST_ANSWER).text);
    struct error ignored;
    json_release(&fetch->json);
    fetch->json = json_parse(buffer_text(&fetch->response.body), "the answer", &ignored);
    return fetch->response.status / 100 == 2 ? 0 : explain(fetch, &call->error);
}

/* The clouds share one address, so its silence is waited out once for all identities. */
static int probe(struct token_request *fetch, const char *url, struct call *call)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static struct strings silent;
    static struct strings present;
    const char *host = strstr(url, "://") ? strstr(url, "://") + strlen("://") : url;
    AUTO_FREE char *address = text_slice(host, strcspn(host, "/"));
    int result;
    pthread_mutex_lock(&lock);
    if (strings_contain(&silent, address)) {
        result = error_set(&call->error, "%s is silent", fetch->what);
    } else {
        result = exchange(fetch, url, call);
        bool answered = fetch->response.status != 0;
        if (!strings_contain(&present, address) &&
            (answered || call->error.kind != ERROR_CANCELLED))
            strings_add(answered ? &present : &silent, address);
    }
    pthread_mutex_unlock(&lock);
    return result;
}

int token_request_send(struct token_request *fetch, const char *url, struct call *call)
{
    return fetch->reach == REACH_METADATA ? probe(fetch, url, call) : exchange(fetch, url, call);
}

int token_request_from_metadata(struct token_request *fetch, const char *url, struct call *call)
{
    /* Without its header the request is refused at once, whereas making a token can take long. */
    AUTO_TOKEN_REQUEST struct token_request knock = {fetch->what, .reach = REACH_METADATA};
    if (token_request_send(&knock, url, call) < 0 && knock.response.status == 0)
        return token_request_unless_absent(&knock, call);
    fetch->reach = REACH_LOCAL;
    return token_request_send(fetch, url, call) < 0 ? token_request_unless_absent(fetch, call) : 1;
}

/* It may be silent, have no identity for us, or be some other cloud's service. */
int token_request_unless_absent(const struct token_request *fetch, const struct call *call)
{
    long status = fetch->response.status;
    bool broke_off = status == 0 && fetch->reach != REACH_METADATA;
    bool is_busy = status == STATUS_UPDATING || status == 429 || status >= 500;
    return broke_off || is_busy || call->error.kind == ERROR_CANCELLED ? -1 : 0;
}

/* Some services write their numbers as text. */
static double read_number(struct json_object *json, const char *key)
{
    uint64_t number = json_number(json, key);
    text_to_number(json_text(json, key), &number);
    return (double)number;
}

int token_request_read_token(const struct token_request *fetch, struct credentials *credentials,
                             struct error *error)
{
    credentials_set(credentials, CREDENTIAL_TOKEN, json_text(fetch->json, "access_token"));
    double lifetime = read_number(fetch->json, "expires_in");
    credentials->expires = read_number(fetch->json, "expires_on");
    if (!(credentials->expires > 0) && lifetime > 0)
        credentials->expires = clock_wall() + lifetime;
    return credentials->fields[CREDENTIAL_TOKEN]
               ? 0
               : error_set(error, "%s gave no access token", fetch->what);
}

void token_request_free(struct token_request *fetch)
{
    strings_free(&fetch->headers);
    strings_free(&fetch->form);
    http_response_free(&fetch->response);
    json_release(&fetch->json);
}

char *token_request_token_file(const char *path, struct error *error)
{
    AUTO_BUFFER struct buffer text = {0};
    return io_read_file(path, LARGEST_ANSWER, &text, error) < 0 ? NULL
                                                                : text_copy(text_trim(text.data));
}
