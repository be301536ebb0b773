/* What vanished after it was listed: tells temporary files from a source that was taken away. */
#pragma once

#include "common/error.h"
#include "common/text.h"

#include <dirent.h>
#include <sys/stat.h>

/* `path` is the source, a directory, and must outlive this. */
struct losses *losses_new(const char *path, const struct stat *status);
/* The directory `name` was found as `child` of the one that `parent` describes. */
void losses_watch(struct losses *losses, const char *name, const struct dirent *child,
                  const struct stat *parent);
/* The file or directory `name` is gone. */
void losses_add(struct losses *losses, const char *name);
/* Once all has been read: the names that may be passed over, or NULL if they may not. */
const struct strings *losses_judge(struct losses *losses, struct error *error);
void losses_free(struct losses *losses);
