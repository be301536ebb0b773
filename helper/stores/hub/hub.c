/* A repository on the Hugging Face hub at one commit, for reading. A key is a path in it. */
#include "auth/header_list.h"
#include "common/path.h"
#include "plan/hub_name.h"
#include "plan/url.h"
#include "stores/get.h"
#include "stores/hub/hub_files.h"
#include "stores/hub/hub_reply.h"
#include "stores/open.h"
#include "stores/pins.h"
#include "stores/web/redirects.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define DEFAULT_ENDPOINT "https://huggingface.co"
#define AUTO_RESPONSE __attribute__((cleanup(http_response_free)))

struct hub_store {
    struct store store;
    struct hub_name name;
    char *api_url;  /* of the repository */
    char *page_url; /* the same, below which its files are */
    struct redirects *redirects;
    struct pins *pins;
    pthread_mutex_t resolving; /* held while the hub is asked for the commit */
    struct hub_files files;
};

/* Succeeds on a reply that is a success, or that `get` says is enough. */
static int ask(struct hub_store *hub, struct redirected_get get, struct http_response *response,
               struct call *call)
{
    const struct credentials *credentials;
    bool renewed = false;
    do {
        if (store_credentials(&hub->store, &credentials, call) < 0)
            return -1;
        get.token = credentials ? credentials->fields[CREDENTIAL_TOKEN] : NULL;
        if (redirects_get(hub->redirects, &hub->store, &get, response, call) < 0)
            return -1;
    } while (response->status == 401 && !renewed &&
             (renewed = store_renew(&hub->store, credentials, call)));
    return response->status / 100 == 2 || (get.is_enough && get.is_enough(response))
               ? 0
               : hub_explain(response, credentials, &call->error);
}

static int hub_pin(struct store *store, struct commit *commit, struct error *error)
{
    struct hub_store *hub = (struct hub_store *)store;
    struct commit named = commit_from_text(hub->name.revision);
    if (*named.id) {
        *commit = named;
        return 0;
    }
    AUTO_FREE char *name = text_format("%s@%s", hub->page_url, hub->name.revision);
    return pins_agree(hub->pins, name, commit, error);
}

static int resolve_revision(struct hub_store *hub, struct commit *commit, struct call *call)
{
    AUTO_BUFFER struct buffer url = {0};
    buffer_add_format(&url, "%s/revision/", hub->api_url);
    url_add_encoded(&url, hub->name.revision, false);
    /* Or the reply would name every file. */
    buffer_add_text(&url, "?expand=sha");
    AUTO_RESPONSE struct http_response response = {0};
    if (ask(hub, (struct redirected_get){url.data}, &response, call) < 0)
        return -1;
    AUTO_JSON struct json_object *json = json_tokener_parse(buffer_text(&response.body));
    *commit = commit_from_text(json_text(json, "sha"));
    if (!*commit->id)
        return error_set(&call->error,
                         "the reply names no commit; is the endpoint a Hugging Face hub?");
    return hub_pin(&hub->store, commit, &call->error);
}

/* Writes "BASE/ACTION/COMMIT". */
static int begin_url(struct hub_store *hub, const char *base, const char *action,
                     struct buffer *url, struct call *call)
{
    struct commit commit = {0};
    pthread_mutex_lock(&hub->resolving);
    int result = hub_pin(&hub->store, &commit, &call->error);
    if (result == 0 && !*commit.id)
        result = resolve_revision(hub, &commit, call);
    pthread_mutex_unlock(&hub->resolving);
    buffer_add_format(url, "%s/%s/%s", base, action, commit.id);
    return result;
}

static int write_file_url(struct hub_store *hub, const char *key, struct buffer *url,
                          struct call *call)
{
    if (begin_url(hub, hub->page_url, "resolve", url, call) < 0)
        return -1;
    buffer_add_char(url, '/');
    url_add_encoded(url, key, true);
    return 0;
}

