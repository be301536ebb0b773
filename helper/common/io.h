/* Whole reads and writes on descriptors and small files. */
#pragma once

#include "common/error.h"
#include "common/text.h"

#include <sys/types.h>

#define AUTO_CLOSE __attribute__((cleanup(io_close)))

/* These return -1 with errno set. */
int io_write(int fd, const void *bytes, size_t length);
int io_write_at(int fd, const void *bytes, size_t length, uint64_t offset);
/* Short only at the end of the file. */
ssize_t io_read_at(int fd, void *bytes, size_t length, uint64_t offset);
/* Reads to the end; fails with EFBIG past `limit`. */
int io_read_all(int fd, size_t limit, struct buffer *into);

int io_read_file(const char *path, size_t limit, struct buffer *into, struct error *error);
/* The same, but refuses what could block, such as a FIFO. */
int io_read_regular_file(const char *path, size_t limit, struct buffer *into, struct error *error);
/* Replaces `path` in one step with a file that only its owner can read. */
int io_save_file(const char *path, const void *bytes, size_t length, struct error *error);

/* The same, so that after a power cut `path` is either the old file or the new. */
int io_save_file_synced(const char *path, const void *bytes, size_t length, struct error *error);
/* Adds the names in a directory that do not start with a dot. One that cannot be read has none. */
void io_list_directory(const char *path, struct strings *names);

/* Closes *fd if it is open, sets it to -1 and keeps errno. */
void io_close(int *fd);
/* Closes every descriptor from `first` on. */
void io_close_from(int first);
