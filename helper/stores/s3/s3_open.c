/* Amazon S3 and the servers that speak its protocol. */
#include "auth/aws_endpoint.h"
#include "plan/access_point.h"
#include "plan/url.h"
#include "stores/open.h"
#include "stores/s3/s3_protocol.h"

#include <string.h>

#define DIRECTORY_BUCKET_END "--x-s3"
#define AMAZON_HEADERS                                                                             \
    .metadata = {"x-amz-meta-sstage-writer", "x-amz-meta-sstage-part-size",                        \
                 "x-amz-meta-sstage-mode"},                                                        \
    .whole_read_header = "x-amz-checksum-mode:ENABLED", .create_only_header = "if-none-match:*"

static const struct s3_dialect AMAZON = {.signing_name = "s3", AMAZON_HEADERS};
/* A session would save AWS some work on each request, but it takes ordinary signatures too. */
static const struct s3_dialect DIRECTORY_BUCKET = {.signing_name = "s3express",
                                                   AMAZON_HEADERS,
                                                   .has_opaque_etags = true,
                                                   .lists_only_directories = true};

/* A directory bucket is called NAME--ZONE--x-s3. NULL for any other. */
static char *zone_of(const char *bucket)
{
    if (!text_ends(bucket, DIRECTORY_BUCKET_END))
        return NULL;
    AUTO_FREE char *name = text_slice(bucket, strlen(bucket) - strlen(DIRECTORY_BUCKET_END));
    const char *zone = NULL;
    for (const char *at = name; (at = strstr(at, "--")); at++)
        zone = at + strlen("--");
    return text_copy(zone);
}

/* The site's profile is only for those who have chosen no credentials themselves. */
static const char *choose_profile(const struct access *access)
{
    bool has_chosen =
        FIRST_OF(text_from_environment("AWS_ACCESS_KEY_ID"), text_from_environment("AWS_PROFILE"),
                 text_from_environment("AWS_DEFAULT_PROFILE")) != NULL;
    return access_choose(access, STORE_PROFILE, has_chosen ? "" : NULL) ?: "";
}

static void add_headers(const struct access *access, struct store *store)
{
    access_add_header(access, STORE_STORAGE_CLASS, "x-amz-storage-class", &store->creation_headers);
    access_add_header(access, STORE_ACL, "x-amz-acl", &store->creation_headers);
    access_add_header(access, STORE_KMS_KEY, "x-amz-server-side-encryption-aws-kms-key-id",
                      &store->creation_headers);
    const char *encryption = access_choose(access, STORE_ENCRYPTION, NULL);
    if (encryption || access_choose(access, STORE_KMS_KEY, NULL))
        strings_take(&store->creation_headers, text_format("x-amz-server-side-encryption:%s",
                                                           FIRST_OF(encryption, "aws:kms")));
    if (access_flag(access, STORE_REQUESTER_PAYS))
        strings_add(&store->headers, "x-amz-request-payer:requester");
}

/* Chooses the host. AWS has others for access points, directory buckets and acceleration. */
static void address(const struct access *access, const struct aws_config *config,
                    const char *profile, const struct access_point *point, struct s3_store *s3)
{
    const char *style =
        access_choose(access, STORE_ADDRESSING,
                      aws_config_get(config, "profile", profile, "s3.addressing_style"));
    const char *bucket = access->location->bucket;
    AUTO_FREE char *zone = point ? NULL : zone_of(bucket);
    if (zone) {
        s3->dialect = &DIRECTORY_BUCKET;
        s3->store.algorithm = CHECKSUM_CRC32C;
    }
    const char *service = point ? "s3-accesspoint" : zone ? "s3express" : "s3";
    s3->service = aws_endpoint_s3_service(config, profile, service, zone);
    /* A dot in the name would not match AWS's certificate. */
    bool suits_aws = !s3->store.endpoint && text_made_of(bucket, LOWER_LETTERS DIGITS "-");
    s3->virtual_host = point || (text_equal(style, "virtual") && !strchr(bucket, ':')) ||
                       (!text_equal(style, "path") && suits_aws);
    if (suits_aws && s3->virtual_host && !zone)
        s3->store.endpoint = aws_endpoint_s3_accelerated(config, profile);
}

static int configure(const struct access *access, const struct aws_config *config,
                     const struct access_point *point, struct s3_store *s3, struct error *error)
{
    const char *named = choose_profile(access);
    const char *profile = aws_config_profile(*named ? named : NULL);
    const char *endpoint =
        access_choose(access, STORE_ENDPOINT, aws_config_endpoint(config, profile, "s3"));
    const char *region = FIRST_OF(
        point ? point->region : NULL,
        access_choose(access, STORE_REGION, aws_config_region(config, profile)), "us-east-1");
    if (!access->own[STORE_ENDPOINT] && aws_config_check_endpoint(config, profile, "s3", error) < 0)
        return -1;
    if (!endpoint && !point && strchr(access->location->bucket, ':'))
        return error_set(
            error,
            "s3://%s names a tenant, which AWS does not have; set the endpoint of its server",
            access->location->bucket);
    if (access_init_store(access, &s3->store, &S3_OPERATIONS, &S3_PROTOCOL, endpoint,
                          aws_config_ca_bundle(config, profile, "s3"), error) < 0)
        return -1;
    s3->store.honours_only_new = !endpoint;
    address(access, config, profile, point, s3);
    if (!s3_store_place(s3, region))
        return error_set(error, "'%s' is not the name of a region", region);
    AUTO_FREE char *identity = text_format("aws:%s", named);
    s3->store.identity = access_identity(access, identity);
    add_headers(access, &s3->store);
    return 0;
}

int s3_open(const struct access *access, struct store **store, struct error *error)
{
    const char *bucket = access->location->bucket;
    bool is_arn = text_starts(bucket, ARN_START);
    struct access_point point;
    if (is_arn && access_point_parse(bucket, &point, error) < 0)
        return -1;
    AUTO_BUFFER struct buffer in_url = {0};
    if (is_arn)
        buffer_add_format(&in_url, "%s-%s", point.name, point.account);
    else
        url_add_encoded(&in_url, bucket, false);
    struct s3_store *s3 = s3_store_new(&AMAZON, in_url.data);
    *store = &s3->store;
    struct aws_config config;
    int result = aws_config_load(&config, error) < 0
                     ? -1
                     : configure(access, &config, is_arn ? &point : NULL, s3, error);
    aws_config_free(&config);
    return result;
}
