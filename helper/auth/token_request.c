#include "auth/token_request.h"

#include "common/clock.h"
#include "common/io.h"
#include "common/units.h"
#include "net/xml.h"
#include "plan/url.h"

#include <pthread.h>
#include <string.h>
#include <sys/param.h>

#define TIMEOUT 30.0
#define METADATA_TIMEOUT 0.8
#define LARGEST_ANSWER MIB
#define LONGEST_REASON 300
/* What Azure's metadata service answers while it is being updated. */
#define STATUS_UPDATING 410

void token_request_add_field(struct token_request *request, const char *name, const char *value)
{
    if (value)
        strings_take(&request->form, url_parameter(name, value));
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

/* Google's metadata server, and the proxies that stand in for AWS's, explain in plain text. */
static const char *plain_reason(const struct token_request *request)
{
    const char *text = buffer_text(&request->response.body);
    text += strspn(text, " \t\r\n");
    return request->reach == REACH_SERVICE || strchr("<{", *text) ? "" : text;
}

static int explain(const struct token_request *request, struct error *error)
{
    const struct buffer *body = &request->response.body;
    AUTO_FREE char *code = xml_find(body, "ErrorResponse/Error/Code");
    AUTO_FREE char *text = xml_find(body, "ErrorResponse/Error/Message");
    struct json_object *inner = json_member(request->json, "error", json_type_object);
    const char *name =
        FIRST_OF(code, json_text(request->json, "error"), json_text(inner, "code"), "");
    const char *reason = FIRST_OF(text, json_text(request->json, "error_description"),
                                  json_text(inner, "message"), json_text(request->json, "message"),
                                  json_text(request->json, "Message"), plain_reason(request));
    /* After its first line, STS repeats the request with its session token. */
    return error_set_kind(error, classify(name, request->response.status),
                          "%s answered HTTP %ld%s%.100s%s%.*s", request->what,
                          request->response.status, *name ? " " : "", name, *reason ? ": " : "",
                          (int)MIN(strcspn(reason, "\r\n"), LONGEST_REASON), reason);
}

static int exchange(struct token_request *request, const char *url, struct call *call)
{
    AUTO_FREE char *form = strings_join(&request->form, "&");
    const char *body = request->body ? request->body : form;
    if (*form)
        strings_add(&request->headers, "content-type:application/x-www-form-urlencoded");
    struct payload payload = {.bytes = body, .length = strlen(body)};
    struct http_request http = {.method = request->method ? request->method
                                          : *body         ? "POST"
                                                          : "GET",
                                .url = url,
                                .headers = &request->headers,
                                .payload = request->method || *body ? &payload : NULL,
                                .timeout =
                                    request->reach == REACH_METADATA ? METADATA_TIMEOUT : TIMEOUT,
                                .is_direct = request->reach != REACH_SERVICE};
    struct http_client *client = http_client_new(request->ca_bundle, NULL, false);
    int result = http_send(client, &http, &request->response, call);
    http_client_free(client);
    if (result < 0)
        return error_prefix(&call->error, "cannot reach %s", request->what);
    if (request->response.body.length > LARGEST_ANSWER)
        return error_set(&call->error, "%s sent more than %s", request->what,
                         units_size(LARGEST_ANSWER).text);
    struct error ignored;
    json_release(&request->json);
    request->json = json_parse(buffer_text(&request->response.body), "the answer", &ignored);
    return request->response.status / 100 == 2 ? 0 : explain(request, &call->error);
}

/* The clouds share one address, so its silence is waited out once for all identities. */
static int probe(struct token_request *request, const char *url, struct call *call)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static struct strings silent;
    static struct strings present;
    const char *host = strstr(url, "://") ? strstr(url, "://") + strlen("://") : url;
    AUTO_FREE char *address = text_slice(host, strcspn(host, "/"));
    int result;
    pthread_mutex_lock(&lock);
    if (strings_contain(&silent, address)) {
        result = error_set(&call->error, "%s is silent", request->what);
    } else {
        result = exchange(request, url, call);
        bool answered = request->response.status != 0;
        if (!strings_contain(&present, address) &&
            (answered || call->error.kind != ERROR_CANCELLED))
            strings_add(answered ? &present : &silent, address);
    }
    pthread_mutex_unlock(&lock);
    return result;
}

int token_request_send(struct token_request *request, const char *url, struct call *call)
{
    return request->reach == REACH_METADATA ? probe(request, url, call)
                                            : exchange(request, url, call);
}

int token_request_from_metadata(struct token_request *request, const char *url,
                                struct credentials *credentials, struct call *call)
{
    /* Without its header the request is refused at once, whereas making a token can take long. */
    AUTO_TOKEN_REQUEST struct token_request knock = {request->what, .reach = REACH_METADATA};
    if (token_request_send(&knock, url, call) < 0 && knock.response.status == 0)
        return token_request_unless_absent(&knock, credentials, call);
    request->reach = REACH_LOCAL;
    return token_request_send(request, url, call) < 0
               ? token_request_unless_absent(request, credentials, call)
               : 1;
}

/* It may be silent, have no identity for us, or be some other cloud's service. */
int token_request_unless_absent(const struct token_request *request,
                                struct credentials *credentials, const struct call *call)
{
    long status = request->response.status;
    bool broke_off = status == 0 && request->reach != REACH_METADATA;
    bool is_busy = status == STATUS_UPDATING || status == 429 || status >= 500;
    if (broke_off || is_busy || call->error.kind == ERROR_CANCELLED)
        return -1;
    char **origin = &credentials->fields[CREDENTIAL_ORIGIN];
    if (status != 0)
        text_replace(origin, text_format("%s; %s", *origin, call->error.text));
    return 0;
}

/* Some services write their numbers as text. */
static double read_number(struct json_object *json, const char *key)
{
    uint64_t number = json_number(json, key);
    text_to_number(json_text(json, key), &number);
    return (double)number;
}

int token_request_read_token(const struct token_request *request, struct credentials *credentials,
                             struct error *error)
{
    credentials_set(credentials, CREDENTIAL_TOKEN, json_text(request->json, "access_token"));
    double lifetime = read_number(request->json, "expires_in");
    credentials->expires = read_number(request->json, "expires_on");
    if (!(credentials->expires > 0) && lifetime > 0)
        credentials->expires = clock_wall() + lifetime;
    return credentials->fields[CREDENTIAL_TOKEN]
               ? 0
               : error_set(error, "%s gave no access token", request->what);
}

void token_request_free(struct token_request *request)
{
    strings_free(&request->headers);
    strings_free(&request->form);
    http_response_free(&request->response);
    json_release(&request->json);
}

char *token_request_token_file(const char *path, struct error *error)
{
    AUTO_BUFFER struct buffer text = {0};
    return io_read_file(path, LARGEST_ANSWER, &text, error) < 0 ? NULL
                                                                : text_copy(text_trim(text.data));
}
