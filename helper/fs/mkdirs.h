/* The directories of a target on a file system: made on demand, and never through a link. */
#pragma once

#include "common/error.h"

#include <pthread.h>
#include <stdbool.h>
#include <sys/stat.h>

struct directory {
    char *path;
    bool verified; /* it exists, and is no link */
    bool created;
    bool touched; /* its entries have changed */
    bool doubted;
    bool replaces_link;
    bool knows_acl;
    bool has_default_acl;
    bool mode_is_from_acl; /* and not from its model */
    bool has_model;
    mode_t mode; /* these two are its model's, the directory that it copies */
    struct timespec times[2];
};

struct directories {
    pthread_mutex_t lock;
    void *tree;
    struct directory **all;
    size_t count;
    bool heeds_acls;
};

void directories_init(struct directories *directories);
/* The user named `path`, so links on the way to it are theirs to follow. */
void directories_trust(struct directories *directories, const char *path);
void directories_model(struct directories *directories, const char *path, const struct stat *model);
bool directories_were_created(struct directories *directories, const char *path);
bool directories_have_model(struct directories *directories, const char *path);
/* `path` stands for a link in the source, and so may take the place of one. */
void directories_replace_link(struct directories *directories, const char *path);
/* `path` exists. Asks the file system once, and not at all for one that we made. */
bool directories_have_default_acl(struct directories *directories, const char *path);
/* `path` lies below a trusted one. */
int directories_ensure(struct directories *directories, const char *path, struct error *error);
/* It may have come from damaged bytes, so it is dropped unless it is asked for again. */
void directories_doubt(struct directories *directories, const char *path);
/* Once all else has been written. */
void directories_drop_doubted(struct directories *directories);
void directories_free(struct directories *directories);