static void hub_expect(struct store *store, const struct listed *listed)
{
    if (hub_read_digest(listed->version, &(struct checksum){0}))
        hub_files_add(&((struct hub_store *)store)->files, listed);
}

static int hub_list(struct store *store, const char *prefix, struct page *page, struct call *call)
{
    struct hub_store *hub = (struct hub_store *)store;
    AUTO_BUFFER struct buffer url = {0};
    if (begin_url(hub, hub->api_url, "tree", &url, call) < 0)
        return -1;
    AUTO_FREE char *directory = text_slice(prefix, (size_t)(path_name(prefix) - prefix));
    if (*directory) {
        directory[strlen(directory) - 1] = '\0';
        buffer_add_char(&url, '/');
        url_add_encoded(&url, directory, false);
    }
    buffer_add_format(
        &url, "?%s",
        FIRST_OF(page->cursor, page->stops_at_directories ? "recursive=false" : "recursive=true"));
    AUTO_RESPONSE struct http_response response = {0};
    if (ask(hub, (struct redirected_get){url.data}, &response, call) < 0) {
        page_clear(page);
        return call->error.kind == ERROR_ABSENT && !page->cursor ? 0 : -1;
    }
    if (hub_read_page(&response, prefix, page, &call->error) < 0)
        return -1;
    for (size_t i = 0; i < page->count; i++)
        hub_expect(store, &page->entries[i]);
    return 0;
}

static bool describes_file(const struct http_response *response)
{
    return hub_read_file(response, &(struct object){0});
}

static struct hub_file *find_file(struct hub_store *hub, const char *key, struct call *call)
{
    struct hub_file *file = hub_files_find(&hub->files, key);
    if (file)
        return file;
    AUTO_BUFFER struct buffer url = {0};
    AUTO_RESPONSE struct http_response response = {0};
    if (write_file_url(hub, key, &url, call) < 0 ||
        ask(hub, (struct redirected_get){url.data, .is_enough = describes_file}, &response, call) <
            0)
        return NULL;
    struct object object;
    if (!hub_read_file(&response, &object)) {
        error_set(&call->error, "the hub gives no size or no digest to check the file against");
        return NULL;
    }
    AUTO_FREE char *copy = text_copy(key);
    return hub_files_add(&hub->files, &(struct listed){copy, object.size, object.version});
}

/* Git's id is no plain digest of the bytes, so such a file is read whole and checked here. */
static struct object describe(const struct hub_file *file, struct checksum *digest)
{
    hub_read_digest(file->version, digest);
    struct object object = {file->size, .only_whole = digest->algorithm == CHECKSUM_SHA1};
    if (!object.only_whole)
        object.checksum = *digest;
    text_fit(object.version, sizeof(object.version), file->version);
    return object;
}

static int hub_stat(struct store *store, const char *key, struct object *object, struct call *call)
{
    const struct hub_file *file = find_file((struct hub_store *)store, key, call);
    if (!file)
        return -1;
    *object = describe(file, &(struct checksum){0});
    return 0;
}

struct reading {
    struct hub_file *file;
    struct object object;
    const struct receiver *receiver;
    struct hasher git_id;
    bool is_first;
};

static void let_others_follow(struct reading *reading)
{
    if (reading->is_first)
        pthread_mutex_unlock(&reading->file->first_request);
    reading->is_first = false;
}

/* The server that holds the bytes has an ETag of its own, and knows nothing of the digest. */
static int ignore_headers(struct store *store, const struct http_response *response,
                          struct object *object, struct error *error)
{
    (void)store, (void)response, (void)error;
    *object = (struct object){0};
    return 0;
}

static int begin(void *context, const struct object *ignored, struct error *error)
{
    (void)ignored;
    struct reading *reading = context;
    reading->file->has_answered = true;
    let_others_follow(reading);
    const struct receiver *receiver = reading->receiver;
    return receiver->begin ? receiver->begin(receiver->context, &reading->object, error) : 0;
}

