#include "plan/location.h"

#include "common/path.h"
#include "plan/access_point.h"
#include "plan/hub_name.h"
#include "plan/url.h"

#include <ctype.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define BUCKET_ALPHABET ALPHANUMERICS "-._"
#define BLOB_HOST ".blob.core.windows.net"
#define DATASTORE_PATHS "/paths"
#define LONGEST_URL 16384
#define MOST_PREFIXES 5
#define FILES (SCHEME_LISTS | SCHEME_WRITES)
#define OBJECTS (FILES | SCHEME_HAS_ENDPOINT | SCHEME_HAS_ANONYMOUS)

/* `prefix` is NULL for a plain path. `location` arrives with its scheme set. */
typedef int parser(const char *prefix, const char *rest, struct location *location,
                   struct error *error);
static parser parse_file, parse_bucket, parse_datastore, parse_web, parse_hub;

static const struct {
    const char *prefixes[MOST_PREFIXES]; /* the first is the one that we show */
    parser *parse;
    unsigned abilities;
    const char *bucket_noun;
    const char *store_noun; /* of one that cannot write or list */
} SCHEMES[SCHEME_COUNT] = {
    [SCHEME_FILE] = {{"file://"}, parse_file, FILES},
    [SCHEME_S3] = {{"s3://"}, parse_bucket, OBJECTS | SCHEME_HAS_PROFILE, "bucket"},
    [SCHEME_GCS] = {{"gs://"}, parse_bucket, OBJECTS, "bucket"},
    [SCHEME_AZURE] = {{"az://", "azure://", "abfs://", "abfss://", "wasbs://"},
                      parse_bucket,
                      OBJECTS,
                      "container"},
    [SCHEME_AZUREML] = {{"azureml://"}, parse_datastore, FILES, "container"},
    [SCHEME_FTP] =
        {{"ftp://"}, parse_web, SCHEME_HAS_ANONYMOUS | SCHEME_KEEPS_URL, "server", "an FTP server"},
    [SCHEME_HTTP] = {{"https://", "http://"},
                     parse_web,
                     SCHEME_HAS_ANONYMOUS | SCHEME_KEEPS_URL,
                     "server",
                     "a web server"},
    [SCHEME_HUB] = {{"hf://"},
                    parse_hub,
                    SCHEME_LISTS | SCHEME_HAS_ENDPOINT | SCHEME_HAS_ANONYMOUS |
                        SCHEME_HAS_REVISIONS,
                    "repository",
                    "the Hugging Face hub"},
};

bool location_can(const struct location *location, unsigned abilities)
{
    return (SCHEMES[location->scheme].abilities & abilities) == abilities;
}

const char *location_bucket_noun(const struct location *location)
{
    return SCHEMES[location->scheme].bucket_noun;
}

const char *location_store_noun(const struct location *location)
{
    return SCHEMES[location->scheme].store_noun;
}

size_t location_scheme_length(const char *text)
{
    size_t length = strspn(text, ALPHANUMERICS "+");
    return length > 0 && text_starts(text + length, "://") ? length + 3 : 0;
}

/* SCHEME_COUNT if it is unknown. Sets `prefix` to the scheme's spelling, in lower case. */
static enum scheme find_scheme(const char *text, const char **prefix)
{
    size_t length = location_scheme_length(text);
    *prefix = NULL;
    for (enum scheme scheme = 0; length > 0 && scheme < SCHEME_COUNT; scheme++)
        for (size_t i = 0; i < MOST_PREFIXES && (*prefix = SCHEMES[scheme].prefixes[i]); i++)
            if (strncasecmp(text, *prefix, length) == 0)
                return scheme;
    return length > 0 ? SCHEME_COUNT : SCHEME_FILE;
}

bool location_text_can(const char *text, unsigned abilities)
{
    const char *prefix;
    enum scheme scheme = find_scheme(text, &prefix);
    return scheme < SCHEME_COUNT && location_can(&(struct location){scheme}, abilities);
}

bool location_is_web(const char *text)
{
    return location_text_can(text, SCHEME_KEEPS_URL);
}

