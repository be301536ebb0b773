/* What the fuzz targets share. A target takes any bytes, and aborts if a property does not hold. */
#pragma once

#include "common/error.h"
#include "common/text.h"
#include "common/units.h"

#include <stdlib.h>
#include <string.h>

/* Each has a function fuzz_NAME, and its kept inputs in inputs/NAME/. */
#define FUZZ_TARGETS(X)                                                                            \
    X(archive)                                                                                     \
    X(audit)                                                                                       \
    X(aws_config)                                                                                  \
    X(batch)                                                                                       \
    X(dialogue)                                                                                    \
    X(file_list)                                                                                   \
    X(frame)                                                                                       \
    X(ftp)                                                                                         \
    X(glob)                                                                                        \
    X(job)                                                                                         \
    X(journal)                                                                                     \
    X(listing)                                                                                     \
    X(mount_listing)                                                                               \
    X(mount_record)                                                                                \
    X(netrc)                                                                                       \
    X(pattern)                                                                                     \
    X(plan)                                                                                        \
    X(record)                                                                                      \
    X(reply)                                                                                       \
    X(request)                                                                                     \
    X(rerun)                                                                                       \
    X(rule)                                                                                        \
    X(script)                                                                                      \
    X(settings)                                                                                    \
    X(sheet)                                                                                       \
    X(spool)                                                                                       \
    X(stage_file)                                                                                  \
    X(store_config)

/* `input` has a NUL after its last byte, and may have others before. */
#define DECLARE_TARGET(name) void fuzz_##name(const struct buffer *input);
FUZZ_TARGETS(DECLARE_TARGET)

#define REQUIRE(property) ((property) ? (void)0 : fuzz_fail(__FILE__, __LINE__, #property))
_Noreturn void fuzz_fail(const char *file, int line, const char *property);

/* Moves to a new directory, which is also the home, and empties the environment. */
void fuzz_begin(void);
void fuzz_run(const char *target, const void *bytes, size_t length);

/* What follows the first line of `input`, which `line` receives. */
struct buffer fuzz_split_line(const struct buffer *input, char **line);
void fuzz_write_file(const char *path, const struct buffer *content);
