#include "job/changes/destination_key.h"

#include <string.h>

uint64_t destination_key(const struct route *route, const char *path)
{
    if (route_remote(route)->scheme == SCHEME_FILE)
        return destination_key_of_file(path);
    AUTO_FREE char *url = location_url(route_remote(route), path);
    const char *endpoint = rule_option(route->rule, OPTION_ENDPOINT);
    return text_hash(url, strlen(url), endpoint ? text_hash(endpoint, strlen(endpoint), 0) : 0);
}

uint64_t destination_key_of_file(const char *path)
{
    return text_hash(path, strlen(path), 0);
}
