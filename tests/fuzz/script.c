/* The target for the directives of a job script, and the wrapper of `sstage submit`. */
#include "fuzz.h"
#include "job/state/wrapper.h"

static void read_script(const struct buffer *script, struct sbatch_call *call)
{
    struct error error;
    fuzz_write_file("job.sh", script);
    REQUIRE(sbatch_call_read(call, (char *[]){(char *)"./job.sh", NULL}, false, &error) == 0);
}

static bool is_understood(const struct sbatch_call *call)
{
    const struct sbatch_words *words = &call->in_script;
    bool is_known = true;
    for (size_t i = 0; i < words->count; i++)
        is_known &= words->options[i].is_known;
    return is_known && words->end == words->words.count && !sbatch_call_is_malformed(call);
}

/* Leaving some options out changes no other. */
static void check_options(const struct sbatch_call *before, const struct strings *dropped,
                          const struct buffer *edited)
{
    struct sbatch_call after;
    read_script(edited, &after);
    size_t kept = 1; /* the default name comes first */
    for (size_t i = 0; i < before->in_script.count; i++) {
        const struct sbatch_option *option = &before->in_script.options[i];
        if (strings_contain(dropped, option->name))
            continue;
        REQUIRE(kept < after.in_script.count);
        const struct sbatch_option *same = &after.in_script.options[kept++];
        REQUIRE(text_equal(option->name, same->name) && !option->value == !same->value &&
                text_equal(option->value ?: "", same->value ?: ""));
    }
    REQUIRE(kept == after.in_script.count && is_understood(&after));
    sbatch_call_free(&after);
}

/* The user's script in the file that was written last, or NULL if that is no wrapper. */
static char *unwrap(void)
{
    struct wrapped wrapped = {0};
    struct plan plan = {0};
    struct settings settings;
    struct error error;
    AUTO_STRINGS struct strings command = {0};
    settings_init(&settings);
    char *script = NULL;
    if (wrapper_read("job.sh", &wrapped, &plan, &settings, &error) == 0) {
        script = text_copy(wrapped.script);
        wrapper_command(&wrapped, "/job", (char *[]){NULL}, &command);
        REQUIRE(command.count == 2 || command.count == 3);
    }
    settings_free(&settings);
    plan_free(&plan);
    wrapper_free(&wrapped);
    return script;
}

/* sbatch sees the same options in the wrapper, and the job finds the script unchanged. */
static void check_wrapper(const struct sbatch_call *call, const struct strings *dropped)
{
    AUTO_BUFFER struct buffer wrapper = {0};
    struct settings settings;
    struct error error;
    settings_init(&settings);
    REQUIRE(wrapper_write(call, dropped, &(struct plan){0}, &settings, &wrapper, &error) == 0);
    settings_free(&settings);
    check_options(call, dropped, &wrapper);
    AUTO_FREE char *script = unwrap();
    REQUIRE(text_equal(script, call->script.data));
}

void fuzz_script(const struct buffer *input)
{
    AUTO_STRINGS struct strings dropped = {0};
    AUTO_BUFFER struct buffer edited = {0};
    struct sbatch_call call;
    strings_split(&dropped, "wait dependency no-kill stage-in stage-chdir", " ");
    read_script(input, &call);
    free(unwrap());
    if (is_understood(&call)) {
        wrapper_write_plain(&call, &dropped, &edited);
        check_options(&call, &dropped, &edited);
        check_wrapper(&call, &dropped);
    }
    sbatch_call_free(&call);
}
