#include "slurm/sbatch_call.h"

#include "common/io.h"
#include "common/path.h"
#include "slurm/sbatch_table.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* The options of other schedulers that decide a job's name, tasks, place or start. */
static const struct {
    const char *prefix;
    const char *typed;
    const char *value_start;
    const char *name;
} FOREIGN[] = {
    {"#BSUB", "-J", "", "job-name"},  {"#BSUB", "-cwd", "", "chdir"},
    {"#BSUB", "-o", "", "output"},    {"#BSUB", "-e", "", "error"},
    {"#BSUB", "-q", "", "partition"}, {"#PBS", "-N", "", "job-name"},
    {"#PBS", "-J", "", "array"},      {"#PBS", "-t", "", "array"},
    {"#PBS", "-d", "", "chdir"},      {"#PBS", "-w", "", "chdir"},
    {"#PBS", "-o", "", "output"},     {"#PBS", "-e", "", "error"},
    {"#PBS", "-q", "", "partition"},  {"#PBS", "-A", "", "account"},
    {"#PBS", "-a", "", "begin"},      {"#PBS", "-v", "", "export"},
    {"#PBS", "-h", NULL, "hold"},     {"#PBS", "-W", "depend=", "dependency"},
};

static mode_t file_type(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 ? status.st_mode & S_IFMT : 0;
}

/* sbatch looks in the working directory, and then in $PATH. */
static char *find_script(const char *name)
{
    AUTO_STRINGS struct strings directories = {0};
    if (*name != '.' && *name != '/' && file_type(name) != S_IFREG)
        strings_split(&directories, getenv("PATH") ?: "", ":");
    for (size_t i = 0; i < directories.count; i++) {
        AUTO_FREE char *path = path_join(directories.items[i], name);
        if (file_type(path) == S_IFREG)
            return text_copy(path);
    }
    return text_copy(name);
}

/* With no script among the words, we would wait for one to be typed. */
static bool is_script(char *const *rest)
{
    AUTO_FREE char *path = find_script(*rest);
    return directives_is_script(path) || file_type(path) == S_IFIFO ||
           (!rest[1] && isatty(STDIN_FILENO));
}

static void translate(const char *prefix, char *const *word, struct strings *translated)
{
    for (size_t i = 0; i < COUNT_OF(FOREIGN); i++) {
        if (!text_equal(FOREIGN[i].prefix, prefix) || !text_starts(*word, FOREIGN[i].typed))
            continue;
        const char *attached = *word + strlen(FOREIGN[i].typed);
        const char *value = *attached ? attached : word[1];
        const char *start = FOREIGN[i].value_start;
        if (!start)
            strings_take(translated, text_format("--%s", FOREIGN[i].name));
        else if (value && text_starts(value, start))
            strings_take(translated,
                         text_format("--%s=%s", FOREIGN[i].name, value + strlen(start)));
    }
}

/* sbatch reads the lines of one other scheduler at most. */
static void read_foreign(struct sbatch_call *call)
{
    static const char *const PREFIXES[] = {"#BSUB", "#PBS"};
    AUTO_STRINGS struct strings translated = {0};
    bool found = false;
    for (size_t i = 0; !found && i < COUNT_OF(PREFIXES); i++) {
        struct directives directives;
        found = directives_parse_foreign(call->script.data, PREFIXES[i], &directives);
        for (size_t j = 0; j < directives.words.count; j++)
            translate(PREFIXES[i], directives.words.items + j, &translated);
        directives_free(&directives);
    }
    sbatch_words_parse(&call->foreign, translated.items, NULL);
}

static bool takes_no_script(const struct sbatch_words *line)
{
    return line->lacks_value || sbatch_words_value(line, "help") ||
           sbatch_words_value(line, "usage") || sbatch_words_value(line, "version") ||
           sbatch_words_value(line, "external");
}

