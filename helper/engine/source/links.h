/* Decides what a symbolic link within a source becomes, so that it still leads to its data. */
#pragma once

#include "engine/transfer/active.h"

enum link_form {
    LINK_AS_LINK,
    LINK_AS_FILE,
    LINK_AS_TREE,
    LINK_LEFT_OUT, /* the target is a store, and there is nothing to send in its place */
    LINK_VANISHED,
};

struct link_plan {
    enum link_form form;
    char *text;         /* of LINK_AS_LINK; the caller frees it */
    const char *reason; /* for LINK_LEFT_OUT */
    struct stat status; /* of the link if it stays one, else of what it leads to */
};

/* Touches no file until a link is met. */
struct links *links_new(struct active_transfer *active);
/* `name` is below the route's source, and `status` is the link's own. */
int links_plan(struct links *links, const char *name, const struct stat *status,
               struct link_plan *plan, struct error *error);
/* Whether the link `name` goes as the directory that it leads to. */
bool links_is_tree(struct links *links, const char *name);
void links_free(struct links *links);
