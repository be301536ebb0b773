/* Puts the audit token in a job's comments. Only the job's first node does. */
#pragma once

#include "record.h"

/* Through the controller. Fails if this attempt is no longer running: it would land on the next. */
int comment_update(const struct record *record, unsigned audit, const char *token);
/* In accounting, for a job that the controller has ended. Syslog hears of a failure. */
void comment_update_final(const struct record *record, unsigned audit, const char *token);
