/*
 * The packed pieces of archives, in a nameless file in scratch. It only borrows its space, and is
 * emptied for good when the job needs that.
 */
#pragma once

#include "cache/reservation_client.h"

struct spool {
    struct reservation_client *space; /* NULL once nothing more is added */
    pthread_rwlock_t lock;            /* emptying it excludes all else */
    int fd;                           /* -1 once it has been emptied */
};

void spool_init(struct spool *spool, struct reservation_client *space, bool is_needed);
bool spool_write(struct spool *spool, size_t piece, const char *bytes, size_t length);
bool spool_read(struct spool *spool, size_t piece, char *bytes, size_t length);
/* The reservation client is about to end. What the spool holds can still be read. */
void spool_stop_writing(struct spool *spool);
void spool_free(struct spool *spool);
