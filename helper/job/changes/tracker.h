/* Owns what a job needs to tell how its outputs have changed, for as long as it stages files. */
#pragma once

#include "job/changes/baseline.h"
#include "job/changes/changes.h"
#include "job/changes/write_watch.h"
#include "job/snapshot/snapshot.h"

struct tracker {
    struct baselines baselines;
    struct changes changes;
    struct write_watch write_watch;
    struct snapshots snapshots;
};

/* Points `job->tracking` into the tracker, until tracker_detach() frees what that holds. */
void tracker_attach(struct tracker *tracker, struct job *job);
void tracker_detach(struct job *job);
