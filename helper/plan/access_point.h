/* The ARN of an S3 access point, which stands in a URL where a bucket's name would. */
#pragma once

#include "common/error.h"

#include <stddef.h>

#define ARN_START "arn:"
#define ARN_FIELD_SIZE 128

struct access_point {
    char region[ARN_FIELD_SIZE];
    char account[ARN_FIELD_SIZE];
    char name[ARN_FIELD_SIZE];
    size_t length; /* of the ARN */
};

/* A slash and a key may follow the ARN. */
int access_point_parse(const char *text, struct access_point *point, struct error *error);
