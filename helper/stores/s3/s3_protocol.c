#include "stores/s3/s3_protocol.h"

#include "auth/aws_endpoint.h"
#include "auth/signing.h"
#include "auth/sigv4.h"
#include "net/xml.h"

#include <stdlib.h>
#include <string.h>

#define LONGEST_REGION 63
/* The body's checksum is signed, and covers it at a fraction of SHA-256's cost. */
#define UNSIGNED_PAYLOAD "UNSIGNED-PAYLOAD"

const struct s3_dialect *s3_dialect_of(const struct store *store)
{
    return ((const struct s3_store *)store)->dialect;
}

struct s3_store *s3_store_new(const struct s3_dialect *dialect, const char *bucket)
{
    struct s3_store *s3 = memory_new(sizeof(*s3));
    *s3 = (struct s3_store){
        {&S3_OPERATIONS}, dialect, text_copy(bucket), .trial_lock = PTHREAD_MUTEX_INITIALIZER};
    return s3;
}

void s3_store_free(struct store *store)
{
    struct s3_store *s3 = (struct s3_store *)store;
    for (struct s3_place *place = s3->place, *earlier; place; place = earlier) {
        earlier = place->earlier;
        free(place->region);
        free(place->bucket_url);
        free(place->host_header);
        free(place);
    }
    pthread_mutex_destroy(&s3->trial_lock);
    free(s3->bucket);
    free(s3->service);
}

bool s3_store_place(struct s3_store *s3, const char *region)
{
    if (region && (strlen(region) > LONGEST_REGION || !text_made_of(region, ALPHANUMERICS "-_")))
        return false;
    AUTO_FREE char *own =
        region ? text_format("https://%s.%s.%s", s3->service, region, aws_endpoint_domain(region))
               : text_format("https://%s", s3->service);
    const char *endpoint = FIRST_OF(s3->store.endpoint, own);
    int scheme = (int)(strcspn(endpoint, ":") + strlen("://"));
    char *url = s3->virtual_host
                    ? text_format("%.*s%s.%s", scheme, endpoint, s3->bucket, endpoint + scheme)
                    : text_format("%s/%s", endpoint, s3->bucket);
    struct s3_place *place = memory_new(sizeof(*place));
    *place =
        (struct s3_place){text_copy(region), url,
                          text_format("host:%.*s", (int)strcspn(url + scheme, "/"), url + scheme)};
    place->earlier = atomic_exchange(&s3->place, place);
    return true;
}

static void address(struct store *store, struct request *request, struct buffer *url)
{
    const struct s3_place *place = ((struct s3_store *)store)->place;
    request->region = place->region;
    request->host_header = place->host_header;
    buffer_add_text(url, place->bucket_url);
}

static void add_bearer_token(const struct request *request, struct header_list *headers)
{
    char *const *fields = request->credentials->fields;
    if (fields[CREDENTIAL_PROJECT] && !header_list_find(headers, GOOGLE_BILLING_HEADER))
        HEADER_LIST_JOIN(headers, GOOGLE_BILLING_HEADER, ":", fields[CREDENTIAL_PROJECT]);
    HEADER_LIST_JOIN(headers, "date:", signing_date(request->time)->http);
    HEADER_LIST_JOIN(headers, "authorization:Bearer ", fields[CREDENTIAL_TOKEN]);
}

static int authorize(struct store *store, const struct request *request, struct buffer *url,
                     struct header_list *headers, struct error *error)
{
    (void)error;
    const char *signing_name = ((struct s3_store *)store)->dialect->signing_name;
    header_list_add(headers, request->host_header);
    if (!credentials_exist(request->credentials))
        return 0;
    if (!signing_name) {
        add_bearer_token(request, headers);
        return 0;
    }
    header_list_add(headers, "x-amz-content-sha256:" UNSIGNED_PAYLOAD);
    sigv4_sign(&(struct sigv4_request){request->method, request_target(url), UNSIGNED_PAYLOAD,
                                       signing_name, request->region, request->time},
               request->credentials, headers);
    return 0;
}

static char *named_region(const struct http_response *response)
{
    const char *region = http_header(response, "x-amz-bucket-region");
    return region || response->body.length == 0 ? text_copy(region)
                                                : xml_find(&response->body, "Error/Region");
}

/* AWS tells anyone where a bucket is, even in refusing this. */
static char *ask_for_region(struct store *store, const struct call *call)
{
    AUTO_REQUEST struct request head = {"HEAD"};
    return request_try(store, &head, &(struct call){.cancelled = call->cancelled}) == 0
               ? named_region(&head.response)
               : NULL;
}

static bool correct_region(struct store *store, const struct request *request, struct call *call)
{
    struct s3_store *s3 = (struct s3_store *)store;
    if (!request->region || call->error.kind == ERROR_ABSENT)
        return false;
    AUTO_FREE char *region = named_region(&request->response);
    if (!region && (request->response.status / 100 == 3 ||
                    text_equal(request->code, "IllegalLocationConstraintException")))
        region = ask_for_region(store, call);
    return region && !text_equal(region, request->region) &&
           (text_equal(region, s3->place->region) || s3_store_place(s3, region));
}

/* A refused HEAD has no body. The same question as a one-byte GET gets the reason. */
static bool correct_head(struct store *store, const struct request *head, struct call *call)
{
    long status = head->response.status;
    if (!text_equal(head->method, "HEAD") || head->query.count > 0 ||
        (status != 400 && status != 403))
        return false;
    AUTO_REQUEST struct request get = {"GET", head->key};
    header_list_add(&get.headers, "range:bytes=0-0");
    if (request_try(store, &get, &(struct call){.cancelled = call->cancelled}) < 0)
        return false;
    /* Another thread has put it right meanwhile. */
    if (get.credentials != head->credentials || get.region != head->region ||
        labs(get.time - head->time) > HARMLESS_SKEW)
        return true;
    if (get.response.status != status)
        return false;
    request_explain(&get, &call->error);
    return request_correct(store, &get, call) || correct_region(store, &get, call);
}

static bool correct(struct store *store, const struct request *request, struct call *call)
{
    return correct_region(store, request, call) || correct_head(store, request, call);
}

const struct protocol S3_PROTOCOL = {address, authorize, correct};
