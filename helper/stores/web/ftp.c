/* An FTP server, for reading. A key is the path of a URL. */
#include "common/units.h"
#include "net/drive.h"
#include "stores/open.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define REPLY_FILE_STATUS "213 "
#define ONE_FILE "an FTP server is read one file for each rule"
#define RECEIVE_BUFFER (256 * KIB)

struct ftp_store {
    struct store store;
    char *origin; /* may hold a password */
    bool is_anonymous;
    struct site_limits *site_limits;
    struct connection_pool connections;
};

struct exchange {
    struct ftp_store *ftp;
    const struct read_request *read;
    const struct receiver *receiver; /* NULL: only the size and the time are asked for */
    struct call *call;
    bool is_last; /* servers allow each client few connections, so none is kept idle */
    CURL *easy;
    uint64_t activity;
    char reply[200]; /* the server's latest, or its refusal */
    bool asks_size;
    struct object object;
    uint64_t received;
    bool has_begun;
    int outcome; /* of the receiver */
};

/* libcurl tells the size of what it fetches, which after a resume is not the file's. */
static int on_dialogue(CURL *easy, curl_infotype type, char *bytes, size_t length, void *context)
{
    (void)easy;
    struct exchange *exchange = context;
    exchange->activity++;
    if (type == CURLINFO_HEADER_OUT)
        exchange->asks_size = length > 5 && memcmp(bytes, "SIZE ", 5) == 0;
    if (type != CURLINFO_HEADER_IN)
        return 0;
    AUTO_FREE char *line = text_slice(bytes, length);
    const char *reply = text_trim(line);
    if (!text_starts(reply, "221"))
        text_fit(exchange->reply, sizeof(exchange->reply), reply);
    if (exchange->asks_size && text_starts(reply, REPLY_FILE_STATUS))
        exchange->object.size_is_unknown =
            !text_to_number(reply + strlen(REPLY_FILE_STATUS), &exchange->object.size);
    return 0;
}

/* Without a size and a time, nothing would show that a resumed file is still the same. */
static void describe(struct exchange *exchange)
{
    struct object *object = &exchange->object;
    curl_off_t modified = -1;
    curl_easy_getinfo(exchange->easy, CURLINFO_FILETIME_T, &modified);
    object->modified = MAX(modified, 0);
    object->only_whole = object->size_is_unknown || modified < 0;
    object->in_one_stream = true;
    if (!object->only_whole)
        snprintf(object->version, sizeof(object->version), "(%" PRIu64 "-%" PRId64 ")",
                 object->size, object->modified);
}

static int changed(struct error *error)
{
    return error_set_kind(error, ERROR_CHANGED, "the file changed while it was read");
}

static int begin(struct exchange *exchange)
{
    const struct receiver *receiver = exchange->receiver;
    const struct read_request *read = exchange->read;
    exchange->has_begun = true;
    describe(exchange);
    if (read->version && *read->version && !text_equal(read->version, exchange->object.version))
        return changed(&exchange->call->error);
    struct object reply = exchange->object;
    reply.size = read->length ?: reply.size;
    return receiver && receiver->begin
               ? receiver->begin(receiver->context, &reply, &exchange->call->error)
               : 0;
}

static size_t on_body(char *bytes, size_t size, size_t length, void *context)
{
    (void)size;
    struct exchange *exchange = context;
    const struct receiver *receiver = exchange->receiver;
    /* Without a receiver, these are headers that libcurl makes up. */
    if (!receiver)
        return length;
    site_limits_pace(exchange->ftp->site_limits, length, exchange->call->cancelled);
    if (!exchange->has_begun)
        exchange->outcome = begin(exchange);
    uint64_t wanted = exchange->read->length;
    size_t taken = wanted ? MIN(length, wanted - exchange->received) : length;
    if (exchange->outcome == 0)
        exchange->outcome =
            receiver->write(receiver->context, bytes, taken, &exchange->call->error);
    exchange->received += taken;
    /* FTP has no end to a range: the rest of the file is declined. */
    if (exchange->outcome == 0 && taken < length)
        exchange->outcome = RECEIVER_DECLINES;
    return exchange->outcome == 0 ? length : 0;
}

