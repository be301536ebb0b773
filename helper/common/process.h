/* Runs other programs, without a shell and with a deadline. */
#pragma once

#include "common/error.h"
#include "common/text.h"

#include <sys/types.h>

struct command {
    char *const *argv; /* $PATH is searched only if argv[0] has no slash */
    char *const *environment;
    const struct buffer *input; /* NULL: none */
    bool shows_errors;          /* leave it our standard error; else that is discarded */
    double deadline;            /* monotonic; SIGKILL follows */
    size_t output_limit;
    /* Runs in the child just before exec; -1 stops it. */
    int (*prepare)(const void *context);
    const void *context;
};

/* Returns the exit status, or -1 if the program did not get to exit. */
int process_run(const struct command *command, struct buffer *output, struct error *error);

/* Whether `child` ended before `deadline`. */
bool process_wait(pid_t child, double deadline, int *status);
/* Whether a set of signals in /proc/PID/status, such as "SigCgt:", holds this one. */
bool process_has_signal(pid_t pid, const char *field, int number);
/* Gives a child default signal handling and an empty mask. */
void process_reset_signals(void);
/*
 * First thing in a command that root runs as a user. Root starts it like a setgid program, which
 * the user cannot trace. This gives up that group, and keeps the user's debuggers out.
 */
void process_settle_user_command(void);
/* To call before any thread starts: later, the kernel stops them all each time the table doubles.
 */
void process_widen_descriptor_table(void);
/* Allows this process as many descriptors as it may have, and returns that number. */
uint64_t process_raise_descriptor_limit(void);
