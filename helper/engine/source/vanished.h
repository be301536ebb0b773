/* What vanished after it was listed: tells temporary files from a source that was taken away. */
#pragma once

#include "common/error.h"
#include "common/text.h"

#include <dirent.h>
#include <sys/stat.h>

/* `path` is the source, a directory, and must outlive this. */
struct vanished *vanished_new(const char *path, const struct stat *status);
/* The directory `name` was found as `child` of the one that `parent` describes. */
void vanished_watch(struct vanished *vanished, const char *name, const struct dirent *child,
                    const struct stat *parent);
/* The file or directory `name` is gone. */
void vanished_add(struct vanished *vanished, const char *name);
/* Once all has been read: the names that may be passed over, or NULL if they may not. */
const struct strings *vanished_judge(struct vanished *vanished, struct error *error);
void vanished_free(struct vanished *vanished);
