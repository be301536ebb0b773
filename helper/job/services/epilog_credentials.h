/* What the epilog needs to reach the job's stores. Root holds it on tmpfs, and never reads it. */
#pragma once

#include "job/state/job.h"

struct json_object *epilog_credentials_describe(struct job *job, bool for_this_node);
/* Takes the leader's credentials. */
void epilog_credentials_adopt(struct job *job, struct json_object *description);

void epilog_credentials_deposit(struct job *job);
/* Takes over what was deposited, which may be nothing. No other credentials are looked for. */
void epilog_credentials_restore(struct job *job, const char *deposit);
