#include "auth/signing.h"

#include "common/memory.h"

#include <openssl/core_names.h>
#include <openssl/evp.h>
#include <pthread.h>
#include <stdlib.h>

const struct signing_date *signing_date(time_t time)
{
    static _Thread_local struct signing_date date;
    if (time != date.time) {
        struct tm fields;
        gmtime_r(&time, &fields);
        date.time = time;
        strftime(date.compact, sizeof(date.compact), "%Y%m%dT%H%M%SZ", &fields);
        strftime(date.http, sizeof(date.http), "%a, %d %b %Y %T GMT", &fields);
    }
    return &date;
}

static pthread_key_t context_key;

static void free_context(void *context)
{
    EVP_MAC_CTX_free(context);
}

static void create_context_key(void)
{
    if (pthread_key_create(&context_key, free_context) != 0)
        abort();
}

/* Making one looks two algorithms up under a global lock, and costs more than a signature. */
static EVP_MAC_CTX *context_of_thread(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, create_context_key);
    EVP_MAC_CTX *context = pthread_getspecific(context_key);
    if (context)
        return context;
    EVP_MAC *hmac = memory_checked(EVP_MAC_fetch(NULL, "HMAC", NULL));
    context = memory_checked(EVP_MAC_CTX_new(hmac));
    EVP_MAC_free(hmac);
    EVP_MAC_CTX_set_params(context, (OSSL_PARAM[]){OSSL_PARAM_construct_utf8_string(
                                                       OSSL_MAC_PARAM_DIGEST, "SHA256", 0),
                                                   OSSL_PARAM_construct_end()});
    pthread_setspecific(context_key, context);
    return context;
}

void signing_hmac(const void *key, size_t key_length, const char *text, size_t length,
                  unsigned char signature[SIGNATURE_SIZE])
{
    EVP_MAC_CTX *context = context_of_thread();
    size_t written;
    /* The key is given each time: without one, OpenSSL before 3.0.3 does not start afresh. */
    EVP_MAC_init(context, key, key_length, NULL);
    EVP_MAC_update(context, (const unsigned char *)text, length);
    EVP_MAC_final(context, signature, &written, SIGNATURE_SIZE);
}

static unsigned char name_letter(char letter)
{
    return letter == ':' || letter == '=' ? 0 : (unsigned char)letter;
}

static int compare_names(const void *left, const void *right)
{
    const char *a = *(char *const *)left;
    const char *b = *(char *const *)right;
    while (*a == *b && name_letter(*a))
        a++, b++;
    return name_letter(*a) - name_letter(*b);
}

void signing_sort(char **pairs, size_t count)
{
    if (count > 1)
        qsort(pairs, count, sizeof(*pairs), compare_names);
}
