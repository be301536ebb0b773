/* sstage submit: sbatch with the stage options, whether or not the cluster has the plugin. */
#include "cli/commands.h"
#include "cli/submit/via_submit.h"

#include <stdlib.h>

int command_submit(int count, char **words)
{
    (void)count;
    struct submission submission;
    struct error error;
    int status;
    /* sbatch exits 1 when the plugin refuses a job. */
    if (submission_read(words, &submission, &error) < 0)
        status = command_fail(EXIT_FAILURE, &error);
    else if (via_submit_applies(&submission))
        status = via_submit(&submission);
    else
        status = submission_run(&submission, NULL, NULL, NULL);
    submission_free(&submission);
    return status;
}
