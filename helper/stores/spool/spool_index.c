#include "stores/spool/spool_index.h"

#include "common/clock.h"
#include "common/io.h"
#include "common/path.h"
#include "config/json.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#define PLACE_FORMAT "%016" PRIx64 "/"
#define PLACE_LENGTH 17

static uint64_t hash_of(const char *text, uint64_t seed)
{
    return text_hash(text, strlen(text), seed);
}

uint64_t spool_index_place(const struct location *location, const struct store *store)
{
    return hash_of(location->bucket,
                   hash_of(FIRST_OF(store->endpoint, store->account, ""), location->scheme));
}

char *spool_index_key(uint64_t place, enum scheme scheme, const char *key)
{
    return location_can(&(struct location){scheme}, SCHEME_KEEPS_URL)
               ? text_format(PLACE_FORMAT "%016" PRIx64, place, hash_of(key, 0))
               : text_format(PLACE_FORMAT "%s", place, key);
}

const char *spool_index_plain_key(const struct spool_entry *entry)
{
    return entry->key + PLACE_LENGTH;
}

/* It starts with a line break too, so that one which a full disk has cut short spoils no other. */
void spool_index_format(const struct spool_entry *entry, struct buffer *lines)
{
    AUTO_JSON struct json_object *json = json_object_new_object();
    json_set_text(json, "key", entry->key);
    json_set_number(json, "size", entry->size);
    json_set_number(json, "modified", (uint64_t)MAX(entry->modified, 0));
    json_set_text(json, "version", entry->version);
    json_set_text(json, "file", entry->file);
    json_set_text(json, "rule", entry->rule);
    json_set_text(json, "writer", entry->attempt_id);
    json_set_number(json, "sequence", entry->sequence);
    json_set_flag(json, "removed", entry->is_removed);
    buffer_add_format(lines, "\n%s\n", json_line(json));
}

struct spool_index *spool_index_new(const char *task)
{
    struct spool_index *index = memory_new(sizeof(*index));
    AUTO_FREE char *tasks = path_parent(task);
    *index = (struct spool_index){text_copy(task), path_parent(tasks), PTHREAD_MUTEX_INITIALIZER,
                                  .own_fd = -1};
    text_random(index->own_name, sizeof(index->own_name));
    return index;
}

const struct spool_entry *spool_index_find(const struct spool_index *index, const char *key)
{
    uint64_t number = u64_map_get(&index->numbers, hash_of(key, 0));
    return number ? &index->entries[number - 1] : NULL;
}

static void free_texts(const struct spool_entry *entry)
{
    free(entry->key);
    free(entry->version);
    free(entry->file);
    free(entry->rule);
    free(entry->attempt_id);
}

static void add(struct spool_index *index, const struct spool_entry *entry)
{
    struct spool_entry *slot = (struct spool_entry *)spool_index_find(index, entry->key);
    if (!slot) {
        slot = ARRAY_APPEND(index->entries, index->count);
        u64_map_put(&index->numbers, hash_of(entry->key, 0), index->count);
        free(index->sorted);
        index->sorted = NULL;
    }
    if (!entry->rule)
        text_replace(&slot->fetched_version, text_copy(entry->version));
    index->sequence = MAX(index->sequence, entry->sequence);
    if (entry->sequence < slot->sequence)
        return;
    free_texts(slot);
    *slot = (struct spool_entry){text_copy(entry->key),
                                 entry->size,
                                 entry->modified,
                                 text_copy(FIRST_OF(entry->version, "")),
                                 text_copy(entry->file),
                                 text_copy(entry->rule),
                                 text_copy(entry->attempt_id),
                                 entry->sequence,
                                 entry->is_removed,
                                 slot->fetched_version};
}

/* A line that is no record was cut short, and so was never reported as done. */
static void add_line(struct spool_index *index, const char *line)
{
    AUTO_JSON struct json_object *json = json_parse(line, "a record", &(struct error){0});
    const char *key = json_text(json, "key");
    if (key && strlen(key) >= PLACE_LENGTH)
        add(index,
            &(struct spool_entry){
                (char *)key, json_number(json, "size"), (int64_t)json_number(json, "modified"),
                (char *)json_text(json, "version"), (char *)json_text(json, "file"),
                (char *)json_text(json, "rule"), (char *)json_text(json, "writer"),
                json_number(json, "sequence"), json_flag(json, "removed")});
}

