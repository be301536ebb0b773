/* Azure Blob Storage, by any of its spellings or through an Azure ML datastore. */
#include "auth/azure.h"
#include "stores/azure/blob_protocol.h"
#include "stores/open.h"

#include <stdlib.h>
#include <string.h>

#define DOMAIN ".core.windows.net"

/* The bucket is "CONTAINER", "CONTAINER@ACCOUNT" or "CONTAINER@ACCOUNT.SERVICE.DOMAIN". */
static int open_container(const struct access *access, const struct azure_account *environment,
                          struct blob_store *blob, struct error *error)
{
    const char *bucket = access->location->bucket;
    const char *host = strchr(bucket, '@');
    AUTO_FREE char *account =
        host ? text_slice(host + 1, strcspn(host + 1, "."))
             : text_copy(access_choose(access, STORE_ACCOUNT, environment->name));
    const char *service = host ? strchr(host, '.') : NULL;
    const char *domain = service ? strchr(service + 1, '.') : NULL;
    const char *endpoint = access_choose(
        access, STORE_ENDPOINT, text_equal(account, environment->name) ? environment->url : NULL);
    if (!account || !text_made_of(account, ALPHANUMERICS))
        return error_set(error,
                         "az://%s needs a storage account: write az://%s@ACCOUNT/, or set "
                         "AZURE_STORAGE_ACCOUNT_NAME",
                         bucket, bucket);
    AUTO_FREE char *usual = text_format("https://%s.blob%s", account, FIRST_OF(domain, DOMAIN));
    /* Another domain is a server of the user's choice, which allow= must get to see. */
    if (!endpoint && domain && !text_equal(domain, DOMAIN))
        endpoint = usual;
    if (access_init_store(access, &blob->store, &BLOB_OPERATIONS, &BLOB_PROTOCOL, endpoint, NULL,
                          error) < 0)
        return -1;
    blob->container_url = text_format("%s/%.*s", FIRST_OF(blob->store.endpoint, usual),
                                      (int)strcspn(bucket, "@"), bucket);
    blob->store.account = text_copy(account);
    AUTO_FREE char *identity = text_format("azure:%s", account);
    blob->store.identity = access_identity(access, identity);
    return 0;
}

int blob_open(const struct access *access, struct store **store, struct error *error)
{
    struct blob_store *blob = memory_new(sizeof(*blob));
    *store = &blob->store;
    blob->store.operations = &BLOB_OPERATIONS;
    int result;
    if (access->location->scheme == SCHEME_AZUREML) {
        AUTO_FREE char *identity = text_format("azureml:%s", access->location->bucket);
        result =
            access_init_store(access, *store, &BLOB_OPERATIONS, &BLOB_PROTOCOL, NULL, NULL, error);
        blob->store.identity = keyring_identity(access->keyring, identity);
        blob->store.account =
            text_format("%s/%s", FIRST_OF(getenv("AZUREML_ARM_RESOURCEGROUP"), ""),
                        FIRST_OF(getenv("AZUREML_ARM_WORKSPACE_NAME"), ""));
    } else {
        struct azure_account environment;
        azure_account_from_environment(&environment);
        result = open_container(access, &environment, blob, error);
        azure_account_free(&environment);
    }
    blob->store.honours_only_new = true;
    access_add_header(access, STORE_STORAGE_CLASS, "x-ms-access-tier",
                      &blob->store.creation_headers);
    access_add_header(access, STORE_KMS_KEY, "x-ms-encryption-scope", &blob->write_headers);
    return result;
}
