#include "auth/header_list.h"

#include <stdlib.h>
#include <string.h>

void header_list_add(struct header_list *list, const char *line)
{
    /* How many there are follows from our code alone, never from input. */
    if (list->count == MOST_HEADERS)
        abort();
    list->lines[list->count++] = (char *)line;
}

void header_list_append(struct header_list *list, char *const *lines, size_t count)
{
    for (size_t i = 0; i < count; i++)
        header_list_add(list, lines[i]);
}

void header_list_take(struct header_list *list, char *owned)
{
    strings_take(&list->owned, owned);
    header_list_add(list, owned);
}

void header_list_join(struct header_list *list, const char *const *pieces)
{
    size_t size = 1;
    for (size_t i = 0; pieces[i]; i++)
        size += strlen(pieces[i]);
    char *end = list->storage + list->used;
    if (size <= sizeof(list->storage) - list->used) {
        list->used += size;
        header_list_add(list, end);
    } else {
        header_list_take(list, end = memory_new(size));
    }
    for (size_t i = 0; pieces[i]; i++)
        end = stpcpy(end, pieces[i]);
}

const char *header_list_find(const struct header_list *list, const char *start)
{
    for (size_t i = 0; i < list->count; i++)
        if (*list->lines[i] == *start && text_starts(list->lines[i], start))
            return list->lines[i] + strlen(start);
    return NULL;
}

void header_list_free(struct header_list *list)
{
    strings_free(&list->owned);
}