static int read_records(struct spool_index *index, const char *path, struct error *error)
{
    uint64_t offset = u64_map_get(&index->read_up_to, hash_of(path, 0));
    FILE *stream = fopen(path, "re");
    if (!stream)
        return error_system(error, "cannot read %s", path);
    AUTO_FREE char *line = NULL;
    size_t capacity = 0;
    bool failed = fseeko(stream, (off_t)offset, SEEK_SET) < 0;
    for (ssize_t length;
         !failed && (length = getline(&line, &capacity, stream)) > 0 && line[length - 1] == '\n';
         offset += (uint64_t)length)
        if (length > 1)
            add_line(index, line);
    int result = failed || ferror(stream) ? error_system(error, "cannot read %s", path) : 0;
    fclose(stream);
    u64_map_put(&index->read_up_to, hash_of(path, 0), offset);
    return result;
}

int spool_index_refresh(struct spool_index *index, struct error *error)
{
    AUTO_FREE char *directory = path_join(index->task, SPOOL_RECORDS);
    if (access(directory, R_OK) < 0) {
        error_system(error, "cannot read the spool %s", index->task);
        error->kind = ERROR_FAILED;
        return -1;
    }
    AUTO_STRINGS struct strings names = {0};
    io_list_directory(directory, &names);
    int result = 0;
    pthread_mutex_lock(&index->lock);
    for (size_t i = 0; result == 0 && i < names.count; i++) {
        AUTO_FREE char *path = path_join(directory, names.items[i]);
        if (!text_equal(names.items[i], index->own_name) &&
            (result = read_records(index, path, error)) < 0)
            error->kind = ERROR_FAILED;
    }
    pthread_mutex_unlock(&index->lock);
    return result;
}

int spool_index_record(struct spool_index *index, struct spool_entry entry, struct error *error)
{
    AUTO_FREE char *path = text_format("%s/" SPOOL_RECORDS "/%s", index->task, index->own_name);
    AUTO_BUFFER struct buffer line = {0};
    pthread_mutex_lock(&index->lock);
    if (index->own_fd < 0)
        index->own_fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    int fd = index->own_fd;
    entry.sequence = MAX(clock_nanoseconds(), index->sequence + 1);
    spool_index_format(&entry, &line);
    int result = fd < 0 || io_write(fd, line.data, line.length) < 0
                     ? error_system(error, "cannot write %s", path)
                     : 0;
    const struct spool_entry *before = spool_index_find(index, entry.key);
    AUTO_FREE char *superseded =
        before && before->rule && before->file && !text_equal(before->file, entry.file)
            ? path_join(index->submission, before->file)
            : NULL;
    if (result == 0)
        add(index, &entry);
    pthread_mutex_unlock(&index->lock);
    if (result == 0 && fdatasync(fd) < 0 && errno != EINVAL)
        return error_system(error, "cannot write %s", path);
    if (result == 0 && superseded)
        unlink(superseded);
    return result;
}

static int by_key(const void *left, const void *right, void *entries)
{
    const struct spool_entry *all = entries;
    return strcmp(all[*(const size_t *)left].key, all[*(const size_t *)right].key);
}

const struct spool_entry *spool_index_first_from(struct spool_index *index, const char *key)
{
    if (!index->sorted) {
        index->sorted = memory_new(index->count * sizeof(*index->sorted));
        for (size_t i = 0; i < index->count; i++)
            index->sorted[i] = i;
        qsort_r(index->sorted, index->count, sizeof(*index->sorted), by_key, index->entries);
    }
    size_t low = 0;
    for (size_t high = index->count; low < high;) {
        size_t middle = (low + high) / 2;
        if (strcmp(index->entries[index->sorted[middle]].key, key) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    while (low < index->count && index->entries[index->sorted[low]].is_removed)
        low++;
    return low < index->count ? &index->entries[index->sorted[low]] : NULL;
}

void spool_index_free(struct spool_index *index)
{
    if (!index)
        return;
    for (size_t i = 0; i < index->count; i++) {
        free_texts(&index->entries[i]);
        free(index->entries[i].fetched_version);
    }
    free(index->entries);
    free(index->sorted);
    free(index->task);
    free(index->submission);
    u64_map_free(&index->numbers);
    u64_map_free(&index->read_up_to);
    io_close(&index->own_fd);
    free(index);
}
