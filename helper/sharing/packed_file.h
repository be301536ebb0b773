/*
 * The packed pieces of archives, in a nameless file in scratch. It only borrows its space, and is
 * emptied for good when the job needs that.
 */
#pragma once

#include "cache/reservation_client.h"

struct packed_file {
    struct reservation_client *space; /* NULL once nothing more is added */
    pthread_rwlock_t lock;            /* emptying it excludes all else */
    int fd;                           /* -1 once it has been emptied */
};

void packed_file_init(struct packed_file *packed, struct reservation_client *space, bool is_needed);
bool packed_file_write(struct packed_file *packed, size_t piece, const char *bytes, size_t length);
bool packed_file_read(struct packed_file *packed, size_t piece, char *bytes, size_t length);
/* The reservation client is about to end. What the packed file holds can still be read. */
void packed_file_stop_writing(struct packed_file *packed);
void packed_file_free(struct packed_file *packed);
