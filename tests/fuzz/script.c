/* A target for the directives of a job script. */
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
void fuzz_script(const struct buffer *input)
{
    AUTO_STRINGS struct strings dropped = {0};
    AUTO_BUFFER struct buffer edited = {0};
    struct sbatch_call before;
    struct sbatch_call after;
    strings_split(&dropped, "wait dependency no-kill stage-in stage-chdir", " ");
    read_script(input, &before);
    if (is_understood(&before)) {
        wrapper_write_plain(&before, &dropped, &edited);
        read_script(&edited, &after);
        size_t kept = 1; /* the default name comes first */
        for (size_t i = 0; i < before.in_script.count; i++) {
            const struct sbatch_option *option = &before.in_script.options[i];
            if (strings_contain(&dropped, option->name))
                continue;
            REQUIRE(kept < after.in_script.count);
            const struct sbatch_option *same = &after.in_script.options[kept++];
            REQUIRE(text_equal(option->name, same->name) && !option->value == !same->value &&
                    text_equal(option->value ?: "", same->value ?: ""));
        }
        REQUIRE(kept == after.in_script.count && is_understood(&after));
        sbatch_call_free(&after);
    }
    sbatch_call_free(&before);
}
