/* --stage-report: a line of JSON for each file that moved. */
#pragma once

#include "engine/transfer/transfer.h"

#include <pthread.h>

struct job;

struct file_report {
    int fd;
    pthread_mutex_t lock;
    struct buffer lines;
};

#define FILE_REPORT_CLOSED ((struct file_report){-1, PTHREAD_MUTEX_INITIALIZER})

/* Opens the file if the job wants one and it is not open yet. */
int file_report_open(struct job *job, struct error *error);
/* From any thread. */
void file_report_add(struct job *job, const struct transfer *transfer, const struct entry *entry);
void file_report_flush(struct file_report *report);
void file_report_close(struct file_report *report);
