#include "common/slurm/slurm_command.h"

#include "common/path.h"
#include "common/process.h"
#include "common/units.h"

#include <stdlib.h>
#include <string.h>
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
    return slurm_command_run_with(argv, NULL, deadline, output, error);
}

int slurm_command_run_with(const char *const *argv, const char *variable, double deadline,
                           struct buffer *output, struct error *error)
{
    static const char *const PASSED_ON[] = {"SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_SACK_SOCKET",
                                            "LOCALDOMAIN", "TZ"};
    AUTO_STRINGS struct strings words = {0};
    strings_take(&words, slurm_command_path(argv[0]));
    for (size_t i = 1; argv[i]; i++)
        strings_add(&words, argv[i]);
    AUTO_STRINGS struct strings environment = {0};
    /* Or a list of tasks would be cut short at 64 bytes. */
    strings_add(&environment, "SLURM_BITSTR_LEN=0");
    if (variable)
        strings_add(&environment, variable);
    for (size_t i = 0; i < COUNT_OF(PASSED_ON); i++) {
        const char *value = getenv(PASSED_ON[i]);
        if (value)
            strings_take(&environment, text_format("%s=%s", PASSED_ON[i], value));
    }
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

static void split_rows(struct slurm_table *table, size_t columns, const char *mark)
{
    struct slurm_row row = {0};
    size_t column = 0;
    for (char *at = table->output.data, *end;
         at && (end = memmem(at, table->output.length - (size_t)(at - table->output.data), mark,
                             strlen(mark)));
         at = end + strlen(mark)) {
        *end = '\0';
        at += column == 0 && *at == '\n';
        row.cells[column] = text_equal(at, "(null)") ? "" : at;
        if (++column == columns) {
            *ARRAY_APPEND(table->rows, table->count) = row;
            column = 0;
        }
    }
}

int slurm_table_read(struct slurm_table *table, const char *const *argv, const char *columns,
                     double deadline, struct error *error)
{
    /* A comment or a path can hold any character, so each cell ends in a mark nobody can foresee.
     */
    char mark[18];
    text_random(mark, sizeof(mark));
    mark[0] = '@';
    AUTO_STRINGS struct strings names = {0};
    AUTO_STRINGS struct strings words = {0};
    strings_split(&names, columns, ",");
    for (size_t i = 0; argv[i]; i++)
        strings_add(&words, argv[i]);
    if (text_equal(argv[0], "sacct")) {
        strings_take(&words, text_format("-npo%s", columns));
        strings_take(&words, text_format("--delimiter=%s", mark));
    } else {
        AUTO_FREE char *separator = text_format(":%s,", mark);
        AUTO_FREE char *format = strings_join(&names, separator);
        strings_take(&words, text_format("-hO%s:%s", format, mark));
    }
    slurm_table_free(table);
    if (slurm_command_run((const char *const *)words.items, deadline, &table->output, error) < 0)
        return -1;
    split_rows(table, names.count, mark);
    return 0;
}

size_t slurm_table_read_job(struct slurm_table *table, const char *job, const char *columns,
                            double deadline)
{
    struct error ignored;
    slurm_table_read(table, (const char *[]){"squeue", "--states=all", "-j", job, NULL}, columns,
                     deadline, &ignored);
    return table->count;
}

void slurm_table_free(struct slurm_table *table)
{
    free(table->rows);
    buffer_free(&table->output);
    *table = (struct slurm_table){0};
}
