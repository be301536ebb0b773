/* Walks and removes what a job left behind. Never follows a link or enters another file system. */
#pragma once

#include "common/error.h"

#include <stdbool.h>
#include <sys/stat.h>

enum tree_action {
    TREE_LEAVE, /* and do not look inside */
    TREE_ENTER, /* a directory */
    TREE_SKIM, /* the same, but regular files below it need not be shown, which saves a stat each */
    TREE_REMOVE, /* with all that is in it */
    TREE_STOP,   /* the whole visit */
};

typedef enum tree_action tree_visitor(void *context, const char *path, const struct stat *status);

/* Visits what is below `root`. Returns false if some of it was out of sight. */
bool tree_visit(const char *root, tree_visitor *visit, void *context);
/* Whether there is anything but directories below `root`, which may be a link, or we cannot tell.
 */
bool tree_has_files(const char *root);
/* Removes all that is in the directory, however deep or protected. */
int tree_empty(const char *path, struct error *error);