static int read_script(struct sbatch_call *call, bool may_consume, struct error *error)
{
    AUTO_FREE char *path = call->path ? find_script(call->path) : NULL;
    /* These name a descriptor of sbatch's, which another process does not have. */
    bool is_stream = !path || file_type(path) != S_IFREG || text_starts(path, "/dev/fd/") ||
                     text_equal(path, "/dev/stdin") || text_starts(path, "/proc/self/");
    if (is_stream && !may_consume)
        return 0;
    if (path ? io_read_file(path, LARGEST_SCRIPT, &call->script, error) < 0
             : io_read_all(STDIN_FILENO, LARGEST_SCRIPT, &call->script) < 0 &&
                   error_system(error, "cannot read the script from standard input")) {
        buffer_free(&call->script);
        return -1;
    }
    call->is_consumed = is_stream;
    buffer_add_text(&call->script, "");
    return 0;
}

int sbatch_call_read(struct sbatch_call *call, char *const *words, bool may_consume,
                     struct error *error)
{
    *call = (struct sbatch_call){0};
    sbatch_words_parse(&call->line, words, is_script);
    if (call->line.operand < call->line.words.count)
        call->path = call->line.words.items[call->line.operand];
    const char *wrapped = sbatch_words_value(&call->line, "wrap");
    call->is_wrap = wrapped != NULL;
    if (takes_no_script(&call->line) || (wrapped && call->path))
        return 0;
    if (wrapped) {
        buffer_add_format(&call->script, "#!/bin/sh\n# From --wrap.\n\n%s\n", wrapped);
        return 0;
    }
    if (read_script(call, may_consume, error) < 0)
        return -1;
    directives_parse(buffer_text(&call->script), &call->directives);
    sbatch_words_parse(&call->in_script, call->directives.words.items, NULL);
    if (call->script.data && !sbatch_call_value(call, "ignore-pbs"))
        read_foreign(call);
    return 0;
}

const char *sbatch_call_default_name(const struct sbatch_call *call)
{
    return call->is_wrap ? "wrap" : call->path ? path_name(call->path) : "sbatch";
}

static const char *from_environment(const char *name)
{
    AUTO_STRINGS struct strings variables = {0};
    sbatch_table_variables(name, &variables);
    for (size_t i = variables.count; i-- > 0;)
        if (getenv(variables.items[i]))
            return sbatch_table_find(name)->value == VALUE_NONE ? "" : getenv(variables.items[i]);
    return NULL;
}

const char *sbatch_call_value(const struct sbatch_call *call, const char *name)
{
    return FIRST_OF(sbatch_words_value(&call->line, name), from_environment(name),
                    sbatch_words_value(&call->foreign, name),
                    sbatch_words_value(&call->in_script, name),
                    text_equal(name, "job-name") ? sbatch_call_default_name(call) : NULL);
}

char *sbatch_call_work_dir(const struct sbatch_call *call)
{
    AUTO_FREE char *here = getcwd(NULL, 0);
    return path_absolute(FIRST_OF(here, "/"), FIRST_OF(sbatch_call_value(call, "chdir"), ""));
}

void sbatch_call_stage_options(const struct sbatch_call *call, bool misspelt_too,
                               struct strings *options)
{
    const struct sbatch_words *const sources[] = {&call->in_script, &call->line};
    for (size_t i = 0; i < COUNT_OF(sources); i++)
        for (size_t j = 0; j < sources[i]->count; j++) {
            const struct sbatch_option *option = &sources[i]->options[j];
            if (text_starts(option->name, "stage-") && (option->is_known || misspelt_too))
                strings_take(options, text_format("--%s%s%s", option->name,
                                                  option->value ? "=" : "", option->value ?: ""));
        }
}

bool sbatch_call_is_malformed(const struct sbatch_call *call)
{
    const char *script = buffer_text(&call->script);
    return !text_starts(script, "#!") || strlen(script) < call->script.length ||
           (!call->is_wrap && strstr(script, "\r\n")) || call->directives.is_malformed;
}

void sbatch_call_free(struct sbatch_call *call)
{
    sbatch_words_free(&call->line);
    sbatch_words_free(&call->in_script);
    sbatch_words_free(&call->foreign);
    directives_free(&call->directives);
    buffer_free(&call->script);
}
