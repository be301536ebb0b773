#include "auth/aws_endpoint.h"

#include <string.h>

static const struct partition {
    const char *regions; /* how their names start */
    const char *domain;
    const char *dual_stack_domain; /* for all but S3 */
} PARTITIONS[] = {
    {"cn-", "amazonaws.com.cn", "api.amazonwebservices.com.cn"},
    {"eusc-", "amazonaws.eu", "api.amazonwebservices.eu"},
    {"", "amazonaws.com", "api.aws"},
};

static const struct partition *partition_of(const char *region)
{
    const struct partition *partition = PARTITIONS;
    while (!text_starts(region, partition->regions))
        partition++;
    return partition;
}

static bool wants_fips(const struct aws_config *config, const char *profile)
{
    return text_is_true(FIRST_OF(text_from_environment("AWS_USE_FIPS_ENDPOINT"),
                                 aws_config_get(config, "profile", profile, "use_fips_endpoint")));
}

static const char *dual_stack_choice(const struct aws_config *config, const char *profile)
{
    return FIRST_OF(text_from_environment("AWS_USE_DUALSTACK_ENDPOINT"),
                    aws_config_get(config, "profile", profile, "use_dualstack_endpoint"));
}

char *aws_endpoint_url(const struct aws_config *config, const char *profile, const char *service,
                       const char *host, const char *region)
{
    const char *endpoint = aws_config_endpoint(config, profile, service);
    if (endpoint)
        return text_slice(endpoint, strlen(endpoint) - text_ends(endpoint, "/"));
    bool is_dual = text_is_true(dual_stack_choice(config, profile));
    /* GovCloud's usual hosts are its FIPS ones. */
    bool is_fips = wants_fips(config, profile) && (is_dual || !text_starts(region, "us-gov-"));
    const struct partition *partition = partition_of(region);
    return text_format("https://%s%s.%s.%s", host, is_fips ? "-fips" : "", region,
                       is_dual ? partition->dual_stack_domain : partition->domain);
}

static const char *s3_dual_stack_label(const struct aws_config *config, const char *profile)
{
    bool is_dual = text_is_true(
        FIRST_OF(aws_config_get(config, "profile", profile, "s3.use_dualstack_endpoint"),
                 dual_stack_choice(config, profile)));
    return is_dual ? ".dualstack" : "";
}

char *aws_endpoint_s3_accelerated(const struct aws_config *config, const char *profile)
{
    if (!text_is_true(aws_config_get(config, "profile", profile, "s3.use_accelerate_endpoint")) ||
        wants_fips(config, profile))
        return NULL;
    return text_format("https://s3-accelerate%s.amazonaws.com",
                       s3_dual_stack_label(config, profile));
}

char *aws_endpoint_s3_service(const struct aws_config *config, const char *profile,
                              const char *name, const char *zone)
{
    return text_format("%s%s%s%s%s", name, wants_fips(config, profile) ? "-fips" : "",
                       zone ? "-" : "", FIRST_OF(zone, ""), s3_dual_stack_label(config, profile));
}

const char *aws_endpoint_domain(const char *region)
{
    return partition_of(region)->domain;
}
