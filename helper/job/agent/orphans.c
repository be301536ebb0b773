#include "job/agent/orphans.h"

#include "common/clock.h"
#include "common/io.h"
#include "common/message.h"
#include "common/plugin_protocol.h"
#include "job/changes/write_watch.h"
#include "job/nodes/leader.h"
#include "slurm/query.h"
#include "slurm/step.h"

#include <dirent.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

/* A `tee` or `gzip` at the end of a pipe needs a moment to write what it holds. */
#define SECONDS_TO_FINISH 2.0
#define SECONDS_AFTER_TERM 2.0
#define SECONDS_AFTER_KILL 30.0
/* A killed step stays listed until its srun has taken its output, which a pager can put off. */
#define SECONDS_FOR_EXEC 2.0
#define POLL_INTERVAL 0.01
#define STEP_POLL_INTERVAL 0.2

/* Those of other threads, such as a credential_process, are not the script's. */
static bool have_children(void)
{
    pid_t ended;
    while ((ended = waitpid(-1, NULL, WNOHANG | __WNOTHREAD)) > 0)
        continue;
    return ended == 0;
}

static bool outlasted(double seconds)
{
    for (double until = clock_monotonic() + seconds; have_children(); clock_sleep(POLL_INTERVAL))
        if (clock_monotonic() > until)
            return true;
    return false;
}

/* Their own children then become ours. Only children are safe to signal: their pids are held. */
static void signal_children(struct job *job, pid_t spared, int number, struct strings *names)
{
    DIR *processes = opendir("/proc");
    for (const struct dirent *entry; processes && (entry = readdir(processes));) {
        uint64_t pid;
        if (!text_to_number(entry->d_name, &pid) || (pid_t)pid == spared)
            continue;
        AUTO_FREE char *path = text_format("/proc/%s/stat", entry->d_name);
        AUTO_BUFFER struct buffer line = {0};
        struct error ignored;
        if (io_read_file(path, 4 * KIB, &line, &ignored) < 0)
            continue;
        /* "PID (NAME) STATE PARENT ..." */
        char *name = strchr(line.data, '(');
        char *name_end = strrchr(line.data, ')');
        if (!name || !name_end || strlen(name_end) < 4 ||
            strtol(name_end + 4, NULL, 10) != getpid())
            continue;
        *name_end = '\0';
        if (names && !strings_contain(names, name + 1))
            strings_add(names, name + 1);
        if (number == SIGTERM)
            write_watch_note_signal(job);
        kill((pid_t)pid, number);
    }
    if (processes)
        closedir(processes);
}

static void note_kill(struct journal *journal)
{
    if (!journal_field(journal, FIELD_KILLED))
        journal_set(journal, FIELD_KILLED, clock_nanoseconds());
}

static bool end_processes(struct job *job, pid_t spared)
{
    if (!outlasted(SECONDS_TO_FINISH))
        return false;
    AUTO_STRINGS struct strings names = {0};
    signal_children(job, spared, SIGTERM, &names);
    AUTO_FREE char *list = strings_join(&names, ", ");
    message("ending what the script left running: %s", list);
    double until = clock_monotonic() + SECONDS_AFTER_TERM + SECONDS_AFTER_KILL;
    for (double pause = SECONDS_AFTER_TERM; outlasted(pause) && clock_monotonic() < until;
         pause = POLL_INTERVAL) {
        note_kill(&job->journal);
        signal_children(job, spared, SIGKILL, NULL);
    }
    return true;
}

/* `execs` gets those of `steps` that `sstage exec` started. */
static int find_steps(const struct job_identity *identity, struct strings *steps,
                      struct strings *execs, struct error *error)
{
    AUTO_SLURM_TABLE struct slurm_table table = {0};
    /* Without --all, squeue leaves out the steps in a hidden partition. */
    if (slurm_table_read(&table,
                         (const char *[]){"squeue", "--all", "-s", "-j", identity->id, NULL},
                         "StepID,StepName", query_deadline(), error) < 0)
        return -1;
    AUTO_FREE char *own = text_format("%s.", identity->id);
    for (size_t i = 0; i < table.count; i++) {
        const char *step = table.rows[i].cells[0];
        const char *name = table.rows[i].cells[1];
        if (text_starts(step, own) && text_made_of(step + strlen(own), DIGITS) &&
            !text_equal(name, FOLLOWERS_STEP_NAME))
            strings_add(steps, step);
        if (strings_contain(steps, step) && text_equal(name, EXEC_STEP_NAME))
            strings_add(execs, step);
    }
    return 0;
}

static void end_steps(const struct job_identity *identity, struct journal *journal)
{
    AUTO_STRINGS struct strings cancelled = {0};
    struct error error;
    int result = 0;
    double last_cancel = 0;
    for (double until = clock_monotonic() + SECONDS_AFTER_KILL; clock_monotonic() < until;) {
        AUTO_STRINGS struct strings steps = {0};
        AUTO_STRINGS struct strings execs = {0};
        result = find_steps(identity, &steps, &execs, &error);
        if (result == 0 && steps.count == 0)
            return;
        for (size_t i = 0; i < steps.count; i++) {
            if (strings_contain(&cancelled, steps.items[i]))
                continue;
            AUTO_BUFFER struct buffer output = {0};
            struct error ignored;
            if (!strings_contain(&execs, steps.items[i]))
                note_kill(journal);
            slurm_command_run((const char *[]){"scancel", "--signal=KILL", steps.items[i], NULL},
                              query_deadline(), &output, &ignored);
            strings_add(&cancelled, steps.items[i]);
            last_cancel = clock_monotonic();
        }
        if (result == 0 && steps.count == execs.count &&
            clock_monotonic() > last_cancel + SECONDS_FOR_EXEC)
            return;
        clock_sleep(STEP_POLL_INTERVAL);
    }
    if (result < 0)
        message("cannot tell whether the script left steps running: %s", error.text);
}

void orphans_end(struct job *job, pid_t spared)
{
    bool had_processes = end_processes(job, spared);
    /* Without the plugin, the allocation's other steps are not ours to end. */
    AUTO_FREE char *trace = job_path(&job->identity, JOB_STEP_TRACE);
    if (job->identity.has_plugin && (had_processes || job->fanout || access(trace, F_OK) == 0))
        end_steps(&job->identity, &job->journal);
}
