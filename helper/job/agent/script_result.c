#include "job/agent/script_result.h"

#include "common/clock.h"
#include "common/io.h"
#include "common/message.h"
#include "slurm/query.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define LONGEST_PAUSE 10.0
#define OOM_FIELD "\noom_kill "

enum {
    COLUMN_STATE,
    COLUMN_PREEMPTED,
    COLUMN_RESTARTS,
};

static uint64_t read_oom_kills(const char *hierarchy, const char *group, const char *file)
{
    AUTO_FREE char *path = text_format("/sys/fs/cgroup%s%s/%s", hierarchy, group, file);
    AUTO_BUFFER struct buffer text = {0};
    struct error ignored;
    io_read_file(path, 64 * KIB, &text, &ignored);
    const char *field = strstr(buffer_text(&text), OOM_FIELD);
    return field ? strtoull(field + strlen(OOM_FIELD), NULL, 10) : 0;
}

uint64_t script_result_count_oom_kills(void)
{
    AUTO_BUFFER struct buffer text = {0};
    AUTO_STRINGS struct strings lines = {0};
    struct error ignored;
    io_read_file("/proc/self/cgroup", 64 * KIB, &text, &ignored);
    strings_split(&lines, buffer_text(&text), "\n");
    uint64_t kills = 0;
    for (size_t i = 0; i < lines.count; i++) {
        const char *line = lines.items[i];
        const char *version_1 = strstr(line, ":memory:");
        /* Outside a job's cgroup, the kills of unrelated programs would count. */
        if (!strstr(line, "/step_"))
            continue;
        if (version_1)
            kills +=
                read_oom_kills("/memory", version_1 + strlen(":memory:"), "memory.oom_control");
        else if (text_starts(line, "0::"))
            kills += read_oom_kills("", line + strlen("0::"), "memory.events");
    }
    return kills;
}

static bool is_passing_state(const char *state)
{
    return text_equal(state, "SIGNALING") || text_equal(state, "RESIZING") ||
           text_equal(state, "SUSPENDED") || text_equal(state, "STOPPED") ||
           text_equal(state, "CONFIGURING");
}

/* Waits for a controller that is down. Without the plugin, the job may be unknown to any. */
static bool ask_controller(const struct job_identity *identity, bool insist,
                           struct slurm_table *answer)
{
    for (double pause = 0.1;; pause = MIN(pause * 2, LONGEST_PAUSE)) {
        bool answered = slurm_table_read_job(answer, identity->id, "State,PreemptTime,RestartCnt",
                                             query_deadline()) > 0;
        if (answered && (!insist || !is_passing_state(answer->rows[0].cells[COLUMN_STATE])))
            return true;
        if (!answered && (!insist || (!identity->has_plugin && !query_controller_is_down())))
            return false;
        if (!answered && pause < 0.2)
            message("waiting for Slurm's controller, to learn how the job stands");
        clock_sleep(pause);
    }
}

static const char *find_fault(const struct job_identity *identity, const struct script *script,
                              bool *superseded)
{
    bool exited_well = script->status == 0;
    AUTO_SLURM_TABLE struct slurm_table answer = {0};
    if (!identity->id || !ask_controller(identity, exited_well, &answer)) {
        *superseded = identity->has_plugin;
        return script->stop_signal ? "it was told to stop" : NULL;
    }
    const char *state = answer.rows[0].cells[COLUMN_STATE];
    uint64_t restarts = identity->attempt;
    text_to_number(answer.rows[0].cells[COLUMN_RESTARTS], &restarts);
    /* Our own number can be too high: it may be inherited from the job that submitted this one. */
    bool ours = text_equal(state, "RUNNING") && restarts <= identity->attempt;
    *superseded = !ours && !text_equal(state, "COMPLETING");
    if (!ours)
        return "Slurm is ending the job";
    return strpbrk(answer.rows[0].cells[COLUMN_PREEMPTED], DIGITS) ? "the job was preempted" : NULL;
}

enum verdict script_result_decide(const struct job_identity *identity, const struct script *script,
                                  uint64_t oom_kills_before, bool *superseded)
{
    *superseded = false;
    const char *fault = find_fault(identity, script, superseded);
    if (!fault && script_result_count_oom_kills() > oom_kills_before)
        fault = "a process was killed for lack of memory";
    if (fault && script->status == 0)
        message("the script exited 0, but %s: this counts as a failure", fault);
    return script->status == 0 && !fault ? VERDICT_SUCCESS : VERDICT_FAILURE;
}
