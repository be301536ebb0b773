#include "net/ca_store.h"

#include "common/text.h"

#include <dirent.h>
#include <openssl/err.h>
#include <openssl/x509.h>
#include <pthread.h>
#include <unistd.h>

static struct loaded {
    char *bundle;
    X509_STORE *store;
} * loaded;
static size_t loaded_count;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static bool holds_hashed_names(const char *directory)
{
    DIR *listing = opendir(directory);
    if (!listing)
        return false;
    const struct dirent *entry;
    while ((entry = readdir(listing)) && !text_ends(entry->d_name, ".0"))
        continue;
    closedir(listing);
    return entry != NULL;
}

/*
 * A hashed directory is read on demand; the system's bundle costs tens of milliseconds. OpenSSL
 * would ignore the two variables in the epilog, which starts like a setgid program.
 */
static bool add_system_authorities(X509_STORE *store)
{
    const char *file = text_from_environment(X509_get_default_cert_file_env());
    const char *named = text_from_environment(X509_get_default_cert_dir_env());
    const char *directory = FIRST_OF(named, X509_get_default_cert_dir());
    if ((file || named || !holds_hashed_names(directory)) &&
        !X509_STORE_load_file(store, FIRST_OF(file, X509_get_default_cert_file())))
        ERR_clear_error();
    return X509_STORE_load_path(store, directory);
}

static X509_STORE *load(const char *bundle, struct error *error)
{
    if (bundle && access(bundle, R_OK) < 0) {
        error_system(error, "cannot read the CA bundle %s", bundle);
        error->kind = ERROR_FAILED;
        return NULL;
    }
    X509_STORE *store = memory_checked(X509_STORE_new());
    if (bundle ? X509_STORE_load_file(store, bundle) : add_system_authorities(store)) {
        *ARRAY_APPEND(loaded, loaded_count) = (struct loaded){text_copy(bundle), store};
        return store;
    }
    X509_STORE_free(store);
    error_set(error, "found no PEM certificates in %s", bundle ? bundle : "the system's store");
    return NULL;
}

X509_STORE *ca_store_load(const char *bundle, struct error *error)
{
    X509_STORE *store = NULL;
    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < loaded_count; i++)
        if (text_equal(loaded[i].bundle, bundle))
            store = loaded[i].store;
    if (!store)
        store = load(bundle, error);
    pthread_mutex_unlock(&lock);
    return store;
}
