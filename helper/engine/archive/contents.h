/* Tells from a file's first bytes what kind of archive it is. */
#pragma once

#include <stddef.h>

enum contents {
    CONTENTS_OTHER,
    CONTENTS_TAR,
    CONTENTS_GZIP,
    CONTENTS_COMPRESSED, /* in any other way that we read */
    CONTENTS_ZIP,
    CONTENTS_EMPTY_ZIP,
};

#define GZIP_MAGIC "\x1f\x8b"
#define ZIP_ENTRY_MAGIC "PK\3\4"
#define ZIP_END_MAGIC "PK\5\6"
#define ZIP_MAGIC_SIZE 4

enum contents contents_recognise(const char *start, size_t length);
/* What a file of CONTENTS_OTHER is instead, such as "a RAR archive"; NULL if that is not known. */
const char *contents_describe_other(const char *start, size_t length);
