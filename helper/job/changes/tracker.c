#include "job/changes/tracker.h"

void tracker_attach(struct tracker *tracker, struct job *job)
{
    *tracker = (struct tracker){.write_watch = WRITE_WATCH_IDLE};
    snapshots_init(&tracker->snapshots, job);
    job->tracking =
        (struct job_tracking){&tracker->baselines, &tracker->changes, &tracker->write_watch,
                              &tracker->snapshots, PTHREAD_MUTEX_INITIALIZER};
}

void tracker_detach(struct job *job)
{
    write_watch_stop(job);
    changes_free(job->tracking.changes);
    /* An agent that loses its leader may still owe a push. */
    if (job->tracking.snapshots->count > 0)
        held_files_restore(&job->identity);
    snapshots_free(job->tracking.snapshots);
    baselines_free(job->tracking.baselines);
    u64_map_free(&job->tracking.copied);
    job->tracking = (struct job_tracking){0};
}
