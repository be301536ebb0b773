#include "stores/request.h"

#include "auth/signing.h"
#include "net/xml.h"
#include "plan/url.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define MOST_CORRECTIONS 3

enum suspect {
    SUSPECT_CREDENTIALS = 1,
    SUSPECT_CLOCK = 2
};

/* The codes that say more than their status. No two stores mean different things by one. */
static const struct refusal {
    const char *code;
    enum error_kind kind;
    unsigned suspects;
    const char *advice;
} REFUSALS[] = {
    /* S3 and Google */
    {"NoSuchKey", ERROR_ABSENT},
    {"NoSuchUpload", ERROR_CHANGED},
    {"InvalidPart", ERROR_CHANGED},
    {"InvalidRange", ERROR_CHANGED},
    {"ConditionalRequestConflict", ERROR_CHANGED},
    {"SlowDown", ERROR_THROTTLED},
    {"ServiceUnavailable", ERROR_THROTTLED},
    {"Throttling", ERROR_THROTTLED},
    {"ThrottlingException", ERROR_THROTTLED},
    {"KMS.ThrottlingException", ERROR_THROTTLED},
    {"RequestLimitExceeded", ERROR_THROTTLED},
    {"InternalError", ERROR_TRANSIENT},
    {"RequestTimeout", ERROR_TRANSIENT},
    {"BadDigest", ERROR_TRANSIENT},
    {"InvalidDigest", ERROR_TRANSIENT},
    {"XAmzContentChecksumMismatch", ERROR_TRANSIENT},
    {"IncompleteBody", ERROR_TRANSIENT},
    {"OperationAborted", ERROR_TRANSIENT},
    {"InvalidObjectState", ERROR_FAILED, .advice = "it is archived, and must be restored first"},
    {"AccessDenied", ERROR_DENIED},
    {"RequestTimeTooSkewed", ERROR_DENIED, SUSPECT_CLOCK},
    {"ExpiredToken", ERROR_DENIED, SUSPECT_CREDENTIALS},
    {"TokenRefreshRequired", ERROR_DENIED, SUSPECT_CREDENTIALS},
    {"InvalidToken", ERROR_DENIED, SUSPECT_CREDENTIALS},
    {"InvalidTokenId", ERROR_DENIED, SUSPECT_CREDENTIALS},
    /* What MinIO says of an expired key, and AWS of one that has been rotated. */
    {"InvalidAccessKeyId", ERROR_DENIED, SUSPECT_CREDENTIALS},
    /* Azure */
    {"BlobNotFound", ERROR_ABSENT},
    {"BlobAlreadyExists", ERROR_CHANGED},
    {"InvalidBlockList", ERROR_CHANGED},
    {"Md5Mismatch", ERROR_TRANSIENT},
    {"LeaseIdMissing", ERROR_FAILED},
    {"InvalidBlobOrBlock", ERROR_FAILED,
     .advice = "another tool may have left blocks of an unfinished upload under this name; "
               "writing any small blob there discards them"},
    {"AuthenticationFailed", ERROR_DENIED, SUSPECT_CLOCK | SUSPECT_CREDENTIALS},
    {"NoAuthenticationInformation", ERROR_DENIED},
    {"PublicAccessNotPermitted", ERROR_DENIED},
    /* What an anonymous request is told of a private container. */
    {"ResourceNotFound", ERROR_DENIED},
};

void request_free(struct request *request)
{
    strings_free(&request->query);
    header_list_free(&request->headers);
    http_response_free(&request->response);
}

const char *request_target(const struct buffer *url)
{
    return strchrnul(strchr(url->data, ':') + strlen("://"), '/');
}

static void write_url(struct store *store, struct request *request, struct buffer *url)
{
    store->protocol->address(store, request, url);
    if (request->key || !*request_target(url))
        buffer_add_char(url, '/');
    if (request->key)
        url_add_encoded(url, request->key, true);
    signing_sort(request->query.items, request->query.count);
    for (size_t i = 0; i < request->query.count; i++) {
        buffer_add_char(url, i == 0 ? '?' : '&');
        buffer_add_text(url, request->query.items[i]);
    }
}