static const char *prefix_of(enum scheme scheme)
{
    return SCHEMES[scheme].prefixes[0];
}

static const char *after_slash(const char *text)
{
    return text + (*text == '/');
}

static int parse_file(const char *prefix, const char *rest, struct location *location,
                      struct error *error)
{
    if (prefix && *rest != '/')
        return error_set(error, "file:// needs an absolute path, as in file:///data");
    location->path = text_copy(rest);
    return 0;
}

static int parse_bucket(const char *prefix, const char *rest, struct location *location,
                        struct error *error)
{
    (void)prefix;
    enum scheme scheme = location->scheme;
    bool is_arn = scheme == SCHEME_S3 && text_starts(rest, ARN_START);
    struct access_point point;
    if (is_arn && access_point_parse(rest, &point, error) < 0)
        return -1;
    size_t length = is_arn ? point.length : strcspn(rest, "/");
    *location =
        (struct location){scheme, text_slice(rest, length), text_copy(after_slash(rest + length))};
    /* Ceph calls another tenant's bucket TENANT:BUCKET. */
    const char *alphabet = scheme == SCHEME_AZURE ? BUCKET_ALPHABET "@$"
                           : scheme == SCHEME_S3  ? BUCKET_ALPHABET ":"
                                                  : BUCKET_ALPHABET;
    if (!is_arn && (*rest == '.' || !text_made_of(location->bucket, alphabet)))
        return error_set(error,
                         "expected a bucket name of letters, digits, '.', '-' or '_' after %s",
                         prefix_of(scheme));
    return 0;
}

static int parse_datastore(const char *prefix, const char *rest, struct location *location,
                           struct error *error)
{
    (void)prefix;
    static const char *const LEVELS[] = {"subscriptions/", "resourcegroups/", "workspaces/",
                                         "datastores/"};
    const char *at = rest;
    for (size_t i = strncasecmp(rest, LEVELS[3], strlen(LEVELS[3])) == 0 ? 3 : 0;
         at && i < COUNT_OF(LEVELS); i++) {
        at = after_slash(at);
        size_t name = strncasecmp(at, LEVELS[i], strlen(LEVELS[i])) == 0
                          ? strspn(at + strlen(LEVELS[i]), BUCKET_ALPHABET "()")
                          : 0;
        at = name > 0 ? at + strlen(LEVELS[i]) + name : NULL;
    }
    const char *path = at ? (*at ? path_below(DATASTORE_PATHS, at) : "") : NULL;
    if (!path)
        return error_set(
            error,
            "expected "
            "azureml://subscriptions/S/resourcegroups/G/workspaces/W/datastores/D/paths/PATH");
    *location =
        (struct location){SCHEME_AZUREML, text_slice(rest, (size_t)(at - rest)), text_copy(path)};
    return 0;
}

/* The host and port of "[USER:PASSWORD@]HOST[:PORT]". */
static const char *after_login(const char *authority)
{
    const char *password_end = strrchr(authority, '@');
    return password_end ? password_end + 1 : authority;
}

/* Azure's own URL of a blob is that store, unless it is signed. */
static int parse_web(const char *prefix, const char *rest, struct location *location,
                     struct error *error)
{
    AUTO_FREE char *host = text_slice(rest, strcspn(rest, "/?#"));
    const char *tail = after_slash(rest + strlen(host));
    if (text_ends(host, BLOB_HOST) && *tail && !strchr(tail, '?')) {
        int container = (int)strcspn(tail, "/");
        AUTO_FREE char *key = url_decode(tail + container);
        AUTO_FREE char *respelt = text_format("%.*s@%s%s", container, tail, host, key ? key : "");
        location->scheme = SCHEME_AZURE;
        return parse_bucket(prefix, respelt, location, error);
    }
    /* A job's record leaves out the login, and what remains must pass these checks too. */
    const char *server = after_login(host);
    if (location_scheme_length(rest + (server - host)) > 0)
        return error_set(error, "the URL has two schemes: %s%s//", prefix, server);
    if (hub_name_is_page(server, tail))
        return error_set(error, "this is a page about the files; for them, write "
                                "hf://[datasets/]OWNER/NAME[@REVISION][/PATH]");
    struct buffer path = {0};
    /* FTP knows no fragments. */
    for (; *tail && (*tail != '#' || location->scheme == SCHEME_FTP); tail++)
        buffer_add_format(&path, isgraph((unsigned char)*tail) && *tail != '#' ? "%c" : "%%%02X",
                          (unsigned char)*tail);
    *location =
        (struct location){location->scheme, text_format("%s%s", prefix, host), buffer_take(&path)};
    AUTO_FREE char *checked = url_host(location->bucket);
    return checked ? 0 : error_set(error, "expected a host name after %s", prefix);
}

