/* Runs the helper as a job's user. This is the only way in which root touches a job's files. */
#pragma once

#include "record.h"

struct user_command {
    const char *command;
    const char *argument; /* after the job's directory; may be NULL */
    const struct buffer *input;
    double deadline;
    bool needs_set_uid; /* it runs fusermount3 */
};

/* Returns the exit status, or -1. Only the record's user and groups count. */
int as_user_start(const struct record *record, const struct settings *settings,
                  const char *directory, const struct user_command *user_command,
                  struct buffer *output, struct error *error);
/*
 * The same on the job's directory. Lines for syslog are passed on; `token`, if set, receives the
 * last audit token.
 */
int as_user_run(const struct record *record, const struct settings *settings,
                const struct user_command *user_command, char **token);
/* Detaches the mounts that the job has left, if there are any. */
void as_user_unmount(const struct record *record, const struct settings *settings);
/* A user's variables. Those that would make the helper load the job's libraries are renamed. */
void as_user_environment(char *const *variables, struct strings *environment);
