#include "cli/installation.h"

#include "common/clock.h"
#include "common/io.h"
#include "common/message.h"
#include "common/path.h"
#include "common/plugin_protocol.h"
#include "common/slurm/slurm_command.h"
#include "common/slurm/slurm_config.h"
#include "common/trusted_path.h"
#include "config/private_dirs.h"
#include "slurm/query.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define PYXIS "spank_pyxis.so"
#define SBATCH_TIMEOUT 60.0

struct installation {
    const struct site *site;
    const struct settings *settings;
};

static int check_listed_once(const struct installation *installation, struct error *error)
{
    return installation->site->listings > 1 ? error_set(error, LISTED_TWICE) : 0;
}

static int check_required(const struct installation *installation, struct error *error)
{
    if (installation->site->required || installation->site->is_fetched)
        return 0;
    return error_set(error, "list the plugin as 'required', or a node that cannot load it runs "
                            "staged jobs unstaged");
}

/* pyxis enters the container in its task_init, and the agent must have started by then. */
static int check_order(const struct installation *installation, struct error *error)
{
    const struct site *site = installation->site;
    AUTO_STRINGS struct strings lines = {0};
    if (!site->is_fetched)
        slurm_config_lines(site->plugstack_path, &lines);
    for (size_t i = 0; i < lines.count; i++)
        if (strstr(lines.items[i], PYXIS) && !strings_contain(&site->later_plugins, PYXIS))
            return error_set(error, "list " PYXIS " after this plugin, or a staged job whose "
                                    "script runs in a container fails");
    return 0;
}

/* Whoever can replace one of our programs runs code as every user, or as root. */
static int check_program(const char *path, int mode, struct error *error)
{
    struct stat status;
    AUTO_FREE char *real = realpath(path, NULL);
    if (!real || access(real, mode) < 0 || stat(real, &status) < 0)
        return error_system(error, "%s", path);
    if (status.st_uid != 0 || (status.st_mode & (S_IWGRP | S_IWOTH)))
        return error_set(error, "users can write to %s; only root may", real);
    const char *const names[] = {path, real};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        AUTO_FREE char *directory = path_parent(names[i]);
        AUTO_CLOSE int fd = trusted_path_open(directory, false, error);
        if (fd < 0)
            return -1;
    }
    return 0;
}

static int check_plugin(const struct installation *installation, struct error *error)
{
    const char *path = FIRST_OF(installation->site->plugin_path, PLUGIN_FILE);
    if (*path == '/' && check_program(path, R_OK, error) < 0)
        return error_prefix(error, "the plugin");
    if (check_program(FILE_TOKEN_PATH, X_OK, error) < 0)
        return error_prefix(error, "the plugin's own program");
    AUTO_BUFFER struct buffer help = {0};
    slurm_command_run((const char *[]){"sbatch", "--help", NULL},
                      clock_monotonic() + SBATCH_TIMEOUT, &help, error);
    if (!strstr(buffer_text(&help), "--stage-in"))
        return error_set(error,
                         "sbatch --help lists no stage options; run it to see why, and "
                         "check that %s was built for this version of Slurm",
                         path);
    return 0;
}

static int check_helper(const struct installation *installation, struct error *error)
{
    if (check_program(installation->settings->text[SETTING_HELPER], X_OK, error) < 0)
        return error_prefix(error, "helper=");
    return 0;
}

/* Root looks for them in one place only. */
static int check_slurm_commands(const struct installation *installation, struct error *error)
{
    (void)installation;
    static const char *const PATHS[] = {SLURM_BINDIR "/squeue", SLURM_BINDIR "/scontrol",
                                        SLURM_BINDIR "/srun"};
    for (size_t i = 0; i < COUNT_OF(PATHS); i++)
        if (access(PATHS[i], X_OK) < 0)
            return error_system(error, "install Slurm's commands, or build --with-slurm=PREFIX: %s",
                                PATHS[i]);
    return 0;
}

