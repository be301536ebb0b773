#include "engine/workers/side_thread.h"

#include "engine/workers/stuck_threads.h"

static void *run(void *context)
{
    struct side_thread *side = context;
    stuck_threads_enter(side->tracked);
    side->result = side->work(side->context, &side->error);
    stuck_threads_untrack(side->tracked);
    return NULL;
}

int side_thread_start(struct side_thread *side, side_work *work, void *context, struct error *error)
{
    side->work = work;
    side->context = context;
    side->tracked = stuck_threads_track(stuck_threads_owner(), NULL, NULL);
    side->is_started = pthread_create(&side->thread, NULL, run, side) == 0;
    if (!side->is_started)
        stuck_threads_untrack(side->tracked);
    return side->is_started ? 0 : error_set(error, "cannot start a thread");
}

int side_thread_join(struct side_thread *side, struct error *error)
{
    if (!side->is_started)
        return 0;
    pthread_join(side->thread, NULL);
    side->is_started = false;
    if (side->result < 0)
        *error = side->error;
    return side->result;
}
