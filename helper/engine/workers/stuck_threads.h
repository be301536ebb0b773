/*
 * Gives up threads that are stuck in the kernel, where nothing can cancel them. Each is sent a
 * signal whose handler never returns. If its system call ever ends, the handler runs before any
 * other code, so the thread does nothing more. Its stack, and all that it had allocated, stay.
 */
#pragma once

#include <stdbool.h>

struct tracked_thread;

/* For a thread that is about to start. `given_up` may be NULL; it is called on another thread. */
struct tracked_thread *stuck_threads_track(void *owner, void (*given_up)(void *context),
                                           void *context);
/* The thread calls these first and last. */
void stuck_threads_enter(struct tracked_thread *thread);
void stuck_threads_untrack(struct tracked_thread *thread);
/* Whom the calling thread works for; NULL if nobody, or if it is not tracked. */
void *stuck_threads_owner(void);
void stuck_threads_set_owner(void *owner);

/*
 * Returns once no thread works for an owner that `is_meant`. Each has then finished, or has been
 * given up after sleeping for `seconds`. No new work for these owners may start meanwhile.
 */
void stuck_threads_give_up(bool (*is_meant)(void *owner, void *context), void *context,
                           double seconds);

/* Starts a thread that takes no signal, and is detached unless `joinable`. False if it cannot. */
bool stuck_threads_start(void *(*work)(void *context), void *context, bool joinable);
/* From now on exit() runs no earlier handlers, which might wait for a thread that is stuck. */
void stuck_threads_skip_exit_handlers(void);
