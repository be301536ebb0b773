/*
 * file-token JOB_ID UID STARTED AUDIT TOKEN
 * Puts the final audit token in the accounting record of a job that the controller has ended.
 *
 * sacctmgr would alter the user's comment, so this calls Slurm's library. It is a program of its
 * own because the processes that load the plugin have that library only partly set up.
 */
#include "common/audit.h"
#include "common/clock.h"
#include "common/settings.h"
#include "common/slurm/slurm_config.h"

#include <slurm/slurmdb.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define START_TIMEOUT 20.0
#define FIRST_PAUSE 0.1
#define LONGEST_PAUSE 5.0
#define CLOCK_SLACK 60

enum {
    WORD_ID = 1,
    WORD_UID,
    WORD_STARTED,
    WORD_AUDIT,
    WORD_TOKEN,
    WORD_COUNT
};

/* Selects this job's attempts around that time. In an array, a bare id can mean every task. */
static void select_attempts(const char *id, time_t started, slurmdb_job_cond_t *condition)
{
    const char *task = strchr(id, '_');
    slurm_selected_step_t *step = memory_new(sizeof(*step));
    step->array_task_id = task ? (uint32_t)strtoul(task + 1, NULL, 10) : NO_VAL;
    step->step_id.job_id = (uint32_t)strtoul(id, NULL, 10);
    step->het_job_offset = step->step_id.step_het_comp = step->step_id.step_id = NO_VAL;
    *condition = (slurmdb_job_cond_t){.cluster_list = slurm_list_create(NULL),
                                      .step_list = slurm_list_create(NULL),
                                      .db_flags = SLURMDB_JOB_FLAG_NOTSET,
                                      .flags = JOBCOND_FLAG_NO_STEP | JOBCOND_FLAG_NO_TRUNC |
                                               JOBCOND_FLAG_DUP,
                                      .usage_start = started - CLOCK_SLACK,
                                      .usage_end = started + CLOCK_SLACK};
    char *cluster = slurm_config_value("ClusterName");
    slurm_list_append(condition->cluster_list, cluster ? text_lower(cluster) : "");
    slurm_list_append(condition->step_list, step);
}

/* By how many seconds the attempt misses that moment. Its start may not be on record yet. */
static time_t distance(const slurmdb_job_rec_t *run, time_t moment)
{
    time_t from = run->start ? run->start : run->submit;
    return MAX(MAX(from - moment, run->end ? moment - run->end : 0), 0);
}

/* Rows have no attempt's number before Slurm 24.11, and the next one can be submitted at once. */
static const slurmdb_job_rec_t *find_attempt(void *connection, slurmdb_job_cond_t *condition,
                                             time_t started)
{
    __auto_type runs = slurmdb_jobs_get(connection, condition);
    const slurmdb_job_rec_t *best = NULL;
    for (const slurmdb_job_rec_t *run; runs && (run = slurm_list_pop(runs));) {
        time_t gain = best ? distance(best, started) - distance(run, started) : 1;
        if (gain > 0 || (gain == 0 && run->start > best->start))
            best = run;
    }
    return best;
}

/* When it changes a job, slurmdbd 24.11 heeds a time only beside a state. Else the latest wins. */
static void select_by_ending(const slurmdb_job_rec_t *run, slurmdb_job_cond_t *condition)
{
    condition->state_list = slurm_list_create(NULL);
    slurm_list_append(condition->state_list, text_format("%u", run->state));
    condition->usage_start = condition->usage_end = run->end;
    condition->flags |= JOBCOND_FLAG_NO_DEFAULT_USAGE;
}

/*
 * The controller's own last record would overwrite ours. So would the start of a short job, which
 * can reach slurmdbd after its end. Until then the row lacks a partition. A row that misses our
 * start is another attempt's, unless no better one comes: then the clocks differ.
 */
static bool is_final(const slurmdb_job_rec_t *run, uid_t uid, time_t started, double since)
{
    return run && run->end && run->uid == uid &&
           ((run->partition && *run->partition && distance(run, started) == 0) ||
            clock_monotonic() > since + START_TIMEOUT);
}

/* It waits for as long as it takes. The plugin sets the deadline. */
int main(int count, char **words)
{
    uint64_t uid;
    uint64_t started;
    uint64_t audit;
    if (count != WORD_COUNT || !text_to_number(words[WORD_UID], &uid) ||
        !text_to_number(words[WORD_STARTED], &started) ||
        !text_to_number(words[WORD_AUDIT], &audit) || !audit_is_token(words[WORD_TOKEN]))
        return EXIT_USAGE;
    slurm_init(NULL);
    slurmdb_job_cond_t condition;
    select_attempts(words[WORD_ID], (time_t)started, &condition);
    void *connection = NULL;
    const slurmdb_job_rec_t *found = NULL;
    double since = clock_monotonic();
    for (double pause = FIRST_PAUSE; !is_final(found, (uid_t)uid, (time_t)started, since);
         pause = MIN(pause * 2, LONGEST_PAUSE)) {
        /* A connection is one transaction, and would go on seeing the rows that it saw first. */
        if (connection)
            slurmdb_connection_close(&connection);
        clock_sleep(pause);
        connection = slurmdb_connection_get(NULL);
        found = connection ? find_attempt(connection, &condition, (time_t)started) : NULL;
    }
    select_by_ending(found, &condition);
    /* slurmdbd itself escapes each string that it receives. */
    slurmdb_job_rec_t change = {.derived_ec = NO_VAL};
    if (audit & AUDIT_IN_COMMENT)
        change.derived_es = audit_merge(FIRST_OF(found->derived_es, ""), words[WORD_TOKEN]);
    if (audit & AUDIT_IN_ADMIN_COMMENT)
        change.admin_comment = audit_merge(FIRST_OF(found->admin_comment, ""), words[WORD_TOKEN]);
    bool filed = slurmdb_job_modify(connection, &condition, &change) &&
                 slurmdb_connection_commit(connection, true) == SLURM_SUCCESS;
    slurmdb_connection_close(&connection);
    return filed ? EXIT_SUCCESS : EXIT_FAILURE;
}
