/* sstage recover: finds where a job's outputs are kept, and goes there. */
#include "job/recovery/recover.h"
#include "cache/cache_dir.h"
#include "cli/arguments.h"
#include "cli/commands.h"
#include "cli/via_recover.h"
#include "common/message.h"
#include "common/path.h"
#include "common/plugin_protocol.h"
#include "common/space/kept_protocol.h"
#include "config/site.h"
#include "job/recovery/moved.h"
#include "job/retention/undeclared.h"
#include "job/retention/undeclared_eviction.h"
#include "slurm/job_nodes.h"
#include "slurm/step.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

/* How the job on a node reports back. */
static const int STATUSES[] = {
    [RECOVERY_NOTHING_KEPT] = 66,      [RECOVERY_EVICTED] = 67,
    [RECOVERY_FOLLOWS] = EXIT_SUCCESS, [RECOVERY_NOTHING_DUE] = 65,
    [RECOVERY_DONE] = EXIT_SUCCESS,    [RECOVERY_FAILED] = EXIT_STAGE_OUT};

struct invocation {
    const char *job;
    struct recovery_options options;
    const char *nodes;
    bool here;    /* we are the job that was sent to a node */
    bool several; /* more than one place keeps something */
    char **srun_options;
};

/* Returns an exit status. */
static int read_arguments(char **words, struct invocation *invocation)
{
    static const struct option OPTIONS[] = {{"to", required_argument, NULL, 't'},
                                            {"delete", optional_argument, NULL, 'd'},
                                            {"nodes", required_argument, NULL, 'n'},
                                            {"here", no_argument, NULL, 'h'},
                                            {"several", no_argument, NULL, 's'},
                                            {"discard", no_argument, NULL, 'x'},
                                            {0}};
    struct arguments arguments = {words, OPTIONS};
    for (int kind; (kind = arguments_next(&arguments)) != ARGUMENT_END;) {
        if (kind == 't')
            invocation->options.to = arguments.value;
        else if (kind == 'd' && (!arguments.value || text_equal(arguments.value, "no")))
            invocation->options.deletion = arguments.value ? DELETE_NO : DELETE_REMOVED;
        else if (kind == 'x')
            invocation->options.discards = true;
        else if (kind == 'n')
            invocation->nodes = arguments.value;
        else if (kind == 'h')
            invocation->here = true;
        else if (kind == 's')
            invocation->several = true;
        else if (kind == ARGUMENT_OPERAND && !invocation->job)
            invocation->job = arguments.word;
        else
            return arguments_refuse(&arguments, kind, "recover");
    }
    invocation->srun_options = arguments.rest;
    return EXIT_SUCCESS;
}

static enum recovery recover_on(const struct node_group *site, const struct invocation *invocation,
                                const struct settings *settings)
{
    AUTO_STRINGS struct strings argv = {0};
    strings_split(&argv, "--ntasks-per-node=1 --wait=0 --kill-on-bad-exit=0", " ");
    AUTO_FREE char *nodes = strings_join(&site->nodes, ",");
    strings_take(&argv, text_format("--nodes=%zu", site->nodes.count));
    strings_take(&argv, text_format("--nodelist=%s", nodes));
    if (site->partition)
        strings_take(&argv, text_format("--partition=%s", site->partition));
    if (site->account && *site->account && *site->account != '(')
        strings_take(&argv, text_format("--account=%s", site->account));
    for (char **option = invocation->srun_options; *option; option++)
        strings_add(&argv, *option);
    /* Nothing expires while a job of this name is in the queue. */
    strings_take(&argv, text_format("--job-name=" RECOVERY_JOB_PREFIX "%s", invocation->job));
    strings_add(&argv, settings->text[SETTING_HELPER]);
    strings_split(&argv, invocation->several ? "recover --here --several" : "recover --here", " ");
    strings_add(&argv, invocation->job);
    if (invocation->options.to)
        strings_take(&argv, text_format("--to=%s", invocation->options.to));
    if (invocation->options.discards)
        strings_add(&argv, "--discard");
    if (invocation->options.deletion)
        strings_add(&argv, invocation->options.deletion == DELETE_NO ? "--delete=no" : "--delete");

    message("starting a job on %s", nodes);
    int status = step_run_as_job(&argv);
    for (enum recovery outcome = RECOVERY_FAILED; outcome-- > 0;)
        if (STATUSES[outcome] == status)
            return outcome;
    return RECOVERY_FAILED;
}

