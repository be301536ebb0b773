#include "auth/jwt.h"

#include "net/base64.h"

#include <openssl/pem.h>
#include <string.h>

#define LARGEST_SIGNATURE 2048

static void add_segment(struct buffer *token, const void *bytes, size_t length)
{
    AUTO_FREE char *encoded = base64_encode_for_url(bytes, length);
    buffer_add_format(token, "%s%s", token->length ? "." : "", encoded);
}

char *jwt_sign(struct json_object *header, struct json_object *claims, const char *pem,
               const char *password, struct error *error)
{
    json_set_text(header, "alg", "RS256");
    json_set_text(header, "typ", "JWT");
    AUTO_BUFFER struct buffer token = {0};
    add_segment(&token, json_line(header), strlen(json_line(header)));
    add_segment(&token, json_line(claims), strlen(json_line(claims)));

    BIO *source = memory_checked(BIO_new_mem_buf(pem, -1));
    /* Given no password at all, OpenSSL would ask the terminal for one. */
    EVP_PKEY *key = PEM_read_bio_PrivateKey(source, NULL, NULL, (char *)FIRST_OF(password, ""));
    EVP_MD_CTX *context = memory_checked(EVP_MD_CTX_new());
    unsigned char signature[LARGEST_SIGNATURE];
    size_t length = sizeof(signature);
    bool good = key && EVP_PKEY_is_a(key, "RSA") &&
                EVP_DigestSignInit(context, NULL, EVP_sha256(), NULL, key) == 1 &&
                EVP_DigestSign(context, signature, &length, (const unsigned char *)token.data,
                               token.length) == 1;
    EVP_MD_CTX_free(context);
    EVP_PKEY_free(key);
    BIO_free(source);
    if (!good) {
        error_set(error, "it holds no RSA private key in PEM form that can be read");
        return NULL;
    }
    add_segment(&token, signature, length);
    return buffer_take(&token);
}

char *jwt_thumbprint(const char *pem)
{
    BIO *source = memory_checked(BIO_new_mem_buf(pem, -1));
    X509 *certificate = PEM_read_bio_X509(source, NULL, NULL, "");
    unsigned char digest[EVP_MAX_MD_SIZE];
    unsigned length = 0;
    bool good = certificate && X509_digest(certificate, EVP_sha1(), digest, &length) == 1;
    X509_free(certificate);
    BIO_free(source);
    return good ? base64_encode_for_url(digest, length) : NULL;
}
