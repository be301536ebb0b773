/* Tells a log, which programs append to and people follow, from other files. */
#pragma once

#include <stdbool.h>

/* Whether its start could be text, with or without a whole line. */
bool log_file_is_text(const char *path);
/* By its start, which is lines of text, or by the name that TensorBoard gives its events. */
bool log_file_seems_one(const char *path);
/* Such as train.log, job.err or log.txt. */
bool log_file_has_name_of_one(const char *path);
