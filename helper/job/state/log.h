/* Tells the user and the admins what a job moved: the log, syslog and the audit token. */
#pragma once

#include "common/audit.h"
#include "job/state/job.h"

/* The line that says where $STAGE_DIR is. */
void log_place(const struct job_identity *identity);
/* A line in the log and one in syslog, and the figures for the token. */
void log_transfer(struct job *job, const struct transfer *transfer);
/* A line for a rule that moved nothing. */
void log_rule(struct job *job, const struct route *route, const char *outcome);
/* log_transfer() with no line in the job's log, and none in syslog unless something happened. */
void log_transfer_quietly(struct job *job, const struct transfer *transfer);
/* `phase` is FIELD_IN_STATE or FIELD_OUT_STATE. */
void log_state(struct job *job, enum field phase, enum audit_state state);
/* It reads the plan, so no rule may be added meanwhile. */
void log_token(struct job *job);
/* Brings the token's figures up to date, given what mounts have read so far. From any thread. */
void log_figures(struct job *job, uint64_t mounted_files, uint64_t mounted_bytes);
/* Has the token say how the latest push went, and when one last succeeded. From any thread. */
void log_push_ended(struct job *job, bool ok);
