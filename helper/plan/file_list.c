#include "plan/file_list.h"

#include "common/io.h"
#include "common/units.h"
#include "plan/list_text.h"

#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#define LARGEST_LIST (256 * MIB)

struct file_list {
    char *path;
    enum list_use use;
    pthread_mutex_t lock;
    uint64_t hash;
    struct strings names;
    struct error *failure; /* of the latest reading */
};

struct file_list *file_list_new(const char *path, enum list_use use)
{
    struct file_list *list = memory_new(sizeof(*list));
    *list = (struct file_list){text_copy(path), use, PTHREAD_MUTEX_INITIALIZER};
    return list;
}

static int read_bytes(const struct file_list *list, struct buffer *bytes, struct error *error)
{
    if (list->use != LIST_FROM_PIPE)
        return io_read_regular_file(list->path, LARGEST_LIST, bytes, error);
    if (!text_equal(list->path, LIST_ON_STANDARD_INPUT))
        return io_read_file(list->path, LARGEST_LIST, bytes, error);
    /* It cannot be opened again if another user made the pipe, as under sudo. */
    return io_read_all(STDIN_FILENO, LARGEST_LIST, bytes) < 0
               ? error_system(error, "cannot read standard input")
               : 0;
}

static int load(struct file_list *list, const struct location *root, struct error *error)
{
    AUTO_BUFFER struct buffer bytes = {0};
    if (read_bytes(list, &bytes, error) < 0)
        return error_prefix(error, "files=");
    uint64_t hash = text_hash(buffer_text(&bytes), bytes.length, 0) | 1;
    if (hash == list->hash)
        return 0;
    list->hash = hash;
    strings_free(&list->names);
    return list_text_parse(&bytes, root, &list->names, error) < 0
               ? error_prefix(error, "%s", list->path)
               : 0;
}

int file_list_read(struct file_list *list, const struct location *root, struct error *error)
{
    pthread_mutex_lock(&list->lock);
    if (list->use == LIST_MAY_CHANGE || (!list->hash && !list->failure)) {
        free(list->failure);
        list->failure = NULL;
        if (load(list, root, error) < 0) {
            *(list->failure = memory_new(sizeof(*error))) = *error;
            list->hash = 0;
            strings_free(&list->names);
        }
    }
    if (list->failure)
        *error = *list->failure;
    int result = list->failure ? -1 : 0;
    pthread_mutex_unlock(&list->lock);
    return result;
}

const char *file_list_path(const struct file_list *list)
{
    return list->path;
}

uint64_t file_list_hash(struct file_list *list)
{
    pthread_mutex_lock(&list->lock);
    uint64_t hash = list->hash;
    pthread_mutex_unlock(&list->lock);
    return hash;
}

bool file_list_has(struct file_list *list, const char *name)
{
    pthread_mutex_lock(&list->lock);
    bool has = list->names.count > 0 && bsearch(&name, list->names.items, list->names.count,
                                                sizeof(name), list_text_compare);
    pthread_mutex_unlock(&list->lock);
    return has;
}

void file_list_copy_names(struct file_list *list, struct strings *names)
{
    pthread_mutex_lock(&list->lock);
    strings_append(names, &list->names);
    pthread_mutex_unlock(&list->lock);
}

void file_list_free(struct file_list *list)
{
    if (!list)
        return;
    pthread_mutex_destroy(&list->lock);
    strings_free(&list->names);
    free(list->failure);
    free(list->path);
    free(list);
}