static void set_up(CURL *easy)
{
    curl_easy_setopt(easy, CURLOPT_FILETIME, 1L);
    /* A proxy that spoke FTP for us could send a page of its own as the file. */
    curl_easy_setopt(easy, CURLOPT_HTTPPROXYTUNNEL, 1L);
    /* The control connection is silent during a long transfer, and firewalls would drop it. */
    curl_easy_setopt(easy, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(easy, CURLOPT_BUFFERSIZE, (long)RECEIVE_BUFFER);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(easy, CURLOPT_DEBUGFUNCTION, on_dialogue);
}

static int explain(const struct exchange *exchange, CURLcode code, const char *failure)
{
    const char *reply = exchange->reply;
    struct error *error = &exchange->call->error;
    if (text_starts(reply, "421") || strcasestr(reply, "too many") ||
        strcasestr(reply, "maximum number"))
        return error_set_kind(error, ERROR_THROTTLED, "FTP %s", reply);
    if (code == CURLE_REMOTE_FILE_NOT_FOUND && exchange->object.size_is_unknown)
        return error_set_kind(error, ERROR_ABSENT, "there is no such file");
    if (code == CURLE_LOGIN_DENIED && *reply == '5')
        return error_set_kind(error, ERROR_DENIED,
                              "FTP %s; a name and password for this machine go in ~/.netrc", reply);
    if (*reply == '5')
        return error_set_kind(error, text_starts(reply, "550") ? ERROR_DENIED : ERROR_FAILED,
                              "FTP %s", reply);
    return error_set_kind(error, code == CURLE_URL_MALFORMAT ? ERROR_FAILED : ERROR_TRANSIENT, "%s",
                          *failure ? failure : curl_easy_strerror(code));
}

static int converse(struct exchange *exchange, const char *url)
{
    struct ftp_store *ftp = exchange->ftp;
    struct connection *connection = connection_pool_take(&ftp->connections, set_up);
    CURL *easy = exchange->easy = connection->easy;
    curl_easy_setopt(easy, CURLOPT_URL, url);
    curl_easy_setopt(easy, CURLOPT_FTP_FILEMETHOD,
                     (long)(text_ends(url, "/") ? CURLFTPMETHOD_SINGLECWD : CURLFTPMETHOD_NOCWD));
    curl_easy_setopt(easy, CURLOPT_NETRC, ftp->is_anonymous ? 0L : (long)CURL_NETRC_OPTIONAL);
    curl_easy_setopt(easy, CURLOPT_NOBODY, (long)!exchange->receiver);
    curl_easy_setopt(easy, CURLOPT_RESUME_FROM_LARGE, (curl_off_t)exchange->read->offset);
    curl_easy_setopt(easy, CURLOPT_FORBID_REUSE, (long)exchange->is_last);
    curl_easy_setopt(easy, CURLOPT_SERVER_RESPONSE_TIMEOUT, (long)ftp->store.timeout + 1);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, exchange);
    curl_easy_setopt(easy, CURLOPT_DEBUGDATA, exchange);
    curl_easy_setopt(easy, CURLOPT_VERBOSE, 1L);
    connection_begin(connection);
    CURLcode code = CURLE_OK;
    int result = drive_exchange(&ftp->connections, connection, &exchange->activity,
                                ftp->store.timeout, &code, exchange->call);
    if (result == 0 && !exchange->has_begun &&
        (code == CURLE_OK || code == CURLE_BAD_DOWNLOAD_RESUME))
        exchange->outcome = begin(exchange);
    if (result == 0 && code != CURLE_OK && exchange->outcome == 0)
        result = explain(exchange, code, connection->failure);
    curl_easy_setopt(easy, CURLOPT_VERBOSE, 0L);
    connection_end(connection);
    connection_pool_return(&ftp->connections, connection);
    return exchange->outcome < 0 ? -1 : result;
}

/* With `optional`, to call these absent would start the job without data that is there. */
static void explain_absence(const struct exchange *exchange, const char *url)
{
    struct call *call = exchange->call;
    const char *key = exchange->read->key;
    AUTO_FREE char *directory = text_format("%s/", url);
    struct exchange entering = {exchange->ftp, &(struct read_request){key}, NULL,
                                &(struct call){call->cancelled}, .is_last = true};
    if (strchr(key, ';'))
        error_set(&call->error, ONE_FILE ", and this is a list with ';'");
    else if (strpbrk(key, "*{["))
        error_set(&call->error, ONE_FILE ", and cannot be searched with a glob");
    else if (converse(&entering, directory) == 0)
        error_set(&call->error, ONE_FILE ", and this is a directory");
}

static int send_request(struct exchange *exchange)
{
    struct ftp_store *ftp = exchange->ftp;
    struct error *error = &exchange->call->error;
    const char *key = exchange->read->key;
    AUTO_FREE char *url = text_format("%s/%s", ftp->origin, key);
    if (!*key || text_ends(key, "/") || strchr(key, '?'))
        return error_set(error, ONE_FILE ", so name the file");
    if (!site_limits_allow(ftp->site_limits, url))
        return error_set(error, "the site's allow=%s does not permit this address",
                         ftp->site_limits->settings->text[SETTING_ALLOW]);
    exchange->object.size_is_unknown = true;
    site_limits_enter(ftp->site_limits);
    int result = converse(exchange, url);
    if (result < 0 && error->kind == ERROR_ABSENT && !exchange->has_begun)
        explain_absence(exchange, url);
    site_limits_leave(ftp->site_limits);
    return result;
}

static int ftp_stat(struct store *store, const char *key, struct object *object, struct call *call)
{
    struct exchange exchange = {(struct ftp_store *)store, &(struct read_request){key}, NULL, call,
                                .is_last = true};
    int result = send_request(&exchange);
    *object = exchange.object;
    return result;
}

/* There is no checksum, and a server goes on sending a file that is being rewritten. */
static int ftp_get(struct store *store, const struct read_request *read,
                   const struct receiver *receiver, struct call *call)
{
    struct exchange exchange = {(struct ftp_store *)store, read, receiver, call};
    struct object after;
    if (send_request(&exchange) < 0)
        return -1;
    if (exchange.received == 0)
        return 0;
    if (ftp_stat(store, read->key, &after, call) < 0)
        return call->error.kind == ERROR_ABSENT ? changed(&call->error) : -1;
    return text_equal(after.version, exchange.object.version) && after.size == exchange.object.size
               ? 0
               : changed(&call->error);
}

static void ftp_free(struct store *store)
{
    struct ftp_store *ftp = (struct ftp_store *)store;
    connection_pool_free(&ftp->connections);
    free(ftp->origin);
}

int ftp_open(const struct access *access, struct store **store, struct error *error)
{
    static const struct store_operations OPERATIONS = {
        .stat = ftp_stat, .get = ftp_get, .free = ftp_free};
    struct ftp_store *ftp = memory_new(sizeof(*ftp));
    *store = &ftp->store;
    ftp->origin = text_copy(access->location->bucket);
    ftp->is_anonymous = access_flag(access, STORE_ANONYMOUS);
    ftp->site_limits = access->site_limits;
    connection_pool_init(&ftp->connections);
    return access_init_store(access, *store, &OPERATIONS, NULL, NULL, NULL, error);
}
