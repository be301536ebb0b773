/* Starts this node's mount daemon, waits for its steps, and ends it. */
#pragma once

#include "job/state/job.h"
#include "mount/protocol.h"

#include <semaphore.h>

/* Starts zeroed. */
struct mount_daemon {
    pid_t pid;
    int channel;
    struct mount_report *reports; /* one for each of the first `count` rules */
    size_t count;

    /* As the child of a thread of its own, it is not taken for an orphan of the script's. */
    pthread_t parent;
    sem_t has_started;
    sem_t has_ended;
};

int mount_daemon_start(struct mount_daemon *daemon, struct job *job, struct error *error);
/* Waits until it has finished a step. The job can interrupt that. */
int mount_daemon_await(struct mount_daemon *daemon, struct job *job, struct error *error);
/* Has it take its second step, at the points in the reports. */
void mount_daemon_mount(struct mount_daemon *daemon);
/* Returns false if it had died. Its reports stay. */
bool mount_daemon_stop(struct mount_daemon *daemon);
void mount_daemon_free(struct mount_daemon *daemon);
