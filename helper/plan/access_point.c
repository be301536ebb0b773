#include "plan/access_point.h"

#include "common/text.h"

#include <string.h>

/* Copies the next field, which may be empty, if one of `ends` or the text's end follows it. */
static bool take(const char **at, const char *ends, char field[ARN_FIELD_SIZE])
{
    size_t length = strspn(*at, ALPHANUMERICS "-._");
    if (length >= ARN_FIELD_SIZE || !strchr(ends, (*at)[length]))
        return false;
    text_fit(field, length + 1, *at);
    *at += length + ((*at)[length] != '\0');
    return true;
}

int access_point_parse(const char *text, struct access_point *point, struct error *error)
{
    char partition[ARN_FIELD_SIZE];
    char service[ARN_FIELD_SIZE];
    char kind[ARN_FIELD_SIZE];
    const char *at = text + strlen(ARN_START);
    bool is_arn = take(&at, ":", partition) && take(&at, ":", service) &&
                  take(&at, ":", point->region) && take(&at, ":", point->account) &&
                  take(&at, "/:", kind);
    if (is_arn && text_starts(service, "s3-"))
        return error_set(error, "the ARN of an access point of %s is not supported", service);
    const char *name = at;
    if (!is_arn || !text_equal(service, "s3") || !text_equal(kind, "accesspoint") ||
        !take(&at, "/", point->name) || !*point->name || !*point->account)
        return error_set(error, "expected a bucket's name, or "
                                "s3://arn:aws:s3:REGION:ACCOUNT:accesspoint/NAME/KEY");
    if (!*point->region)
        return error_set(error, "a multi-region access point is not supported; name one of its "
                                "buckets, or an access point with a region");
    point->length = (size_t)(name - text) + strlen(point->name);
    return 0;
}
