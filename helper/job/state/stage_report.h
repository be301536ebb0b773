/* --stage-report: a line of JSON for each file that moved. */
#pragma once

#include "job/state/job_plan.h"

#include <pthread.h>

struct stage_report {
    int fd;
    pthread_mutex_t lock;
    struct buffer lines;
};

#define STAGE_REPORT_CLOSED ((struct stage_report){-1, PTHREAD_MUTEX_INITIALIZER})

/* Opens the file if the job wants one and it is not open yet. */
int stage_report_open(struct stage_report *report, const struct job_identity *identity,
                      const struct job_plan *plan, struct error *error);
/* From any thread. */
void stage_report_add(struct stage_report *report, const struct job_identity *identity,
                      const struct job_plan *plan, const struct transfer *transfer,
                      const struct entry *entry);
void stage_report_flush(struct stage_report *report);
void stage_report_close(struct stage_report *report);
