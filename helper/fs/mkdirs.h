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
    bool is_provisional;
    bool replaces_link;
    bool knows_acl;
    bool has_default_acl;
    bool mode_is_from_acl; /* and not from its source */
    bool has_source_attributes;
    bool was_read_only; /* and must be so again */
    mode_t mode;        /* these two are those of the source directory */
    struct timespec times[2];
};

struct mkdirs {
    pthread_mutex_t lock;
    void *tree;
    struct directory **all;
    size_t count;
    bool heeds_acls;
};

void mkdirs_init(struct mkdirs *directories);
/* The user named `path`, so links on the way to it are theirs to follow. */
void mkdirs_trust(struct mkdirs *directories, const char *path);
void mkdirs_set_source_attributes(struct mkdirs *directories, const char *path,
                                  const struct stat *source);
/* Lets us write in our own read-only directory, if that is what `path` is. */
void mkdirs_make_writable(struct mkdirs *directories, const char *path);
bool mkdirs_were_created(struct mkdirs *directories, const char *path);
bool mkdirs_have_source_attributes(struct mkdirs *directories, const char *path);
/* `path` stands for a link in the source, and so may take the place of one. */
void mkdirs_replace_link(struct mkdirs *directories, const char *path);
/* `path` exists. Asks the file system once, and not at all for one that we made. */
bool mkdirs_have_default_acl(struct mkdirs *directories, const char *path);
/* `path` lies below a trusted one. */
int mkdirs_ensure(struct mkdirs *directories, const char *path, struct error *error);
/* It may have come from damaged bytes, so it is removed unless it is asked for again. */
void mkdirs_mark_provisional(struct mkdirs *directories, const char *path);
/* Once all else has been written. */
void mkdirs_remove_provisional(struct mkdirs *directories);
void mkdirs_free(struct mkdirs *directories);
