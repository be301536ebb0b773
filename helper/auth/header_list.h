/* The few "name:value" lines of one request. Most requests fill it without allocating. */
#pragma once

#include "common/text.h"

#define AUTO_HEADER_LIST __attribute__((cleanup(header_list_free)))
#define MOST_HEADERS 24

/* Starts zeroed, and must not be moved once it holds anything. */
struct header_list {
    char *lines[MOST_HEADERS + 1];
    size_t count;
    char storage[512];
    size_t used;
    struct strings owned; /* what `storage` could not hold */
};

/* These two borrow the lines. */
void header_list_add(struct header_list *list, const char *line);
void header_list_append(struct header_list *list, char *const *lines, size_t count);
void header_list_take(struct header_list *list, char *owned);
/* Adds one line made of all the texts given. */
#define HEADER_LIST_JOIN(list, ...) header_list_join((list), (const char *[]){__VA_ARGS__, NULL})
void header_list_join(struct header_list *list, const char *const *pieces);
/* What follows `start` in the first line that has it, or NULL. */
const char *header_list_find(const struct header_list *list, const char *start);
void header_list_free(struct header_list *list);