int request_try(struct store *store, struct request *request, struct call *call)
{
    *request->code = '\0';
    if (store_credentials(store, &request->credentials, call) < 0)
        return -1;
    request->time = time(NULL) + store->clock_offset;
    AUTO_BUFFER struct buffer url = {0};
    write_url(store, request, &url);
    AUTO_HEADER_LIST struct header_list headers = {0};
    header_list_append(&headers, request->headers.lines, request->headers.count);
    header_list_append(&headers, store->headers.items, store->headers.count);
    if (store->protocol->authorize(store, request, &url, &headers, &call->error) < 0)
        return -1;
    if (request->unsigned_header)
        header_list_add(&headers, request->unsigned_header);
    struct http_request exchange = {.method = request->method,
                                    .url = url.data,
                                    .headers = &(struct strings){headers.lines, headers.count},
                                    .payload = request->payload,
                                    .sink = request->sink,
                                    .timeout = MAX(request->timeout, store->timeout)};
    return http_send(store->http, &exchange, &request->response, call);
}

static struct refusal classify(const struct request *request)
{
    for (size_t i = 0; i < COUNT_OF(REFUSALS); i++)
        if (text_equal(request->code, REFUSALS[i].code))
            return REFUSALS[i];
    long status = request->response.status;
    return (struct refusal){.kind = status == 200 ? ERROR_TRANSIENT : http_classify(status),
                            .suspects = status == 401 ? SUSPECT_CREDENTIALS : 0};
}

struct statement {
    char *code;
    char *reason;
};

/* Later lines, and what Azure quotes, can repeat the request with its secrets. */
static void read_statement(void *context, const char *path, const char *text)
{
    struct statement *statement = context;
    if (text_equal(path, "Error/Code"))
        text_replace(&statement->code, text_copy(text));
    else if (text_equal(path, "Error/Message") && !statement->reason)
        statement->reason = text_slice(text, strcspn(text, "\r\n"));
    else if (text_equal(path, "Error/AuthenticationErrorDetail"))
        text_replace(&statement->reason, text_slice(text, strcspn(text, "'\r\n")));
}

int request_explain(struct request *request, struct error *error)
{
    const struct http_response *response = &request->response;
    struct statement statement = {0};
    if (response->body.length > 0)
        xml_visit(&response->body, read_statement, &statement, error);
    char *code = request->code;
    text_fit(code, sizeof(request->code),
             FIRST_OF(http_header(response, "x-ms-error-code"), statement.code, ""));
    struct refusal refusal = classify(request);
    error_set_kind(error, refusal.kind, "%s%sHTTP %ld%s", code, *code ? " (" : "", response->status,
                   *code ? ")" : "");
    if (refusal.kind == ERROR_CHANGED && (response->status == 412 || response->status == 416))
        error_append(error, ": the object changed meanwhile");
    else if (refusal.advice || (statement.reason && *statement.reason))
        error_append(error, ": %.300s", FIRST_OF(refusal.advice, statement.reason));
    if (refusal.kind == ERROR_DENIED)
        credentials_explain(request->credentials, error);
    free(statement.code);
    free(statement.reason);
    return -1;
}

bool request_correct(struct store *store, const struct request *request, struct call *call)
{
    unsigned suspects = classify(request).suspects;
    int64_t server_time =
        suspects & SUSPECT_CLOCK ? http_date_header(&request->response, "date") : 0;
    if (server_time && labs(server_time - request->time) > HARMLESS_SKEW) {
        store->clock_offset = server_time - time(NULL);
        return true;
    }
    return suspects & SUSPECT_CREDENTIALS && store_renew(store, request->credentials, call);
}

int request_send(struct store *store, struct request *request, struct call *call)
{
    const struct protocol *protocol = store->protocol;
    for (int round = 0; round <= MOST_CORRECTIONS; round++) {
        if (request_try(store, request, call) < 0)
            return -1;
        if (request->response.status / 100 == 2)
            return 0;
        request_explain(request, &call->error);
        if (!request_correct(store, request, call) &&
            !(protocol->correct && protocol->correct(store, request, call)))
            break;
    }
    return -1;
}
