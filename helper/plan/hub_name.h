/* How a repository on the Hugging Face hub is spelt: [TYPE/]OWNER/NAME[@REVISION][/PATH]. */
#pragma once

#include "common/error.h"

#include <stdbool.h>

struct hub_name {
    const char *type; /* in the plural, as the hub's API has it */
    char *repository; /* OWNER/NAME */
    char *revision;   /* decoded; "main" if none is named */
};

/*
 * Returns the part of `text` before the path, in one spelling, with no slash in the revision. It
 * refuses nothing, since a variable may yet stand for several parts.
 */
char *hub_name_split(const char *text, const char **path);
/* Reads what hub_name_split() returned. Free the name even if this fails. */
int hub_name_parse(const char *bucket, struct hub_name *name, struct error *error);
/* Whether a web URL is that of a repository's page on the hub, as a browser shows it. */
bool hub_name_is_page(const char *host, const char *path);
void hub_name_free(struct hub_name *name);
