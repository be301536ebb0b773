#include "filler.h"

#include "as_user.h"
#include "common/clock.h"
#include "common/io.h"

#include <stdlib.h>
#include <sys/param.h>

#define MEASURE_TIMEOUT 30.0
/* Files' times lag behind the clock, and a long write is dated by its start. */
#define FILE_TIME_LAG 0.1
#define MEASURED_NUMBERS 9
/* Their pids must fit in one argument. */
#define MOST_PROCESSES 10000

static const struct running_job *find_job(const struct running_jobs *jobs, const char *name)
{
    for (size_t i = 0; i < jobs->count; i++)
        if (text_equal(jobs->items[i].record.name, name))
            return &jobs->items[i];
    return NULL;
}

void filler_list_jobs(struct running_jobs *jobs, const struct settings *settings)
{
    AUTO_FREE char *path = record_path(settings, RECORDS_RUNNING, "");
    AUTO_STRINGS struct strings ids = {0};
    io_list_directory(path, &ids);
    for (size_t i = 0; i < ids.count; i++) {
        AUTO_FREE char *name =
            record_find_running(settings, (uint32_t)strtoul(ids.items[i], NULL, 10));
        struct running_job job = {RECORD_EMPTY};
        struct error ignored;
        if (name && !find_job(jobs, name) &&
            record_open(&job.record, settings, RECORDS_ACTIVE, name, &ignored) == 0 &&
            job.record.job_id) {
            io_close(&job.record.fd);
            *ARRAY_APPEND(jobs->items, jobs->count) = job;
        } else {
            record_close(&job.record);
        }
    }
}

void filler_free_jobs(struct running_jobs *jobs)
{
    for (size_t i = 0; i < jobs->count; i++)
        record_close(&jobs->items[i].record);
    free(jobs->items);
    *jobs = (struct running_jobs){0};
}

static void measure(struct running_job *job, double since, const struct settings *settings)
{
    AUTO_FREE char *directory = record_job_directory(settings, job->record.name);
    AUTO_BUFFER struct buffer argument = {0};
    buffer_add_format(&argument, "%.0f", since * 1e9);
    for (size_t i = 0; i < MIN(job->processes.count, MOST_PROCESSES); i++)
        buffer_add_format(&argument, ",%d", job->processes.paused[i]);
    AUTO_BUFFER struct buffer output = {0};
    AUTO_STRINGS struct strings words = {0};
    struct error ignored;
    struct user_command command = {"measure", argument.data, NULL,
                                   clock_monotonic() + MEASURE_TIMEOUT};
    as_user_start(&job->record, settings, directory, &command, &output, &ignored);
    strings_split(&words, buffer_text(&output), " \n");
    uint64_t numbers[MEASURED_NUMBERS];
    for (size_t i = 0; i < MEASURED_NUMBERS; i++)
        if (i >= words.count || !text_to_number(words.items[i], &numbers[i]))
            return;
    double *amounts[] = {job->size, job->output, job->fresh, job->fresh_output};
    for (size_t i = 0; i < COUNT_OF(amounts) * RESOURCE_COUNT; i++)
        amounts[i / RESOURCE_COUNT][i % RESOURCE_COUNT] = (double)numbers[i];
    job->last_write = (double)numbers[MEASURED_NUMBERS - 1] / 1e9;
    job->is_measured = true;
}

/* What a job has certainly added to the disk, and how much of that its script is to answer for. */
struct growth {
    double all;
    double by_script;
};

static struct growth growth_in_burst(const struct running_job *job,
                                     const struct disk_history *history, enum resource kind)
{
    bool took_the_last = job->last_write > history->had_room - FILE_TIME_LAG;
    /* Once an attempt is closed, its inputs cannot be told from the rest. */
    if (!job->processes.has_script)
        return (struct growth){job->fresh[kind], job->fresh[kind]};
    return (struct growth){job->fresh[kind], took_the_last ? job->fresh_output[kind] : 0};
}

static struct growth growth_since_measured(const struct running_job *job,
                                           const struct disk_history *history, enum resource kind)
{
    const struct running_job *before = find_job(&history->measured, job->record.name);
    if (!job->is_measured || (before && !before->is_measured))
        return (struct growth){0};
    if (!before)
        return (struct growth){job->size[kind], job->output[kind]};
    double grown = MAX(job->size[kind] - before->size[kind], 0);
    return (struct growth){grown, grown};
}

/*
 * The first look can only go by new files. Later ones compare sizes. Either way, a script must have
 * added more than any other, and more than all that no staged job accounts for.
 */
static struct running_job *find_for(struct running_jobs *jobs, const struct disk_history *history,
                                    const struct disk_level *level, enum resource kind)
{
    bool is_first = history->measured.count == 0;
    double unexplained =
        is_first ? history->burst[kind] : history->most_free[kind] - level->free[kind];
    if (level->free[kind] >= level->floor[kind] || unexplained <= 0)
        return NULL;
    struct running_job *filler = NULL;
    double most = is_first ? level->floor[kind] / 2 : 0;
    for (struct running_job *job = jobs->items; job < jobs->items + jobs->count; job++) {
        struct growth growth =
            (is_first ? growth_in_burst : growth_since_measured)(job, history, kind);
        unexplained -= growth.all;
        if (growth.by_script > most &&
            (job->output[kind] >= level->floor[kind] || !job->processes.has_script)) {
            most = growth.by_script;
            filler = job;
        }
    }
    return most >= unexplained ? filler : NULL;
}

struct running_job *filler_find(struct running_jobs *jobs, const struct disk_history *history,
                                const struct disk_level *level, const struct settings *settings)
{
    for (size_t i = 0; i < jobs->count; i++)
        measure(&jobs->items[i], history->before_burst.time - FILE_TIME_LAG, settings);
    return find_for(jobs, history, level, BYTES) ?: find_for(jobs, history, level, INODES);
}
