#include "job/changes/tracker.h"

void tracker_attach(struct tracker *tracker, struct job *job)
{
    *tracker = (struct tracker){.write_watch = WRITE_WATCH_IDLE};
    job->tracking =
        (struct job_tracking){&tracker->baselines, &tracker->changes, &tracker->write_watch};
}

void tracker_detach(struct job *job)
{
    write_watch_stop(job);
    changes_free(job->tracking.changes);
    baselines_free(job->tracking.baselines);
    u64_map_free(&job->tracking.copied);
    job->tracking = (struct job_tracking){0};
}
