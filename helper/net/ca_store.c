#include "net/ca_store.h"

#include "common/path.h"
#include "common/text.h"

#include <curl/curl.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <pthread.h>
#include <unistd.h>

static const char *const BUNDLE_VARIABLES[] = {"REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"};

static struct loaded {
    char *path;
    X509_STORE *store;
} * loaded;
static size_t loaded_count;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static X509_STORE *load(const char *path, bool is_directory)
{
    X509_STORE *store = memory_checked(X509_STORE_new());
    /* As with curl, a trusted certificate need not be a root. */
    X509_STORE_set_flags(store, X509_V_FLAG_PARTIAL_CHAIN);
    if (is_directory ? X509_STORE_load_path(store, path) : X509_STORE_load_file(store, path)) {
        *ARRAY_APPEND(loaded, loaded_count) = (struct loaded){text_copy(path), store};
        return store;
    }
    X509_STORE_free(store);
    ERR_clear_error();
    return NULL;
}

/* NULL if a file holds no certificates. The result lives as long as the process. */
static X509_STORE *find_or_load(const char *path, bool is_directory)
{
    X509_STORE *store = NULL;
    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < loaded_count; i++)
        if (text_equal(loaded[i].path, path))
            store = loaded[i].store;
    if (!store)
        store = load(path, is_directory);
    pthread_mutex_unlock(&lock);
    return store;
}

static X509_STORE *open_bundle(const char *bundle, struct error *error)
{
    AUTO_FREE char *path = path_expand_home(bundle);
    if (access(path, R_OK) < 0) {
        error_system(error, "cannot read the CA bundle %s", path);
        error->kind = ERROR_FAILED;
        return NULL;
    }
    X509_STORE *store = find_or_load(path, path_is_directory(path));
    if (!store)
        error_set(error, "found no PEM certificates in %s", path);
    return store;
}

/* OpenSSL would ignore its two variables in the epilog, which starts like a setgid program. */
static const char *system_directories(void)
{
    return FIRST_OF(text_from_environment(X509_get_default_cert_dir_env()),
                    X509_get_default_cert_dir());
}

static void add_bundle(struct strings *bundles, const char *path)
{
    if (path && !strings_contain(bundles, path))
        strings_add(bundles, path);
}

/* libcurl and OpenSSL may each have been built with their own idea of where the system's are. */
static void list_bundles(struct strings *bundles)
{
    const curl_version_info_data *curl = curl_version_info(CURLVERSION_NOW);
    const char *file = text_from_environment(X509_get_default_cert_file_env());
    for (size_t i = 0; i < COUNT_OF(BUNDLE_VARIABLES); i++)
        add_bundle(bundles, text_from_environment(BUNDLE_VARIABLES[i]));
    add_bundle(bundles, FIRST_OF(file, curl->cainfo));
    add_bundle(bundles, FIRST_OF(file, X509_get_default_cert_file()));
    if (!text_from_environment(X509_get_default_cert_dir_env()))
        add_bundle(bundles, curl->capath);
}

static bool is_vouched_for(X509_STORE_CTX *failed, X509_STORE *store)
{
    X509_STORE_CTX *again = memory_checked(X509_STORE_CTX_new());
    bool holds = X509_STORE_CTX_init(again, store, X509_STORE_CTX_get0_cert(failed),
                                     X509_STORE_CTX_get0_untrusted(failed)) &&
                 X509_VERIFY_PARAM_set1(X509_STORE_CTX_get0_param(again),
                                        X509_STORE_CTX_get0_param(failed)) &&
                 X509_verify_cert(again) > 0;
    /* A reason such as expiry says more than that another store knew no issuer. */
    int reason = X509_STORE_CTX_get_error(again);
    if (holds || reason == X509_V_ERR_CERT_HAS_EXPIRED || reason == X509_V_ERR_CERT_NOT_YET_VALID)
        X509_STORE_CTX_set_error(failed, reason);
    X509_STORE_CTX_free(again);
    return holds;
}

/* A large bundle takes tens of milliseconds to parse, so each waits until it is needed. */
static int verify_with_each(X509_STORE_CTX *context, void *unused)
{
    (void)unused;
    if (X509_verify_cert(context) > 0)
        return 1;
    AUTO_STRINGS struct strings bundles = {0};
    list_bundles(&bundles);
    bool holds = false;
    for (size_t i = 0; !holds && i < bundles.count; i++) {
        struct error ignored;
        X509_STORE *store = open_bundle(bundles.items[i], &ignored);
        holds = store && is_vouched_for(context, store);
    }
    ERR_clear_error();
    return holds;
}

int ca_store_apply(SSL_CTX *tls, const char *bundle, struct error *error)
{
    X509_STORE *store = bundle ? open_bundle(bundle, error)
                               : memory_checked(find_or_load(system_directories(), true));
    if (!store)
        return -1;
    SSL_CTX_set1_cert_store(tls, store);
    if (!bundle)
        SSL_CTX_set_cert_verify_callback(tls, verify_with_each, NULL);
    return 0;
}

int ca_store_explain(const char *bundle, struct error *error)
{
    error_append(error, " (authorities from %s", FIRST_OF(bundle, "the system"));
    for (size_t i = 0; !bundle && i < COUNT_OF(BUNDLE_VARIABLES); i++) {
        const char *named = text_from_environment(BUNDLE_VARIABLES[i]);
        struct error why;
        if (named && open_bundle(named, &why))
            error_append(error, "; $%s", BUNDLE_VARIABLES[i]);
        else if (named)
            error_append(error, "; $%s: %s", BUNDLE_VARIABLES[i], why.text);
    }
    return error_append(error, ")");
}
