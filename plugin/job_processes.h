/* Finds a job's processes on this node, and signals them with no more right than their user has. */
#pragma once

#include "record.h"

struct job_processes {
    pid_t *paused;
    size_t count;
    bool has_script; /* the last look found a process besides the agent */
};

/* Says that `stepd` runs a step of the job, for as long as `steps`, an open file, stays open. */
void job_processes_announce(int steps, uint32_t job_id, pid_t stepd, bool has_agent);

/* These take another descriptor of that file. They pause and kill all but the job's agent. */
void job_processes_pause(struct job_processes *processes, int steps, const struct record *record);
/* An agent that its user has stopped is continued, to close the attempt. */
void job_processes_kill(int steps, const struct record *record);
/* Continues only what we paused, and so not a suspended job. */
void job_processes_resume(struct job_processes *processes, const struct record *record);
