#include "common/slurm_command.h"

#include "common/path.h"
#include "common/process.h"
#include "common/units.h"

#include <stdlib.h>
#include <unistd.h>

char *slurm_command_path(const char *name)
{
    char *path = path_join(*name == '/' ? "" : SLURM_BINDIR, name);
    if (access(path, X_OK) == 0 || geteuid() == 0)
        return path;

    /* A helper built without Slurm at hand finds it as its user would. Root never does. */
    AUTO_STRINGS struct strings directories = {0};
    const char *search = getenv("PATH");
    strings_split(&directories, search ? search : "", ":");
    for (size_t i = 0; i < directories.count && access(path, X_OK) < 0; i++)
        if (*directories.items[i] == '/')
            text_replace(&path, path_join(directories.items[i], name));
    return path;
}

int slurm_command_run(const char *const *argv, double deadline, struct buffer *output,
                      struct error *error)
{
    AUTO_STRINGS struct strings words = {0};
    strings_take(&words, slurm_command_path(argv[0]));
    for (size_t i = 1; argv[i]; i++)
        strings_add(&words, argv[i]);
    AUTO_STRINGS struct strings environment = {0};
    /* Or a list of tasks would be cut short at 64 bytes. */
    strings_add(&environment, "SLURM_BITSTR_LEN=0");
    for (char **variable = environ; *variable; variable++)
        if (text_starts(*variable, "SLURM_CONF=") || text_starts(*variable, "TZ="))
            strings_add(&environment, *variable);
    struct command command = {.argv = words.items,
                              .environment = environment.items,
                              .deadline = deadline,
                              .output_limit = 1024 * MIB};
    int status = process_run(&command, output, error);
    if (status > 0)
        return error_set_kind(error, ERROR_TRANSIENT, "%s exited with status %d", argv[0], status);
    if (text_ends(buffer_text(output), "\n"))
        buffer_truncate(output, output->length - 1);
    return status;
}
