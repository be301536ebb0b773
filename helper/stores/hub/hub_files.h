/* What is known of the files of one commit, so that fetching one takes no second request. */
#pragma once

#include "stores/store.h"

#include <pthread.h>

struct hub_file {
    char *key;
    uint64_t size;
    char *version; /* a digest; see hub_reply.h */
    /* Held from the first request until its reply begins, so that ranges share one redirect. */
    pthread_mutex_t first_request;
    atomic_bool has_answered;
};

struct hub_files {
    pthread_mutex_t lock;
    void *tree;
};

/* These two work from any thread. A file lives as long as the set, and the first added stays. */
struct hub_file *hub_files_add(struct hub_files *files, const struct listed *listed);
struct hub_file *hub_files_find(struct hub_files *files, const char *key);
void hub_files_free(struct hub_files *files);
