/* Watches over the script's process, and gives it each signal exactly once. */
#pragma once

#include "common/script_env.h"

#include <sys/types.h>

enum signal_step {
    SIGNAL_RECEIVED,
    SIGNAL_PASSING_ON, /* only if it did not reach the script by itself */
};

struct script {
    pid_t pid;
    int release_fd;
    int signal_fd;
    pid_t signal_probe; /* an idle child: a signal that it got too has reached the script already */
    int probe_fd;
    int stop_signal; /* the first signal that asked us to end; else 0 */
    int status;      /* as from waitpid() */
    bool catches_stop_signal;
    /* Optional. Called for a signal that asks the script to end. */
    void (*on_stop_signal)(void *context, enum signal_step step);
    void *context;
};

/* `pid` is our child, waiting on the other end of `release_fd`. Call before any thread starts. */
void script_adopt(struct script *script, pid_t pid, int release_fd);
/* While no script runs: takes in the signals that came, and says whether one asked us to end. */
bool script_stop_requested(void *script);
void script_release(struct script *script, const struct script_env *script_env);
/* Forwards signals until the script has ended. A script that was not released ends at once. */
void script_wait(struct script *script);
/* The exit status for a wait status. If that is a signal's, this process dies of it instead. */
int script_exit_like(int status);
