/* Finds the command, and prints help. */
#include "cli/commands.h"
#include "cli/help.h"
#include "common/message.h"
#include "common/process.h"
#include "common/spelling.h"
#include "common/text.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define EXIT_NOT_EXECUTABLE 126
#define EXIT_NOT_FOUND 127

static const struct subcommand {
    const char *name;
    int (*run)(int count, char **words);
    const char *usage; /* NULL: not for people */
    const char *purpose;
    void (*details)(void);
} COMMANDS[] = {
    {"submit", command_submit, "[--SETTING=VALUE...] [SBATCH_OPTION...] SCRIPT [ARGUMENT...]",
     "submit a script with stage options, with or without the plugin", help_submit},
    {"run", command_run, "[OPTION...] -- COMMAND...", "stage in, run a command, stage out",
     help_run},
    {"cp", command_cp, "[--SETTING=VALUE...] SOURCE[,OPTION...] DEST", "make one transfer",
     help_cp},
    {"ls", command_ls, "[--SETTING=VALUE...] SOURCE[,OPTION...]", "list a source", help_ls},
    {"push", command_push, "[--no-wait] [PATH...]",
     "in a job: send the named stage-out rules now; by default the when=always ones", NULL},
    {"out", command_out, "PATH[,to=DEST][,OPTION...]", "in a job: add a stage-out rule", help_out},
    {"credentials", command_credentials, "[PROFILE]",
     "in a job: print its AWS credentials, as credential_process wants them", NULL},
    {"exec", command_exec, "JOBID [--node=NAME] [-- COMMAND...]",
     "run a command, by default a shell, in a running job's $STAGE_DIR", help_exec},
    {"report", command_report,
     "[--json] JOBID | [--json] [--since=TIME] [--until=TIME] [--user=NAMES]",
     "show what a job, an array or each user moved", help_report},
    {"recover", command_recover,
     "JOBID|DIRECTORY [--to=DEST | --delete[=no] | --discard] [--nodes=NODES] [-- SRUN_OPTION...]",
     "finish a job's stage-out, or copy or discard its kept outputs", help_recover},
    {"cache", command_cache, "list|prune [--scratch=DIR]",
     "show your cache on this node, or remove what is idle", help_cache},
    {"scratch", command_scratch, "[--clear [--discard] | --check]",
     "as root: show this node's scratch by user, clear it, or check its health", help_scratch},
    {"config", command_config, "", "show the settings, and check the installation", help_config},
    {"plan", command_plan, NULL, NULL, NULL},
    {"batch", command_batch, NULL, NULL, NULL},
    {"agent", command_agent, NULL, NULL, NULL},
    {"member", command_follower, NULL, NULL, NULL},
    {"enter", command_enter, NULL, NULL, NULL},
    {"epilog", command_epilog, NULL, NULL, NULL},
    {"measure", command_measure, NULL, NULL, NULL},
    {"tell", command_tell, NULL, NULL, NULL},
    {"survey", command_survey, NULL, NULL, NULL},
    {"evict", command_evict, NULL, NULL, NULL},
    {"unmount", command_unmount, NULL, NULL, NULL},
    {"tidy", command_tidy, NULL, NULL, NULL},
    {"via-fetch", command_via_fetch, NULL, NULL, NULL},
    {"via-deliver", command_via_deliver, NULL, NULL, NULL},
    {"via-tidy", command_via_tidy, NULL, NULL, NULL},
};

static const struct subcommand *find_command(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(COMMANDS); i++)
        if (text_equal(name, COMMANDS[i].name))
            return &COMMANDS[i];
    return NULL;
}

int command_fail(int status, const struct error *error)
{
    message("%s", error->text);
    return status;
}

int command_misused(const char *command, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    AUTO_FREE char *complaint = text_vformat(format, arguments);
    va_end(arguments);
    message("%s", complaint);
    message("usage: sstage %s %s", command, find_command(command)->usage);
    return EXIT_USAGE;
}

void command_become(const char *program, char **command)
{
    execvp(program, command);
    int cause = errno;
    message("cannot run %s: %s", command[0], strerror(cause));
    if (cause == ENOENT && !strchr(command[0], '/') && access(command[0], F_OK) == 0)
        message("for the one in this directory, write ./%s", command[0]);
    _exit(cause == ENOENT ? EXIT_NOT_FOUND : EXIT_NOT_EXECUTABLE);
}

static void print_overview(FILE *stream)
{
    fputs("usage: sstage COMMAND [ARGUMENT...]\n\n", stream);
    for (size_t i = 0; i < COUNT_OF(COMMANDS); i++)
        if (COMMANDS[i].usage)
            fprintf(stream, "  %-13s%s\n", COMMANDS[i].name, COMMANDS[i].purpose);
    fputs("\n`sstage COMMAND --help` and `man sstage` say more.\n", stream);
}

static int print_help(const struct subcommand *command)
{
    if (!command || !command->usage) {
        print_overview(stdout);
        return EXIT_SUCCESS;
    }
    printf("usage: sstage %s %s\n\n%s\n", command->name, command->usage, command->purpose);
    if (command->details)
        command->details();
    return EXIT_SUCCESS;
}

static bool asks_for_help(const char *word)
{
    return text_equal(word, "--help") || text_equal(word, "-h");
}

/* What follows `--`, or the name of a command or a script, belongs to another program. */
static bool options_ask_for_help(const struct subcommand *command, char **words)
{
    bool runs_another = command->run == command_run || command->run == command_submit ||
                        command->run == command_batch;
    for (; *words && !text_equal(*words, "--"); words++) {
        if (asks_for_help(*words))
            return true;
        if (runs_another && **words != '-')
            break;
    }
    return false;
}

static int refuse_unknown(const char *name)
{
    struct error error;
    struct spelling spelling = {.typed = name};
    for (size_t i = 0; i < COUNT_OF(COMMANDS); i++)
        if (COMMANDS[i].usage)
            spelling_offer(&spelling, COMMANDS[i].name);
    error_set(&error, "unknown command '%s'", name);
    spelling_hint(&spelling, &error);
    return command_fail(EXIT_USAGE, &error);
}

int main(int argc, char **argv)
{
    if (argc < 2) {
        print_overview(stderr);
        return EXIT_USAGE;
    }
    if (asks_for_help(argv[1]) || text_equal(argv[1], "help"))
        return print_help(find_command(argv[2]));
    if (text_equal(argv[1], "--version")) {
        puts("sstage " PACKAGE_VERSION);
        return EXIT_SUCCESS;
    }
    const struct subcommand *command = find_command(argv[1]);
    if (!command)
        return refuse_unknown(argv[1]);
    if (options_ask_for_help(command, argv + 2))
        return print_help(command);
    process_widen_descriptor_table();
    return command->run(argc - 2, argv + 2);
}
