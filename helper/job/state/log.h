/* Tells the user and the admins what a job moved: the log, syslog and the audit token. */
#pragma once

#include "common/audit.h"
#include "job/state/job.h"

/* A line in the log and one in syslog, and the figures for the token. */
void report_transfer(struct job *job, const struct transfer *transfer);
/* A line for a rule that moved nothing. */
void report_rule(struct job *job, const struct route *route, const char *outcome);
/* `phase` is FACT_IN_STATE or FACT_OUT_STATE. */
void report_state(struct job *job, enum fact phase, enum audit_state state);
void report_token(struct job *job);
