#include "engine/workers/side_thread.h"

static void *run(void *context)
{
    struct side_thread *side = context;
    side->result = side->work(side->context, &side->error);
    return NULL;
}

int side_thread_start(struct side_thread *side, side_work *work, void *context, struct error *error)
{
    side->work = work;
    side->context = context;
    side->is_started = pthread_create(&side->thread, NULL, run, side) == 0;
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
