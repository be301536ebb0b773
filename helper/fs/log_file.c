#include "fs/log_file.h"

#include "common/io.h"
#include "common/path.h"
#include "common/units.h"

#include <fcntl.h>
#include <string.h>

static bool starts_with_text(const char *path, bool needs_line)
{
    char start[4 * KIB + 1] = "";
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    ssize_t count = fd < 0 ? -1 : io_read_at(fd, start, sizeof(start) - 1, 0);
    /* A progress bar has only carriage returns. */
    return count > 0 && strlen(start) == (size_t)count && (!needs_line || strpbrk(start, "\r\n"));
}

bool log_file_is_text(const char *path)
{
    return starts_with_text(path, false);
}

bool log_file_seems_one(const char *path)
{
    return strstr(path_name(path), "tfevents") ||
           starts_with_text(path, !log_file_has_name_of_one(path));
}

bool log_file_has_name_of_one(const char *path)
{
    static const char *const ENDINGS[] = {".log", ".out", ".err", "log.txt", "stdout", "stderr"};
    const char *name = path_name(path);
    for (size_t i = 0; i < COUNT_OF(ENDINGS); i++)
        if (text_ends(name, ENDINGS[i]))
            return true;
    return text_equal(name, "log") || text_starts(name, "log.");
}
