#include "job/recovery/rescue_limit.h"

#include "job/retention/retention.h"

#include <stdlib.h>
#include <string.h>

#define MOST_BYTES (100 * MIB)
#define MOST_FILES 1000
/* Results tend to be small and near the top. A level deeper counts as this many times as large. */
#define COST_OF_DEPTH 4

struct file {
    uint64_t key;
    uint64_t size;
    double cost;
};

struct files {
    size_t root_length;
    struct file *items;
    size_t count;
};

static uint64_t key_of(const char *path)
{
    return text_hash(path, strlen(path), 0);
}

static void add_file(void *context, const char *path, const struct stat *status)
{
    struct files *files = context;
    double cost = (double)status->st_size + (double)MOST_BYTES / MOST_FILES;
    for (const char *at = path + files->root_length; *at; at++)
        cost *= *at == '/' ? COST_OF_DEPTH : 1;
    *ARRAY_APPEND(files->items, files->count) =
        (struct file){key_of(path), (uint64_t)status->st_size, cost};
}

static int by_cost(const void *left, const void *right)
{
    double a = ((const struct file *)left)->cost;
    double b = ((const struct file *)right)->cost;
    return (a > b) - (a < b);
}

struct rescue_limit rescue_limit_make(struct job *job)
{
    struct rescue_limit limit = {0};
    struct undeclared *note = &limit.note;
    struct files files = {strlen(job->identity.stage_dir)};
    retention_prune_showing(job, add_file, &files);
    if (files.items)
        qsort(files.items, files.count, sizeof(struct file), by_cost);
    for (size_t i = 0; files.items && i < files.count; i++) {
        if (note->files < MOST_FILES && files.items[i].size <= MOST_BYTES - note->bytes) {
            note->files++;
            note->bytes += files.items[i].size;
        } else {
            note->left_on_node++;
            u64_map_put(&limit.staying, files.items[i].key, true);
        }
    }
    free(files.items);
    return limit;
}

bool rescue_limit_leaves(const struct rescue_limit *limit, const char *path)
{
    return u64_map_get(&limit->staying, key_of(path));
}

void rescue_limit_free(struct rescue_limit *limit)
{
    u64_map_free(&limit->staying);
}
