/* Read leases, by which the kernel tells of a file's writers. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <sys/types.h>

/* Harmless to a thread that does not wait for it. */
#define LEASE_SIGNAL SIGURG

/* Fails with EAGAIN if the file is open for writing. A later writer signals that thread alone. */
int lease_take(int fd, pid_t thread);
int lease_release(int fd);
/* Whether a writer waits for the release, or has stopped waiting. */
bool lease_is_broken(int fd);
/* Whether a process has the file open or mapped for writing, or we cannot tell. */
bool lease_may_have_writer(const char *path);
