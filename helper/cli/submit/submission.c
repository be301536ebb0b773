#include "cli/submit/submission.h"

#include "cli/commands.h"
#include "cli/submit/submit_checks.h"
#include "common/message.h"
#include "common/plugin_protocol.h"
#include "config/site.h"
#include "job/state/wrapper.h"
#include "slurm/sbatch_run.h"
#include "slurm/sbatch_table.h"

#include <stdlib.h>

/* A name that sbatch knows stays its own, even as an abbreviation. */
static bool is_setting(const struct sbatch_option *option)
{
    for (size_t id = 0; !option->is_known && id < SETTING_COUNT; id++)
        if (text_equal(option->name, SETTINGS[id].key))
            return true;
    return false;
}

static int apply_settings(struct submission *submission, struct error *error)
{
    const struct sbatch_words *line = &submission->call.line;
    struct settings *settings = &submission->settings;
    for (size_t i = 0; i < line->count; i++)
        if (is_setting(&line->options[i]) &&
            settings_apply_option(settings, line->words.items[line->options[i].word], REACH_SUBMIT,
                                  error) < 0)
            return -1;
    for (size_t id = 0; submission->has_plugin && id < SETTING_COUNT; id++)
        if (settings->origin[id] == ORIGIN_COMMAND_LINE && SETTINGS[id].reach >= REACH_JOBS)
            return error_set(error,
                             "--%s is for clusters without the plugin; here plugstack.conf sets it",
                             SETTINGS[id].key);
    return 0;
}

static int read_site(struct submission *submission, struct error *error)
{
    struct site site;
    int result = site_find(&site, error);
    if (result == 0)
        result = settings_apply_site(&submission->settings, site.arguments.count,
                                     site.arguments.items, error);
    submission->has_plugin = site.listings > 0;
    site_free(&site);
    return result < 0 ? -1 : apply_settings(submission, error);
}

static void ignore_message(const char *text)
{
    (void)text;
}

static int make_plan(struct submission *submission, struct error *error)
{
    const struct sbatch_call *call = &submission->call;
    if (call->line.is_heterogeneous || call->directives.is_heterogeneous)
        return error_set(error, NO_HETEROGENEOUS_JOB);
    AUTO_STRINGS struct strings options = {0};
    sbatch_call_stage_options(call, !submission->has_plugin, &options);
    message_divert(submission->has_plugin ? ignore_message : NULL);
    int result = submit_checks_make_plan(&submission->plan, &options, call, error);
    message_divert(NULL);
    return result;
}

int submission_read(char **words, struct submission *submission, struct error *error)
{
    *submission = (struct submission){0};
    struct sbatch_call *call = &submission->call;
    settings_init(&submission->settings);
    /* sbatch has its own words for a file that it cannot open. */
    if (sbatch_call_read(call, words, true, error) < 0 &&
        !(call->path && (error->kind == ERROR_ABSENT || error->kind == ERROR_DENIED)))
        return -1;
    submission->work_dir = sbatch_call_work_dir(call);
    AUTO_STRINGS struct strings options = {0};
    sbatch_call_stage_options(call, true, &options);
    submission->is_malformed = options.count > 0 && sbatch_call_is_malformed(call);
    submission->is_staged = options.count > 0 && !submission->is_malformed;
    bool has_settings = false;
    for (size_t i = 0; i < call->line.count; i++)
        has_settings |= is_setting(&call->line.options[i]);
    if ((submission->is_staged || has_settings) && read_site(submission, error) < 0)
        return -1;
    return submission->is_staged ? make_plan(submission, error) : 0;
}

const char *submission_value(const struct submission *submission, const char *name)
{
    return sbatch_call_value(&submission->call, name);
}

static void add_words(const struct sbatch_words *line, const struct strings *dropped,
                      struct sbatch_run *run)
{
    AUTO_STRINGS struct strings names = {0};
    AUTO_STRINGS struct strings remains = {0};
    strings_append(&names, dropped);
    for (size_t i = 0; i < line->count; i++)
        if (is_setting(&line->options[i]))
            strings_add(&names, line->options[i].name);
    sbatch_words_without(line, &names, &remains);
    for (size_t i = 0; i < remains.count; i++)
        if (remains.items[i] && (i < line->end || i >= line->operand))
            strings_add(i < line->end ? &run->options : &run->operands, remains.items[i]);
}

static bool has_any(const struct sbatch_words *words, const struct strings *names)
{
    for (size_t i = 0; i < names->count; i++)
        if (sbatch_words_value(words, names->items[i]))
            return true;
    return false;
}

/* Leaves `script` without data if sbatch can read the user's own. */
static int write_script(const struct submission *submission, const struct strings *dropped,
                        struct buffer *script, struct error *error)
{
    const struct sbatch_call *call = &submission->call;
    if (submission->is_staged && !submission->has_plugin)
        return wrapper_write(call, dropped, &submission->plan, &submission->settings, script,
                             error);
    if (!sbatch_call_is_malformed(call) &&
        (has_any(&call->in_script, dropped) || (call->is_consumed && call->path)))
        wrapper_write_plain(call, dropped, script);
    else if (call->is_consumed)
        buffer_add(script, call->script.data, call->script.length);
    return 0;
}

int submission_run(const struct submission *submission, const struct strings *more,
                   const char *const *dropped, struct buffer *output)
{
    __attribute__((cleanup(sbatch_run_free))) struct sbatch_run run = {0};
    AUTO_STRINGS struct strings names = {0};
    for (; dropped && *dropped; dropped++) {
        strings_add(&names, *dropped);
        sbatch_table_variables(*dropped, &run.variables);
    }
    bool is_wrapped = submission->is_staged && !submission->has_plugin;
#define DROP(name, placeholder, help) strings_add(&names, name);
    if (is_wrapped || submission->is_malformed) {
        STAGE_OPTIONS(DROP)
    }
    if (is_wrapped)
        strings_add(&names, "wrap");
    /* Should sbatch take the script after all, it must not run unstaged. */
    if (submission->is_malformed)
        strings_add(&run.options, "--test-only");
    add_words(&submission->call.line, &names, &run);
    if (more)
        strings_append(&run.options, more);
    strings_take(&run.variables,
                 submission->has_plugin && submission->is_staged
                     ? text_format(SPOOL_VARIABLE "=%s", FIRST_OF(submission->plan.spool, ""))
                     : text_copy(SPOOL_VARIABLE));

    AUTO_BUFFER struct buffer script = {0};
    struct error error;
    if (write_script(submission, &names, &script, &error) < 0)
        return command_fail(EXIT_FAILURE, &error);
    run.script = script.data ? &script : NULL;
    int status = sbatch_run(&run, output);
    return status == 0 && submission->is_malformed ? EXIT_FAILURE : status;
}

void submission_free(struct submission *submission)
{
    sbatch_call_free(&submission->call);
    plan_free(&submission->plan);
    settings_free(&submission->settings);
    free(submission->work_dir);
}
