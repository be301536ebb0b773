#include "stand_in_bucket.h"

#include "common/io.h"
#include "common/path.h"
#include "net/checksum.h"

#include <fcntl.h>
#include <fts.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>

#define KEYS_PER_DIRECTORY 1000
/* As on AWS, where a large object has come in parts and its ETag is no MD5 of it. */
#define LARGEST_WITH_MD5 (64 << 20)

static pthread_rwlock_t lock = PTHREAD_RWLOCK_INITIALIZER;
static struct stored **objects; /* sorted */
static size_t count;

static size_t first_from(const char *key)
{
    size_t low = 0;
    for (size_t high = count; low < high;) {
        size_t middle = (low + high) / 2;
        if (strcmp(objects[middle]->key, key) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

void bucket_put(struct stored *object)
{
    pthread_rwlock_wrlock(&lock);
    size_t at = first_from(object->key);
    if (at == count || !text_equal(objects[at]->key, object->key)) {
        (void)ARRAY_APPEND(objects, count);
        memmove(objects + at + 1, objects + at, (count - 1 - at) * sizeof(struct stored *));
    }
    objects[at] = object;
    pthread_rwlock_unlock(&lock);
}

const struct stored *bucket_find(const char *key)
{
    pthread_rwlock_rdlock(&lock);
    size_t at = first_from(key);
    const struct stored *found =
        at < count && text_equal(objects[at]->key, key) ? objects[at] : NULL;
    pthread_rwlock_unlock(&lock);
    return found;
}

/* The benchmark's names need no escaping. A token is the name that the next page starts after. */
void bucket_list(const char *prefix, const char *after, bool by_directory, size_t most,
                 struct buffer *xml)
{
    AUTO_FREE char *last = text_copy(after);
    size_t listed = 0;
    buffer_add_text(xml, "<ListBucketResult>");
    pthread_rwlock_rdlock(&lock);
    size_t at = first_from(strcmp(after, prefix) > 0 ? after : prefix);
    at += at < count && text_equal(objects[at]->key, after);
    for (; at < count && text_starts(objects[at]->key, prefix) && listed < most; listed++) {
        const struct stored *object = objects[at++];
        const char *slash = by_directory ? strchr(object->key + strlen(prefix), '/') : NULL;
        if (slash) {
            int length = (int)(slash - object->key);
            buffer_add_format(xml, "<CommonPrefixes><Prefix>%.*s/</Prefix></CommonPrefixes>",
                              length, object->key);
            text_replace(&last, text_format("%.*s/~", length, object->key));
            at = first_from(last);
            continue;
        }
        char entry[1024];
        snprintf(entry, sizeof(entry),
                 "<Contents><Key>%s</Key><LastModified>2027-01-01T00:00:00.000Z</LastModified>"
                 "<ETag>%s</ETag><Size>%" PRIu64
                 "</Size><StorageClass>STANDARD</StorageClass></Contents>",
                 object->key, object->etag, object->size);
        buffer_add_text(xml, entry);
        text_replace(&last, text_copy(object->key));
    }
    bool truncated = at < count && text_starts(objects[at]->key, prefix);
    pthread_rwlock_unlock(&lock);
    if (truncated)
        buffer_add_format(xml, "<NextContinuationToken>%s</NextContinuationToken>", last);
    buffer_add_format(xml,
                      "<KeyCount>%zu</KeyCount><IsTruncated>%s</IsTruncated></ListBucketResult>",
                      listed, truncated ? "true" : "false");
}

static void set_etag(struct stored *object, struct checksum md5, uint64_t parts)
{
    AUTO_BUFFER struct buffer etag = {0};
    buffer_add_hex(&etag, md5.bytes, checksum_size(CHECKSUM_MD5));
    if (parts > 0)
        buffer_add_format(&etag, "-%" PRIu64, parts);
    snprintf(object->etag, sizeof(object->etag), "\"%s\"", etag.data);
}

static struct checksum md5_of_parts(const struct stored *object)
{
    struct hasher hasher;
    hasher_start(&hasher, CHECKSUM_MD5);
    for (uint64_t at = 0; at < object->size; at += object->part_size) {
        struct checksum part = checksum_of(CHECKSUM_MD5, object->bytes + at,
                                           MIN(object->part_size, object->size - at));
        hasher_add(&hasher, part.bytes, checksum_size(CHECKSUM_MD5));
    }
    return hasher_finish(&hasher);
}

static struct stored *load_file(const char *path, uint64_t size, char *key, uint64_t part_size)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY);
    struct stored *object = memory_new(sizeof(*object));
    *object = (struct stored){
        key, size, size ? mmap(NULL, size, PROT_READ, MAP_SHARED | MAP_POPULATE, fd, 0) : ""};
    object->part_size = part_size;
    if (size <= (part_size ?: LARGEST_WITH_MD5))
        set_etag(object, checksum_of(CHECKSUM_MD5, object->bytes, size), 0);
    else if (part_size)
        set_etag(object, md5_of_parts(object), howmany(size, part_size));
    else
        set_etag(object, checksum_of(CHECKSUM_MD5, object->bytes, 1), 128);
    if (part_size)
        return object;
    struct checksum crc = checksum_of(CHECKSUM_CRC64NVME, object->bytes, size);
    text_fit(object->crc64, sizeof(object->crc64), checksum_base64(&crc).text);
    return object;
}

void bucket_load(const char *directory, const char *prefix, uint64_t part_size)
{
    FTS *walk = memory_checked(
        fts_open((char *[]){(char *)directory, NULL}, FTS_PHYSICAL | FTS_NOCHDIR, NULL));
    for (const FTSENT *entry; (entry = fts_read(walk));)
        if (entry->fts_info == FTS_F)
            bucket_put(load_file(entry->fts_path, (uint64_t)entry->fts_statp->st_size,
                                 path_join(prefix, path_below(directory, entry->fts_path)),
                                 part_size));
    fts_close(walk);
}

void bucket_fill(const char *prefix, uint64_t total)
{
    for (uint64_t i = 0; i < total; i++) {
        struct stored *object = memory_new(sizeof(*object));
        *object = (struct stored){
            text_format("%s%05" PRIu64 "/%07" PRIu64, prefix, i / KEYS_PER_DIRECTORY, i), 0, "",
            "\"d41d8cd98f00b204e9800998ecf8427e\"", "AAAAAAAAAAA="};
        bucket_put(object);
    }
}

void bucket_take(const char *prefix, struct buffer *lines)
{
    pthread_rwlock_wrlock(&lock);
    size_t kept = first_from(prefix);
    for (size_t at = kept; at < count; at++) {
        const struct stored *object = objects[at];
        if (object->bytes || !text_starts(object->key, prefix)) {
            objects[kept++] = objects[at];
            continue;
        }
        buffer_add_text(lines, object->key + strlen(prefix));
        for (size_t i = 0; i < object->piece_count; i++)
            buffer_add_format(lines, " %" PRIu64 " %" PRIu32, object->pieces[i].size,
                              object->pieces[i].crc32);
        buffer_add_char(lines, '\n');
    }
    count = kept;
    pthread_rwlock_unlock(&lock);
}
