/*
 * reader PATTERN THREADS DIRECTORY [MOST_FILES]
 * Reads the files below DIRECTORY as a job would, and prints a sum of their bytes and the time on
 * the monotonic clock. PATTERN is ordered, shuffled, mapped or random.
 */
#include "common/clock.h"
#include "common/io.h"
#include "common/units.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#define READ_SIZE MIB
#define RANDOM_READS 1000
#define RANDOM_SIZE (64 * KIB)
#define TENSOR_SIZE (16 * MIB)
#define MOST_THREADS 64

static const char *pattern;
static struct strings files;
static size_t piece_count;
static size_t *order;
static atomic_size_t next_piece;
static _Atomic uint64_t total;
static uint64_t first_size;
static const char *mapping;

static void check(bool is_good, const char *what)
{
    if (is_good)
        return;
    perror(what);
    exit(EXIT_FAILURE);
}

static void find_files(const char *directory)
{
    struct dirent **children;
    int count = scandir(directory, &children, NULL, alphasort);
    check(count >= 0, directory);
    for (int i = 0; i < count; i++) {
        AUTO_FREE char *path = text_format("%s/%s", directory, children[i]->d_name);
        if (*children[i]->d_name != '.' && children[i]->d_type == DT_DIR)
            find_files(path);
        else if (*children[i]->d_name != '.')
            strings_add(&files, path);
        free(children[i]);
    }
    free(children);
}

/* One word of each cache line, weighted by its place. */
static void add(const char *bytes, size_t length, uint64_t place)
{
    uint64_t sum = length;
    for (size_t at = 0; at + sizeof(uint64_t) <= length; at += 64) {
        uint64_t word;
        memcpy(&word, bytes + at, sizeof(word));
        sum += word * (place + at + 1);
    }
    total += sum;
}

static void read_file(const char *path, uint64_t offset, uint64_t most, char *bytes)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY);
    check(fd >= 0, path);
    for (ssize_t count = 1; most > 0 && count > 0;
         offset += (uint64_t)count, most -= (uint64_t)count) {
        count = io_read_at(fd, bytes, MIN(most, READ_SIZE), offset);
        check(count >= 0, path);
        add(bytes, (size_t)count, offset);
    }
}

static void *work(void *unused)
{
    AUTO_FREE char *bytes = memory_new(READ_SIZE);
    for (size_t i; (i = next_piece++) < piece_count;) {
        uint64_t start = order[i] * TENSOR_SIZE;
        if (mapping)
            add(mapping + start, MIN(TENSOR_SIZE, first_size - start), start);
        else if (text_equal(pattern, "random"))
            read_file(files.items[0], text_hash(&i, sizeof(i), 0) % (first_size - RANDOM_SIZE),
                      RANDOM_SIZE, bytes);
        else
            read_file(files.items[order[i]], 0, UINT64_MAX, bytes);
    }
    return unused;
}

static void choose_order(size_t most)
{
    AUTO_CLOSE int fd = -1;
    piece_count = MIN(files.count, most);
    if (text_equal(pattern, "mapped") || text_equal(pattern, "random")) {
        check((fd = open(files.items[0], O_RDONLY)) >= 0, files.items[0]);
        first_size = (uint64_t)lseek(fd, 0, SEEK_END);
        piece_count = RANDOM_READS;
    }
    if (text_equal(pattern, "mapped")) {
        mapping = mmap(NULL, first_size, PROT_READ, MAP_PRIVATE, fd, 0);
        check(mapping != MAP_FAILED, "mmap");
        piece_count = howmany(first_size, TENSOR_SIZE);
    }
    order = memory_new(piece_count * sizeof(*order));
    /* A model's tensors are loaded layer by layer, which is not their order in the file. */
    for (size_t i = 0; i < piece_count; i++) {
        size_t other = text_equal(pattern, "ordered") ? i : text_hash(&i, sizeof(i), 1) % (i + 1);
        order[i] = order[other];
        order[other] = i;
    }
}

int main(int count, char **words)
{
    if (count < 4)
        return EXIT_FAILURE;
    pattern = words[1];
    size_t thread_count = MIN(strtoul(words[2], NULL, 10), MOST_THREADS);
    /* Another program's mount may be on its way. */
    for (find_files(words[3]); files.count == 0; find_files(words[3]))
        clock_sleep(0.002);
    choose_order(count > 4 ? strtoul(words[4], NULL, 10) : SIZE_MAX);
    pthread_t threads[MOST_THREADS];
    for (size_t i = 0; i < thread_count; i++)
        check(pthread_create(&threads[i], NULL, work, NULL) == 0, "pthread_create");
    for (size_t i = 0; i < thread_count; i++)
        pthread_join(threads[i], NULL);
    printf("%" PRIu64 " %.6f\n", (uint64_t)total, clock_monotonic());
    return EXIT_SUCCESS;
}
