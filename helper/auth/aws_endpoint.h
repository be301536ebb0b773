/* Where AWS's own services are, by region and by the user's choice of FIPS and IPv6. */
#pragma once

#include "config/aws_config.h"

/* The base URL of a credential service. `service` names it in settings, and `host` in DNS. */
char *aws_endpoint_url(const struct aws_config *config, const char *profile, const char *service,
                       const char *host, const char *region);
/* The URL of S3's transfer acceleration, if the profile asks for it; else NULL. */
char *aws_endpoint_s3_accelerated(const struct aws_config *config, const char *profile);
/* What comes before the region in the name of S3's host, from `name` on. `zone` may be NULL. */
char *aws_endpoint_s3_service(const struct aws_config *config, const char *profile,
                              const char *name, const char *zone);
/* What comes after it. */
const char *aws_endpoint_domain(const char *region);