/* Undeclared files that were too many to move. */
static bool has_left_files(const char *directory)
{
    struct undeclared note;
    return undeclared_read(directory, &note) && note.left_on_node > 0;
}

static enum recovery recover_everywhere(struct invocation *invocation,
                                        const struct settings *settings)
{
    const struct recovery_options *options = &invocation->options;
    AUTO_STRINGS struct strings work_dirs = {0};
    AUTO_STRINGS struct strings moved = {0};
    AUTO_STRINGS struct strings ready = {0};
    moved_find_work_dirs(invocation->job, &work_dirs);
    moved_find(invocation->job, settings, &work_dirs, &moved);
    bool any_partial = false;
    for (size_t i = 0; i < moved.count; i++) {
        bool is_partial = moved_is_partial(moved.items[i]);
        any_partial |= is_partial;
        if (!is_partial || options->to || options->discards)
            strings_add(&ready, moved.items[i]);
        if (options->discards && !invocation->nodes && has_left_files(moved.items[i]))
            message("to discard what stayed on its node too, add --nodes=NODE: %s", moved.items[i]);
    }
    struct job_nodes found = job_nodes_find(invocation->job, invocation->nodes, &moved);
    invocation->several = (moved.count > 0 && !any_partial) + found.count > 1;
    enum recovery outcome = recovery_run(&ready, options, invocation->several);
    for (size_t i = found.count; i-- > 0;) {
        enum recovery there = recover_on(&found.groups[i], invocation, settings);
        outcome = MAX(outcome, there);
    }

    /* More may have moved while we were in the queue, or to join the others. */
    AUTO_STRINGS struct strings rest = {0};
    strings_free(&moved);
    moved = (struct strings){0};
    moved_find(invocation->job, settings, &work_dirs, &moved);
    for (size_t i = 0; i < moved.count; i++)
        if (!strings_contain(&ready, moved.items[i]))
            strings_add(&rest, moved.items[i]);
    enum recovery later = recovery_run(&rest, options, invocation->several);
    outcome = MAX(outcome, later);
    if (found.is_partial)
        message("%s; so there may be kept outputs that were not found: try again later, or give "
                "--nodes or the path of the kept directory",
                found.error.text);
    job_nodes_free(&found);
    return found.is_partial && outcome == RECOVERY_NOTHING_KEPT ? RECOVERY_FAILED : outcome;
}

/* What the nodes keep of a job of --via goes to its spool first. */
static enum recovery recover_via(const struct via_recovery *via, struct invocation invocation,
                                 const struct settings *settings)
{
    AUTO_STRINGS struct strings kept = {0};
    AUTO_FREE char *named = via->kept ? realpath(via->kept, NULL) : NULL;
    enum recovery on_nodes = RECOVERY_NOTHING_KEPT;
    invocation.job = via->user_job;
    if (via_recovery_needs_nodes(via, &invocation.options)) {
        if (named)
            moved_find_beside(named, &kept);
        else
            moved_find_runs(via->user_job, &kept);
        on_nodes = kept.count > 0 ? recovery_run(&kept, &invocation.options, false)
                                  : recover_everywhere(&invocation, settings);
        if (on_nodes == RECOVERY_NOTHING_KEPT)
            via_recovery_note_nodes_empty(via);
    }
    enum recovery in_spool = via_recovery_run(via, &invocation.options, invocation.srun_options);
    return MAX(on_nodes, in_spool);
}

