/*
 * sstage plan
 * Checks the stage options that sbatch collected, which come on standard input with a NUL after
 * each, and prints the plan. It makes no network call.
 */
#include "cli/commands.h"
#include "cli/submit/submit_checks.h"
#include "common/io.h"
#include "common/message.h"
#include "common/path.h"
#include "common/plugin_protocol.h"
#include "config/site.h"
#include "job/state/plan_codec.h"
#include "plan/checks/store_use.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int read_options(struct strings *options, struct error *error)
{
    AUTO_BUFFER struct buffer input = {0};
    if (io_read_all(STDIN_FILENO, 64 * MIB, &input) < 0)
        return error_system(error, "cannot read the options");
    for (size_t at = 0; at < input.length; at += strlen(input.data + at) + 1)
        strings_add(options, input.data + at);
    return 0;
}

/* SPANK does not show us sbatch's other options, so they are read again. */
static void read_parent(struct sbatch_call *call)
{
    AUTO_FREE char *path = text_format("/proc/%d/cmdline", getppid());
    AUTO_BUFFER struct buffer line = {0};
    AUTO_STRINGS struct strings words = {0};
    struct error ignored;
    io_read_file(path, 64 * MIB, &line, &ignored);
    for (size_t at = strlen(buffer_text(&line)) + 1; at < line.length;
         at += strlen(line.data + at) + 1) {
        const char *word = line.data + at;
        /* That is how `sstage submit` hands over a script that it has changed. */
        strings_take(&words, text_starts(word, "/dev/fd/")
                                 ? text_format("/proc/%d/fd/%s", getppid(), path_name(word))
                                 : text_copy(word));
    }
    sbatch_call_read(call, words.items, false, &ignored);
}

/* `sstage submit` sets the variable, if only to nothing. */
static void mention_via(const struct plan *plan, const struct sbatch_call *call)
{
    struct settings settings;
    site_load_settings(&settings, &(struct error){0});
    AUTO_FREE char *work_dir = sbatch_call_work_dir(call);
    struct known_context known_context = {work_dir, sbatch_call_value(call, "export")};
    if (settings_via(&settings) && !getenv(SPOOL_VARIABLE) &&
        store_use_is_likely(plan, &known_context, sbatch_call_value(call, "array")))
        message("warning: this site reaches stores from its partition %s, and this job's nodes may "
                "not; type 'sstage submit' in place of 'sbatch'",
                settings_via(&settings));
    settings_free(&settings);
}

static int print_plan(const struct plan *plan, struct error *error)
{
    AUTO_FREE char *line = plan_codec_pack(plan, error);
    if (line)
        fputs(line, stdout);
    return line ? 0 : -1;
}

int command_plan(int count, char **words)
{
    (void)count, (void)words;
    struct plan plan = {.spool = text_copy(text_from_environment(SPOOL_VARIABLE))};
    AUTO_STRINGS struct strings options = {0};
    struct sbatch_call call;
    struct error error;
    read_parent(&call);
    bool good = read_options(&options, &error) == 0 &&
                submit_checks_make_plan(&plan, &options, &call, &error) == 0 &&
                print_plan(&plan, &error) == 0;
    if (good)
        mention_via(&plan, &call);
    sbatch_call_free(&call);
    plan_free(&plan);
    return good ? EXIT_SUCCESS : command_fail(EXIT_USAGE, &error);
}
