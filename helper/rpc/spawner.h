/*
 * Starts the programs that bring up the other nodes' agents. It is a process apart, in a session of
 * its own: a SIGTERM that reached srun would kill every agent, and the processes that the script
 * left running are ended without it.
 */
#pragma once

#include "common/error.h"
#include "common/text.h"

/*
 * Returns the channel to it. Call while this process has one thread. The programs get
 * `environment`, and write to the file `log`.
 */
int spawner_start(char *const *environment, const char *log, struct error *error);
/* `number` comes back from spawner_next_ended() once the program has. */
void spawner_run(int channel, uint32_t number, const struct strings *argv);
/* Does not wait. */
bool spawner_next_ended(int channel, uint32_t *number);
