/* What a leader or a follower runs beside its job, for as long as it lives. */
#pragma once

#include "job/background/pusher.h"
#include "job/background/send_ahead.h"
#include "job/changes/tracker.h"
#include "job/nodes/leader.h"
#include "job/services/credential_broker.h"
#include "job/services/space_broker.h"
#include "job/stage_in/mounts.h"

struct agent {
    struct job *job;
    struct control control;
    struct credential_broker credentials;
    struct space_broker space;
    struct followers followers;
    struct mounts mounts;
    struct tracker tracker;
    struct pusher pusher;
    struct send_ahead ahead;
    bool scratch_may_vanish; /* at the end of the Slurm job, as a $TMPDIR often does */
};

/* The job is initialised, and is freed after the agent. */
void agent_init(struct agent *agent, struct job *job);
/* Without an epilog, once the attempt is closed: removes all that need not stay on this node. */
int agent_tidy_up(struct agent *agent, struct error *error);
void agent_free(struct agent *agent);