static int parse_hub(const char *prefix, const char *rest, struct location *location,
                     struct error *error)
{
    const char *path;
    location->bucket = hub_name_split(rest, &path);
    location->path = path_clean(path + strspn(path, "/"));
    return path_climbs(path) ? error_set(error, "a path after %s cannot have '..'", prefix) : 0;
}

int location_parse(const char *text, struct location *location, struct error *error)
{
    size_t length = location_scheme_length(text);
    const char *prefix;
    enum scheme scheme = find_scheme(text, &prefix);
    if (scheme == SCHEME_COUNT)
        return error_set(
            error,
            "%.*s is not supported; use s3://, gs://, az://, hf://, https://, ftp:// or a path",
            (int)length, text);
    const char *rest = text + length;
    size_t longest = SCHEMES[scheme].abilities & SCHEME_KEEPS_URL ? LONGEST_URL : PATH_MAX - 1;
    if (strlen(rest) > longest)
        return error_set(error, "a path is longer than %zu bytes", longest);
    *location = (struct location){scheme};
    return SCHEMES[scheme].parse(prefix, rest, location, error);
}

struct location location_without_revision(const struct location *location)
{
    struct location plain = {location->scheme, text_copy(location->bucket),
                             text_copy(location->path)};
    if (location_can(location, SCHEME_HAS_REVISIONS))
        *strchrnul(plain.bucket, '@') = '\0';
    return plain;
}

char *location_name(const struct location *location)
{
    if (location_can(location, SCHEME_KEEPS_URL)) {
        AUTO_FREE char *encoded = text_slice(location->path, strcspn(location->path, "?"));
        AUTO_FREE char *decoded = url_decode(encoded);
        return text_copy(decoded && !text_ends(decoded, "..") ? path_name(decoded) : "");
    }
    const char *name =
        path_name(*location->path || !location->bucket ? location->path : location->bucket);
    return text_slice(name, *location->path ? strlen(name) : strcspn(name, "@"));
}

char *location_path_below(const struct location *location, const char *name)
{
    if (!location_can(location, SCHEME_KEEPS_URL))
        return path_join(location->path, name);
    AUTO_BUFFER struct buffer encoded = {0};
    url_add_encoded(&encoded, name, true);
    return path_join(location->path, buffer_text(&encoded));
}

static char *show_bucket(const struct location *location)
{
    if (!location_can(location, SCHEME_KEEPS_URL))
        return text_format("%s%s", prefix_of(location->scheme), location->bucket);
    size_t length = location_scheme_length(location->bucket);
    return text_format("%.*s%s", (int)length, location->bucket,
                       after_login(location->bucket + length));
}

char *location_url(const struct location *location, const char *path)
{
    if (location->scheme == SCHEME_FILE)
        return text_copy(path);
    AUTO_FREE char *bucket = show_bucket(location);
    return text_format(
        "%s%s/%.*s", bucket, location->scheme == SCHEME_AZUREML ? DATASTORE_PATHS : "",
        (int)strcspn(path, location_can(location, SCHEME_KEEPS_URL) ? "?" : ""), path);
}

char *location_public_name(const struct location *location)
{
    if (location->scheme == SCHEME_AZUREML)
        return text_format("%s%s", prefix_of(SCHEME_AZUREML), path_name(location->bucket));
    return location->scheme == SCHEME_FILE ? text_copy("file") : show_bucket(location);
}

void location_free(struct location *location)
{
    free(location->bucket);
    free(location->path);
    *location = (struct location){0};
}
