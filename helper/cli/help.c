#include "cli/help.h"

#include "common/plugin_protocol.h"
#include "common/settings.h"
#include "config/store_config.h"
#include "plan/rule.h"

#include <stdio.h>

static void print_entry(const char *dashes, const char *name, const char *placeholder,
                        const char *help)
{
    AUTO_FREE char *left = text_format("%s%s%s%s", dashes, name, placeholder ? "=" : "",
                                       placeholder ? placeholder : "");
    printf("  %-39s %s\n", left, help);
}

static void print_rule_options(unsigned kinds)
{
    /* Only sstage out takes stage-out rules alone, and its script's environment is already set. */
    bool takes_env = kinds != 1U << RULE_OUT;
    puts("\nOptions of a rule:");
    for (size_t id = 0; id < OPTION_COUNT; id++)
        if (RULE_OPTIONS[id].kinds & kinds && (id != OPTION_ENV || takes_env))
            print_entry("", RULE_OPTIONS[id].key,
                        RULE_OPTIONS[id].traits & TRAIT_VALUE_IS_OPTIONAL
                            ? NULL
                            : RULE_OPTIONS[id].placeholder,
                        RULE_OPTIONS[id].help);
}

static void print_settings(const char *dashes, unsigned reach)
{
    puts("\nSettings:");
    for (size_t id = 0; id < SETTING_COUNT; id++)
        if (SETTINGS[id].reach >= reach)
            print_entry(dashes, SETTINGS[id].key, SETTINGS[id].placeholder, SETTINGS[id].help);
}

static void print_stage_options(void)
{
#define PRINT_OPTION(name, placeholder, help) print_entry("--", name, placeholder, help);
    STAGE_OPTIONS(PRINT_OPTION)
}

void help_submit(void)
{
    puts("\nOptions, also on #SBATCH lines, besides all of sbatch's:");
    print_stage_options();
    print_rule_options(1U << RULE_IN | 1U << RULE_OUT);
    print_settings("--", REACH_SUBMIT);
    puts("\nThe output and the exit status are those of sbatch.");
}

void help_run(void)
{
    puts("\nOptions, as for sbatch:");
    print_stage_options();
    print_entry("--", "dry-run", NULL, "print what would move; reads a script's #SBATCH lines");
    print_rule_options(1U << RULE_IN | 1U << RULE_OUT);
    print_settings("--", REACH_JOBS);
    puts("\nExit status: the command's; 64 bad usage, 74 stage-in failed, 75 stage-out failed.");
}

void help_cp(void)
{
    puts("\nA directory's contents land at DEST. One side must be a file system path.\n"
         "With - as DEST, one file is written to standard output.");
    print_rule_options(1U << RULE_COPY);
    print_settings("--", REACH_TRANSFERS);
}

void help_ls(void)
{
    puts("\nPrints the size, a tab and the name of each entry of a directory. With a glob,\n"
         "include=, exclude= or files=, prints all files that a rule would move. SOURCE is\n"
         "written as for cp.");
    print_settings("--", REACH_TRANSFERS);
}

void help_out(void)
{
    print_rule_options(1U << RULE_OUT);
}

void help_exec(void)
{
    puts("");
    print_entry("--", "node", "NAME", "which of the job's nodes; by default the script's");
    puts("\nThe command is killed when the job's script ends.\n"
         "Exit status: the command's; 64 bad usage, 69 the job cannot be entered.");
}

void help_report(void)
{
    puts("");
    print_entry("--", "since", "TIME",
                "as sacct reads it: 2027-01-01, now-7days; by default midnight");
    print_entry("--", "until", "TIME", "the same; by default now");
    print_entry("--", "user", "NAMES", "by default everyone whose jobs you may see");
    print_entry("--", "json", NULL, "print everything, as JSON");
}

void help_recover(void)
{
    puts("");
    print_entry("--", "to", "DEST[,OPTION...]", "copy all kept outputs there instead");
    print_entry("--", "delete", NULL, "also remove there the files that the log asked about");
    print_entry("--", "delete=no", NULL, "leave those files");
    print_entry("--", "discard", NULL, "remove all that is kept instead, and free its space");
    print_entry("--", "nodes", "NODES", "where to look, if Slurm no longer knows the job");
    print_entry("-- ", "SRUN_OPTION...", NULL, "for the job that runs on those nodes");
}

void help_cache(void)
{
    puts("");
    print_entry("--", "scratch", "DIR", "the cache that `sstage run --scratch=DIR` uses");
}

void help_scratch(void)
{
    puts("");
    print_entry("--", "clear", NULL, "move kept outputs off the node, and evict all that is idle");
    print_entry("--", "discard", NULL, "with --clear: remove kept outputs instead");
    print_entry("--", "check", NULL, "exit 0 if a staged job could start; 1 fault, 75 no space");
}

void help_config(void)
{
    print_settings("", REACH_PLUGIN);
    puts("\nKeys of stage.yaml, for each URL prefix:");
    for (enum store_key key = 0; key < STORE_KEY_COUNT; key++)
        printf("  %s:\n", store_key_name(key));
}
