/*
 * The jobs that `sstage submit --via` puts around the user's.
 *   sstage via-fetch SPOOL
 *   sstage via-deliver SPOOL [TASK]   with TASK, for `sstage recover`
 *   sstage via-tidy SPOOL
 */
#include "cli/commands.h"
#include "common/message.h"
#include "job/via/deliver.h"
#include "job/via/fetch.h"
#include "job/via/tidy.h"

#include <signal.h>

static int run(enum via_job job, int count, char **words)
{
    struct spool spool = {0};
    struct error error;
    uint64_t task = 0;
    int status = job == VIA_FETCH ? EXIT_STAGE_IN : EXIT_STAGE_OUT;
    signal(SIGPIPE, SIG_IGN);
    if (count < 1) {
        message("only sstage submit starts this command");
        status = EXIT_USAGE;
    } else if (spool_load(&spool, words[0], &error) < 0) {
        message("%s%s", error.text,
                error.kind != ERROR_ABSENT ? ""
                : getenv("SLURM_RESTART_COUNT")
                    ? "; the spool goes when the jobs have ended, so submit again"
                    : "; the spool must be on a file system that the nodes share, so name one "
                      "with --spool=");
    } else if (job == VIA_TIDY) {
        tidy_run(&spool);
        status = EXIT_SUCCESS;
    } else {
        text_to_number(count > 1     ? words[1]
                       : spool.array ? getenv("SLURM_ARRAY_TASK_ID")
                                     : "0",
                       &task);
        status = job == VIA_FETCH ? fetch_run(&spool, task) : deliver_run(&spool, task, count > 1);
    }
    spool_free(&spool);
    return status;
}

int command_via_fetch(int count, char **words)
{
    return run(VIA_FETCH, count, words);
}

int command_via_deliver(int count, char **words)
{
    return run(VIA_DELIVER, count, words);
}

int command_via_tidy(int count, char **words)
{
    return run(VIA_TIDY, count, words);
}
