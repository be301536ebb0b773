/* Learns a directory's names when they are needed: a page at a time, or one name alone. */
#pragma once

#include "mount/mount.h"

/* Each wakes the requests that wait for the directory, or fails them. */
void names_load_page(struct mount *mount, struct node *directory, enum priority priority);
void names_look_up(struct mount *mount, struct node *directory, const char *name);
