#include "epilog.h"

#include "as_user.h"
#include "cleanup.h"
#include "common/clock.h"
#include "common/plugin_protocol.h"
#include "common/slurm/slurm_command.h"
#include "common/slurm/slurm_config.h"
#include "sweep.h"

#include <sys/param.h>

#define SLURM_UNLIMITED 65534
#define SHARE_OF_SLURM_TIMEOUT 0.75
/* The helper is asked to stop this much earlier than it is killed, to record where it got to. */
#define SHARE_FOR_RESCUE 0.85
#define LONGEST_GRACE 10.0
/* The next job gets its space back, unless that takes long. Removal then goes on beside it. */
#define TIDY_TIMEOUT 10.0
#define CONTROLLER_TIMEOUT 12.0

static double time_allowed(const struct settings *settings)
{
    AUTO_FREE char *text = slurm_config_value("EpilogTimeout");
    if (!text)
        text = slurm_config_value("PrologEpilogTimeout");
    uint64_t limit = 0;
    if (!text_to_number(text, &limit) || limit == 0 || limit >= SLURM_UNLIMITED)
        return settings->rescue_seconds;
    return MIN(settings->rescue_seconds, (double)limit * SHARE_OF_SLURM_TIMEOUT);
}

static int rescue(const struct record *record, const struct settings *settings, double deadline,
                  const char *timing)
{
    double left = deadline - clock_monotonic();
    AUTO_FREE char *argument =
        text_format("%.1f,%s", MAX(left * SHARE_FOR_RESCUE, left - LONGEST_GRACE), timing);
    AUTO_BUFFER struct buffer secrets = {0};
    record_read_runtime_file(record, RUNTIME_FILE_SECRETS, &secrets);
    return as_user_run(record, settings,
                       &(struct user_command){"epilog", argument, &secrets, deadline}, NULL);
}

/* A node that was down runs the epilog when it returns, however long after. */
static bool is_completing(uint32_t job_id, double deadline)
{
    AUTO_FREE char *id = text_format("%u", job_id);
    AUTO_SLURM_TABLE struct slurm_table jobs = {0};
    slurm_table_read_job(&jobs, id, "JobID,State",
                         MIN(deadline, clock_monotonic() + CONTROLLER_TIMEOUT));
    for (size_t i = 0; i < jobs.count; i++)
        if (text_equal(jobs.rows[i].cells[0], id) &&
            text_equal(jobs.rows[i].cells[1], "COMPLETING"))
            return true;
    return false;
}

void epilog_run(uint32_t job_id, const struct settings *settings)
{
    double started = clock_monotonic();
    AUTO_FREE char *name = record_find_running(settings, job_id);
    struct record record = RECORD_EMPTY;
    struct error ignored;
    if (name && record_open(&record, settings, RECORDS_ACTIVE, name, &ignored) == 0 &&
        record_lock(&record, settings)) {
        double deadline = started + time_allowed(settings);
        as_user_unmount(&record, settings);
        if (rescue(&record, settings, deadline, "") == EXIT_EPILOG_WRITE_ONLY)
            rescue(&record, settings, deadline,
                   is_completing(job_id, deadline) ? EPILOG_IN_TIME : EPILOG_LATE);
        cleanup_start(&record, settings, MIN(deadline, clock_monotonic() + TIDY_TIMEOUT));
    }
    record_close(&record);
    sweep_start(settings);
}
