#include "stores/pins.h"

#include <stdlib.h>
#include <string.h>

struct pin {
    char *name;
    struct commit commit;
};

struct commit commit_from_text(const char *text)
{
    struct commit commit = {0};
    if (text && strlen(text) == COMMIT_LENGTH && text_made_of(text, DIGITS "abcdef"))
        text_fit(commit.id, sizeof(commit.id), text);
    return commit;
}

static int find_or_add(struct pins *pins, const char *name, struct commit *commit,
                       struct error *error)
{
    for (size_t i = 0; i < pins->count; i++) {
        if (text_equal(pins->entries[i].name, name)) {
            *commit = pins->entries[i].commit;
            return 0;
        }
    }
    if (pins->upstream && pins->upstream(pins->context, name, commit, error) < 0)
        return -1;
    if (*commit->id)
        *ARRAY_APPEND(pins->entries, pins->count) = (struct pin){text_copy(name), *commit};
    return 0;
}

int pins_agree(struct pins *pins, const char *name, struct commit *commit, struct error *error)
{
    pthread_mutex_lock(&pins->lock);
    int result = find_or_add(pins, name, commit, error);
    pthread_mutex_unlock(&pins->lock);
    return result;
}

void pins_free(struct pins *pins)
{
    for (size_t i = 0; i < pins->count; i++)
        free(pins->entries[i].name);
    free(pins->entries);
}