static int check_scratch(const struct installation *installation, struct error *error)
{
    const char *scratch = installation->settings->text[SETTING_SCRATCH];
    AUTO_CLOSE int fd = trusted_path_open(scratch, false, error);
    return fd < 0 && error->kind != ERROR_ABSENT ? error_prefix(error, "scratch=%s", scratch) : 0;
}

static bool names_this_node(const char *nodes)
{
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, HOST_NAME_MAX);
    host[strcspn(host, ".")] = '\0';
    AUTO_STRINGS struct strings names = {0};
    struct error ignored;
    return *nodes && query_node_names(nodes, &names, &ignored) == 0 &&
           strings_contain(&names, FIRST_OF(text_from_environment("SLURMD_NODENAME"), host));
}

static int check_scratch_is_visible(const struct installation *installation, struct error *error)
{
    const char *scratch = installation->settings->text[SETTING_SCRATCH];
    AUTO_FREE char *plugin =
        slurm_config_value("NamespaceType") ?: slurm_config_value("JobContainerType");
    AUTO_STRINGS struct strings hidden = {0};
    if (plugin && text_ends(plugin, "tmpfs"))
        private_dirs_of_tmpfs(&hidden);
    else if (plugin && text_ends(plugin, "linux") &&
             private_dirs_of_namespace(names_this_node, &hidden, error) < 0)
        return -1;
    for (size_t i = 0; i < hidden.count; i++)
        if (path_below(hidden.items[i], scratch))
            return error_set(error, "scratch=%s: %s hides %s from jobs", scratch, plugin,
                             hidden.items[i]);
    return 0;
}

/* Users write there as themselves, and must be unable to remove each other's outputs. */
static int check_rescue_dir(const struct installation *installation, struct error *error)
{
    const char *path = installation->settings->text[SETTING_RESCUE_DIR];
    struct stat status;
    if (!path)
        return 0;
    if (stat(path, &status) < 0)
        return error_system(error, "rescue-dir=%s", path);
    if (!S_ISDIR(status.st_mode) || !(status.st_mode & S_ISVTX) ||
        !(status.st_mode & (S_IWGRP | S_IWOTH)))
        return error_set(error, "rescue-dir=%s must be a directory of mode 1777", path);
    return 0;
}

static void print_advice(const struct site *site, const struct settings *settings)
{
    if ((site->is_fetched || site_is_configless()) && !settings->text[SETTING_CONFIG])
        puts("note: configless Slurm does not send stage.yaml; if the site has one, name it with "
             "config=, so that a machine that lacks it fails");
    if (site->is_fetched)
        puts("note: this machine has none of Slurm's files; srun sstage config checks them");
    else if (!slurm_config_mentions("AccountingStorageType", "slurmdbd"))
        puts("note: without slurmdbd, the final token of a cancelled job reaches only syslog");
    else if ((settings->audit & AUDIT_IN_COMMENT) &&
             !slurm_config_mentions("AccountingStoreFlags", "job_comment"))
        puts("note: sacct shows Comment only with AccountingStoreFlags=job_comment");
    for (size_t i = 0; i < site->later_plugins.count; i++)
        printf("note: %s is listed later, so its task_init reaches the script but not staging\n",
               site->later_plugins.items[i]);
}

int installation_check(const struct site *site, const struct settings *settings)
{
    static int (*const CHECKS[])(const struct installation *, struct error *) = {
        check_listed_once, check_required,       check_order,   check_plugin,
        check_helper,      check_slurm_commands, check_scratch, check_scratch_is_visible,
        check_rescue_dir};
    if (site->listings == 0) {
        message("%s does not list spank_stage.so, so sbatch has no stage options; sstage run "
                "works without them",
                site->plugstack_path);
        return 1;
    }
    int faults = 0;
    for (size_t i = 0; i < COUNT_OF(CHECKS); i++) {
        struct error error;
        if (CHECKS[i](&(struct installation){site, settings}, &error) < 0) {
            message("%s", error.text);
            faults++;
        }
    }
    print_advice(site, settings);
    return faults;
}
