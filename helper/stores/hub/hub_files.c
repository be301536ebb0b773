#include "stores/hub/hub_files.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

static int compare_keys(const void *left, const void *right)
{
    return strcmp(((const struct hub_file *)left)->key, ((const struct hub_file *)right)->key);
}

static void free_file(void *pointer)
{
    struct hub_file *file = pointer;
    free(file->key);
    free(file->version);
    free(file);
}

struct hub_file *hub_files_add(struct hub_files *files, const struct listed *listed)
{
    struct hub_file *file = memory_new(sizeof(*file));
    *file = (struct hub_file){text_copy(listed->key), listed->size, text_copy(listed->version),
                              PTHREAD_MUTEX_INITIALIZER};
    pthread_mutex_lock(&files->lock);
    struct hub_file *kept =
        *(struct hub_file **)memory_checked(tsearch(file, &files->tree, compare_keys));
    pthread_mutex_unlock(&files->lock);
    if (kept != file)
        free_file(file);
    return kept;
}

struct hub_file *hub_files_find(struct hub_files *files, const char *key)
{
    AUTO_FREE char *copy = text_copy(key);
    pthread_mutex_lock(&files->lock);
    struct hub_file **node = tfind(&(struct hub_file){copy}, &files->tree, compare_keys);
    struct hub_file *file = node ? *node : NULL;
    pthread_mutex_unlock(&files->lock);
    return file;
}

void hub_files_free(struct hub_files *files)
{
    tdestroy(files->tree, free_file);
}