static int pass_on(void *context, const char *bytes, size_t length, struct error *error)
{
    struct reading *reading = context;
    hasher_add(&reading->git_id, bytes, length);
    return reading->receiver->write(reading->receiver->context, bytes, length, error);
}

static void start_git_id(struct hasher *hasher, uint64_t size)
{
    AUTO_FREE char *header = text_format("blob %" PRIu64, size);
    hasher_start(hasher, CHECKSUM_SHA1);
    hasher_add(hasher, header, strlen(header) + 1);
}

static int hub_get(struct store *store, const struct read_request *read,
                   const struct receiver *receiver, struct call *call)
{
    struct hub_store *hub = (struct hub_store *)store;
    AUTO_BUFFER struct buffer url = {0};
    struct hub_file *file = find_file(hub, read->key, call);
    if (!file || write_file_url(hub, read->key, &url, call) < 0)
        return -1;
    if (read->version && *read->version && !text_equal(read->version, file->version))
        return error_set_kind(&call->error, ERROR_CHANGED, "the commit has another version of it");
    struct checksum digest;
    struct reading reading = {file, describe(file, &digest), receiver};
    bool checks_git_id = reading.object.only_whole;
    if (checks_git_id && read->length > 0)
        return error_set(&call->error, "a small file can only be checked if it is read whole");
    if (checks_git_id)
        start_git_id(&reading.git_id, file->size);
    if (read->length > 0)
        reading.object.size = read->length;

    struct get_reply reply = {store,
                              &(struct read_request){read->key, NULL, read->offset, read->length},
                              &(struct receiver){begin, pass_on, &reading}, ignore_headers};
    AUTO_HEADER_LIST struct header_list headers = {0};
    struct http_sink sink = get_prepare(&reply, &headers);
    AUTO_RESPONSE struct http_response response = {0};
    if ((reading.is_first = !file->has_answered))
        pthread_mutex_lock(&file->first_request);
    if (file->has_answered)
        let_others_follow(&reading);
    int result =
        ask(hub, (struct redirected_get){url.data, read->key, .headers = &headers, .sink = &sink},
            &response, call);
    let_others_follow(&reading);
    struct checksum actual = hasher_finish(&reading.git_id);
    if (result == 0 && checks_git_id && !checksum_matches(&digest, &actual, 1))
        return error_set_kind(&call->error, ERROR_TRANSIENT, "git SHA1 checksum mismatch");
    return get_result(&reply, result);
}

static void hub_free(struct store *store)
{
    struct hub_store *hub = (struct hub_store *)store;
    hub_name_free(&hub->name);
    free(hub->api_url);
    free(hub->page_url);
    redirects_free(hub->redirects);
    hub_files_free(&hub->files);
}

int hub_open(const struct access *access, struct store **store, struct error *error)
{
    static const struct store_operations OPERATIONS = {.stat = hub_stat,
                                                       .list = hub_list,
                                                       .get = hub_get,
                                                       .expect = hub_expect,
                                                       .pin = hub_pin,
                                                       .free = hub_free};
    struct hub_store *hub = memory_new(sizeof(*hub));
    *hub = (struct hub_store){.pins = access->pins,
                              .resolving = PTHREAD_MUTEX_INITIALIZER,
                              .files.lock = PTHREAD_MUTEX_INITIALIZER};
    *store = &hub->store;
    if (access_init_store(
            access, *store, &OPERATIONS, NULL,
            access_choose(access, STORE_ENDPOINT, text_from_environment("HF_ENDPOINT")), NULL,
            error) < 0 ||
        hub_name_parse(access->full_bucket, &hub->name, error) < 0)
        return -1;
    const char *endpoint = FIRST_OF(hub->store.endpoint, DEFAULT_ENDPOINT);
    hub->api_url = text_format("%s/api/%s/%s", endpoint, hub->name.type, hub->name.repository);
    hub->page_url = path_join(endpoint, access->location->bucket);
    hub->redirects = redirects_new(endpoint);
    hub->store.identity = access_identity(access, "hugging-face:");
    return 0;
}
