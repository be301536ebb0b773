/* Targets that make a plan: from a rule, a stage file, or what Slurm or a job's directory stored.
 */
#include "plans.h"

#include "../unit/same_plan.h"
#include "common/io.h"
#include "common/path.h"
#include "fuzz.h"
#include "job/state/job_file.h"
#include "job/state/plan_codec.h"
#include "plan/options/stage_file.h"
#include "plan/options/stage_options.h"

#include <unistd.h>

/* It is the same after Slurm has carried it. */
static void require_round_trip(const struct plan *plan)
{
    struct error error;
    struct plan again;
    AUTO_FREE char *carried = plan_codec_pack(plan, &error);
    REQUIRE(carried && !strchr(carried, '\n') && plan_codec_unpack(carried, &again, &error) == 0);
    REQUIRE(same_plan(plan, &again) && text_equal(again.tasks.path, plan->tasks.path));
    REQUIRE(!plan->tasks.path || (again.tasks.offset == plan->tasks.offset &&
                                  again.tasks.fingerprint == plan->tasks.fingerprint &&
                                  again.tasks.position == plan->tasks.position));
    plan_free(&again);
}

static void require_inside(const struct route *route, const char *stage_dir)
{
    if (route->rule->kind == RULE_DONE)
        return;
    bool is_input = route->rule->kind == RULE_IN;
    const struct location *inside = is_input ? &route->target : &route->source;
    REQUIRE(inside->scheme == SCHEME_FILE && path_below(stage_dir, inside->path) &&
            !path_climbs(inside->path));
    /* A single file's name may be "..", where none can be made, but adds no directory. */
    AUTO_FREE char *file = is_input ? route_file_target(route) : text_copy(inside->path);
    REQUIRE(!strchr(path_below(inside->path, file), '/'));
}

void require_confined(const struct plan *plan, const struct pattern_values *values)
{
    struct plan expanded;
    struct error error;
    bool is_whole = plan_expand(plan, values, &expanded, &error) == 0;
    for (size_t i = 0; is_whole && i < expanded.count; i++) {
        struct route route;
        if (route_init(&route, &expanded.rules[i], &(struct places){"/stage", "/work"}, &error) ==
            0)
            require_inside(&route, "/stage");
        route_free(&route);
    }
    plan_free(&expanded);
}

/* `value` stands for $V and %x. */
static void check_and_free(struct plan *plan, bool was_accepted, const char *value)
{
    struct pattern_values values = {0};
    strings_split(&values.overrides,
                  "SLURM_JOB_ID=12 SLURM_ARRAY_TASK_ID=3 USER=u SLURMD_NODENAME=n", " ");
    strings_take(&values.overrides, text_format("V=%s", value));
    strings_take(&values.overrides, text_format("SLURM_JOB_NAME=%s", value));
    if (was_accepted) {
        require_round_trip(plan);
        require_confined(plan, &values);
    }
    strings_free(&values.overrides);
    plan_free(plan);
}

/* The input is a line "in=RULE", "out=RULE" or "done=RULE", and then a value. */
void fuzz_rule(const struct buffer *input)
{
    AUTO_FREE char *line = NULL;
    struct buffer value = fuzz_split_line(input, &line);
    if (!text_starts(line, "in=") && !text_starts(line, "out=") && !text_starts(line, "done="))
        return;
    AUTO_FREE char *option = text_format("--stage-%s", line);
    struct plan plan = {0};
    struct error error = {0};
    bool accepted = stage_options_add(&plan, option, &error) == 0;
    REQUIRE(accepted ? plan.count == 1 : *error.text && plan.count == 0);
    check_and_free(&plan, accepted, value.data);
}

void fuzz_stage_file(const struct buffer *input)
{
    /* That key names another file to read. */
    if (strcasestr(input->data, "tasks"))
        return;
    struct plan plan = {0};
    struct error error;
    fuzz_write_file("rules.yaml", input);
    bool accepted = stage_file_add(&plan, "rules.yaml", stage_options_add, &error) == 0;
    REQUIRE(accepted || text_starts(error.text, "rules.yaml"));
    check_and_free(&plan, accepted, "../..");
}

void fuzz_plan(const struct buffer *input)
{
    struct plan plan = {0};
    struct error error;
    check_and_free(&plan, plan_codec_unpack(input->data, &plan, &error) == 0, "../..");
}

/* Opens the job in the working directory, and saves it again. */
static bool rewrite_job(struct buffer *saved)
{
    struct job job;
    struct error error;
    job_init(&job);
    bool opened = job_file_read(&job.identity, &job.plan, "/proc/self/cwd", &error) == 0;
    for (size_t i = 0; opened && i < job.plan.count; i++)
        require_inside(&job.plan.routes[i], job.identity.stage_dir);
    /* That setting names another file to read. */
    opened = opened && !job.plan.settings.text[SETTING_CONFIG];
    unlink(JOB_RECORD);
    REQUIRE(!opened || (job_file_save(&job, &error) == 0 &&
                        io_read_file(JOB_RECORD, GIB, saved, &error) == 0));
    job_free(&job);
    return opened;
}

void fuzz_job(const struct buffer *input)
{
    AUTO_BUFFER struct buffer first = {0};
    AUTO_BUFFER struct buffer second = {0};
    fuzz_write_file(JOB_RECORD, input);
    if (rewrite_job(&first))
        REQUIRE(rewrite_job(&second) && text_equal(first.data, second.data));
}
