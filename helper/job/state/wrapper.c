#include "job/state/wrapper.h"

#include "common/io.h"
#include "common/path.h"
#include "config/json.h"
#include "job/state/plan_codec.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define MARK "sstage-job-1 "
#define SCRIPT_NAME "slurm_script"
#define BLANKS " \t"
/* Before Linux 5.1, a #! line is cut at 127 bytes. */
#define LONGEST_INTERPRETER (127 - strlen("#! batch\n"))

/* The script up to its first command. Words that stay keep their quotes. */
static void add_head(const struct sbatch_call *call, const struct strings *dropped,
                     struct buffer *head)
{
    const struct directives *directives = &call->directives;
    AUTO_STRINGS struct strings remains = {0};
    sbatch_words_without(&call->in_script, dropped, &remains);
    size_t done = 0;
    for (size_t i = 0; i < remains.count; i++) {
        if (text_equal(remains.items[i], directives->words.items[i]))
            continue;
        buffer_add(head, call->script.data + done, directives->spans[i].start - done);
        if (remains.items[i])
            directives_quote(head, remains.items[i]);
        done = directives->spans[i].end;
    }
    buffer_add(head, call->script.data + done, directives->end - done);
}

/* sbatch would name the job after the file that it reads. Any other option overrides this one. */
static void add_default_name(const struct sbatch_call *call, struct buffer *script)
{
    buffer_add_text(script, DIRECTIVE " --job-name=");
    directives_quote(script, sbatch_call_default_name(call));
    buffer_add_char(script, '\n');
}

void wrapper_write_plain(const struct sbatch_call *call, const struct strings *dropped,
                         struct buffer *script)
{
    AUTO_BUFFER struct buffer edited = {0};
    add_head(call, dropped, &edited);
    buffer_add_text(&edited, call->script.data + call->directives.end);
    const char *rest = strchrnul(edited.data, '\n');
    buffer_add(script, edited.data, (size_t)(rest - edited.data));
    buffer_add_char(script, '\n');
    add_default_name(call, script);
    buffer_add_text(script, rest + (*rest != '\0'));
}

/* Comments may be for a burst buffer. sbatch finds other schedulers' lines in the script below. */
static void add_comments(const struct sbatch_call *call, const struct strings *dropped,
                         struct buffer *wrapper)
{
    AUTO_BUFFER struct buffer head = {0};
    add_head(call, dropped, &head);
    char *rest = head.data;
    strsep(&rest, "\n");
    for (const char *line; (line = strsep(&rest, "\n"));)
        if (*line == '#' && !text_starts(line, "#PBS") && !text_starts(line, "#BSUB"))
            buffer_add_format(wrapper, "%s%s\n", line, text_ends(line, "\r") ? " " : "");
    if (call->is_wrap)
        buffer_add_text(wrapper, DIRECTIVE " --ignore-pbs\n");
}

static void add_exec_line(const char *program, struct buffer *wrapper)
{
    buffer_add_text(wrapper, "exec '");
    for (; *program; program++)
        if (*program == '\'')
            buffer_add_text(wrapper, "'\\''");
        else
            buffer_add_char(wrapper, *program);
    buffer_add_text(wrapper, "' batch \"$0\" \"$@\"\n");
}

static void add_settings(const struct settings *settings, struct buffer *wrapper)
{
    AUTO_STRINGS struct strings assignments = {0};
    AUTO_JSON struct json_object *json = json_object_new_object();
    settings_export(settings, ORIGIN_COMMAND_LINE, &assignments);
    json_set_strings(json, "settings", &assignments);
    buffer_add_format(wrapper, MARK "%s\n", json_line(json));
}

int wrapper_write(const struct sbatch_call *call, const struct strings *dropped,
                  const struct plan *plan, const struct settings *settings, struct buffer *wrapper,
                  struct error *error)
{
    AUTO_FREE char *program = path_own_program(NULL);
    if (!program)
        return error_system(error, "cannot find the path of sstage, which the job must run");
    AUTO_FREE char *packed = plan_codec_pack(plan, error);
    if (!packed)
        return -1;
    bool fits = strlen(program) <= LONGEST_INTERPRETER && !strpbrk(program, BLANKS "\n");
    /* Another sh may drop exported functions, such as `module`, from the environment. */
    buffer_add_format(wrapper, "#!%s %s\n", fits ? program : "/bin/bash", fits ? "batch" : "--");
    add_default_name(call, wrapper);
    add_comments(call, dropped, wrapper);
    if (!fits)
        add_exec_line(program, wrapper);
    add_settings(settings, wrapper);
    buffer_add_format(wrapper, "#%s\n%s", packed, call->script.data);
    return 0;
}

int wrapper_read(const char *path, struct wrapped *wrapped, struct plan *plan,
                 struct settings *settings, struct error *error)
{
    if (io_read_file(path, 3 * LARGEST_SCRIPT, &wrapped->file, error) < 0)
        return -1;
    char *rest = wrapped->file.data ? strstr(wrapped->file.data, "\n" MARK) : NULL;
    rest = rest ? rest + strlen("\n" MARK) : NULL;
    const char *given = strsep(&rest, "\n");
    const char *packed = strsep(&rest, "\n");
    if (!rest || *packed != '#' || !text_starts(rest, "#!"))
        return error_set(error, "%s is not from this version of sstage submit; submit again", path);
    wrapped->script = rest;
    AUTO_JSON struct json_object *json = json_parse(given, "the job's settings", error);
    AUTO_STRINGS struct strings assignments = {0};
    if (!json)
        return -1;
    json_strings(json, "settings", &assignments);
    for (size_t i = 0; i < assignments.count; i++)
        if (settings_apply(settings, assignments.items[i], ORIGIN_COMMAND_LINE, error) < 0)
            return -1;
    return plan_codec_unpack(packed + 1, plan, error);
}

int wrapper_save_script(const struct wrapped *wrapped, const char *directory, struct error *error)
{
    AUTO_FREE char *path = path_join(directory, SCRIPT_NAME);
    if (io_save_file(path, wrapped->script, strlen(wrapped->script), error) < 0)
        return -1;
    return chmod(path, S_IRWXU) < 0 ? error_system(error, "cannot make %s executable", path) : 0;
}

/* Splits the #! line as Linux does, which itself would refuse on a scratch mounted noexec. */
void wrapper_command(const struct wrapped *wrapped, const char *directory, char *const *arguments,
                     struct strings *command)
{
    AUTO_FREE char *line = text_slice(wrapped->script + 2, strcspn(wrapped->script + 2, "\n"));
    char *rest = text_trim(line);
    strings_add(command, strsep(&rest, BLANKS));
    if (rest)
        strings_add(command, text_trim(rest));
    strings_take(command, path_join(directory, SCRIPT_NAME));
    for (; *arguments; arguments++)
        strings_add(command, *arguments);
}

void wrapper_free(struct wrapped *wrapped)
{
    buffer_free(&wrapped->file);
}
