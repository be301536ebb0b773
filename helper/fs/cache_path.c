#include "fs/cache_path.h"

#include "common/path.h"
#include "common/plugin_protocol.h"
#include "common/text.h"

#include <unistd.h>

char *cache_path_private(const char *root)
{
    return text_format("%s/" CACHE_PATH_PRIVATE_NAME "%u", root, getuid());
}

char *cache_path_of_job(const char *directory, bool has_plugin)
{
    AUTO_FREE char *parent = path_parent(directory);
    AUTO_FREE char *scratch = path_parent(parent);
    return has_plugin ? text_format("%s/" SCRATCH_CACHE "/%u", scratch, getuid())
                      : cache_path_private(parent);
}

bool cache_path_holds(const char *stage_dir, const char *path)
{
    AUTO_FREE char *directory = path_parent(stage_dir);
    AUTO_FREE char *with_plugin = cache_path_of_job(directory, true);
    AUTO_FREE char *without = cache_path_of_job(directory, false);
    return path_below(with_plugin, path) || path_below(without, path);
}