/* The directory may be gone, and with it the record of whether the plugin made it. */
static bool tell_of_evictions(const char *directory)
{
    AUTO_FREE char *plugins = cache_path_of_job(directory, true);
    AUTO_FREE char *own = cache_path_of_job(directory, false);
    return undeclared_eviction_tell(plugins, path_name(directory)) ||
           undeclared_eviction_tell(own, path_name(directory));
}

static void tell_of_nothing(const char *job)
{
    bool is_path = strchr(job, '/');
    if (is_path && access(job, F_OK) < 0)
        message("cannot find %s: %s", job, strerror(errno));
    message("found no kept outputs of yours for %s; if there were any, they may have been "
            "delivered or discarded, or have expired",
            job);
    if (!is_path)
        message("if the job's working directory has moved, run this there, or give the path of "
                "the kept directory");
}

static int final_status(enum recovery outcome)
{
    return outcome == RECOVERY_NOTHING_DUE
               ? EXIT_STAGE_OUT
               : STATUSES[outcome == RECOVERY_EVICTED ? RECOVERY_NOTHING_KEPT : outcome];
}

int command_recover(int count, char **words)
{
    (void)count;
    struct invocation invocation = {0};
    if (read_arguments(words, &invocation) != EXIT_SUCCESS)
        return EXIT_USAGE;
    if (!invocation.job ||
        !(text_made_of(invocation.job, DIGITS "_") || strchr(invocation.job, '/')))
        return command_misused("recover", "give a job id, or the path of a kept directory");
    if (invocation.options.to && invocation.options.deletion)
        return command_misused("recover", "--to only copies, so --delete does not go with it");
    if (invocation.options.discards && (invocation.options.to || invocation.options.deletion))
        return command_misused("recover", "--discard goes with neither --to nor --delete");
    signal(SIGPIPE, SIG_IGN);
    struct settings settings;
    struct error error;
    if (site_load_good_settings(&settings, &error) < 0 && !strchr(invocation.job, '/')) {
        settings_free(&settings);
        return command_fail(EXIT_STAGE_OUT, &error);
    }
    AUTO_STRINGS struct strings directories = {0};
    AUTO_FREE char *jobs = path_join(settings.text[SETTING_SCRATCH], SCRATCH_JOBS);
    AUTO_FREE char *resolved = strchr(invocation.job, '/') ? realpath(invocation.job, NULL) : NULL;
    struct via_recovery via = {0};
    if (!invocation.here)
        via_recovery_find(&via, invocation.job);
    if (strchr(invocation.job, '/'))
        moved_find_beside(FIRST_OF(resolved, invocation.job), &directories);
    else if (invocation.here)
        moved_find_in(jobs, invocation.job, &directories);
    enum recovery outcome =
        via.user_job ? recover_via(&via, invocation, &settings)
        : directories.count > 0 || invocation.here
            ? recovery_run(&directories, &invocation.options, invocation.several)
            : recover_everywhere(&invocation, &settings);
    via_recovery_free(&via);
    AUTO_FREE char *here = getcwd(NULL, 0);
    AUTO_FREE char *sought =
        resolved ? text_copy(resolved)
                 : path_absolute(strchr(invocation.job, '/') ? FIRST_OF(here, "/") : jobs,
                                 invocation.job);
    if ((invocation.here || strchr(invocation.job, '/')) && tell_of_evictions(sought))
        outcome = MAX(outcome, RECOVERY_EVICTED);
    if (outcome == RECOVERY_NOTHING_KEPT && !invocation.here)
        tell_of_nothing(invocation.job);
    if (outcome == RECOVERY_FOLLOWS && !invocation.here) {
        message(
            "only the job's first node can finish its stage-out; --to=DEST copies what is here");
        outcome = RECOVERY_FAILED;
    }
    if (outcome == RECOVERY_DONE && invocation.options.to && !invocation.here)
        message(
            "what was kept still takes its space; to free that, run: sstage recover %s --discard",
            invocation.job);
    if (outcome == RECOVERY_FAILED && !invocation.here)
        message("not everything was %s", invocation.options.discards ? "discarded" : "recovered");
    settings_free(&settings);
    return invocation.here ? STATUSES[outcome] : final_status(outcome);
}
