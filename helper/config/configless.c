#include "config/configless.h"

#include "common/clock.h"
#include "common/plugin_protocol.h"
#include "common/slurm/slurm_command.h"
#include "common/slurm/slurm_config.h"

#include <resolv.h>
#include <string.h>
#include <unistd.h>

#define TIMEOUT 60.0

static bool dns_names_a_controller(void)
{
    struct __res_state resolver = {0};
    unsigned char answer[NS_PACKETSZ];
    if (res_ninit(&resolver) < 0)
        return false;
    int length = res_nsearch(&resolver, "_slurmctld._tcp", ns_c_in, ns_t_srv, answer, NS_PACKETSZ);
    res_nclose(&resolver);
    return length > 0;
}

bool configless_fetches(void)
{
    if (slurm_config_is_here())
        return false;
    AUTO_FREE char *sbatch = slurm_command_path("sbatch");
    return text_from_environment("SLURM_CONF_SERVER") ||
           (access(sbatch, X_OK) == 0 && dns_names_a_controller());
}

/* No command prints the plugstack.conf that it fetched, but sbatch gives the plugin its line. */
int configless_ask_plugin(struct strings *arguments, struct error *error)
{
    AUTO_BUFFER struct buffer output = {0};
    if (slurm_command_run_with((const char *[]){"sbatch", "--version", NULL},
                               TELL_SETTINGS_VARIABLE "=1", clock_monotonic() + TIMEOUT, &output,
                               error) < 0) {
        error_prefix(error, "cannot get the site's settings from Slurm's controller");
        error_append(error, "; run sbatch --version to see why");
        error->kind = ERROR_TRANSIENT;
        return -1;
    }
    AUTO_STRINGS struct strings lines = {0};
    strings_split(&lines, buffer_text(&output), "\n");
    int listings = 0;
    for (size_t i = 0; i < lines.count; i++)
        if (text_starts(lines.items[i], TOLD_SETTINGS) && ++listings == 1)
            strings_split(arguments, lines.items[i] + strlen(TOLD_SETTINGS), " ");
    return listings;
}
