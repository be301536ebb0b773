/* The commands of sstage. Each gets the words after its name, and returns the exit status. */
#pragma once

#include "common/error.h"

#include <stdbool.h>

int command_submit(int count, char **words);
int command_run(int count, char **words);
int command_cp(int count, char **words);
int command_ls(int count, char **words);
int command_push(int count, char **words);
int command_out(int count, char **words);
int command_credentials(int count, char **words);
int command_exec(int count, char **words);
int command_report(int count, char **words);
int command_recover(int count, char **words);
int command_cache(int count, char **words);
int command_scratch(int count, char **words);
int command_config(int count, char **words);

/* Only the plugin, Slurm and other agents start these. */
int command_batch(int count, char **words);
int command_plan(int count, char **words);
int command_agent(int count, char **words);
int command_follower(int count, char **words);
int command_enter(int count, char **words);
int command_epilog(int count, char **words);
int command_measure(int count, char **words);
int command_tell(int count, char **words);
int command_survey(int count, char **words);
int command_evict(int count, char **words);
int command_unmount(int count, char **words);
int command_tidy(int count, char **words);
int command_via_fetch(int count, char **words);
int command_via_deliver(int count, char **words);
int command_via_tidy(int count, char **words);

#define EXIT_CANNOT_ENTER 69
/* Before each word of a command for `sstage enter`, since srun would split the line at a ":". */
#define ENTER_WORD_MARK "+"

/* Executes the user's command, or says why not and exits as a shell would. */
_Noreturn void command_become(const char *program, char **command);
/* Prints the error, and returns `status`. */
int command_fail(int status, const struct error *error);
/* Prints the complaint with the command's usage, and returns EXIT_USAGE. */
int command_misused(const char *command, const char *format, ...) PRINTF_LIKE(2);

struct plan;
/* tasks_check(), with its remarks shown to the user. */
int command_check_tasks(const struct plan *plan, const char *array, const char *exported,
                        struct error *error);
