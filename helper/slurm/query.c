#include "slurm/query.h"

#include "common/clock.h"
#include "common/slurm_command.h"

#include <string.h>

#define PATIENCE 60.0

int query_slurm(const char *const *argv, const char *separators, struct strings *pieces,
                struct error *error)
{
    AUTO_BUFFER struct buffer output = {0};
    if (slurm_command_run(argv, clock_monotonic() + PATIENCE, &output, error) < 0)
        return -1;
    strings_split(pieces, buffer_text(&output), separators);
    return 0;
}

int query_node_names(const char *list, struct strings *names, struct error *error)
{
    return query_slurm((const char *[]){"scontrol", "show", "hostnames", list, NULL}, "\n", names,
                       error);
}

bool query_controller_is_down(void)
{
    AUTO_BUFFER struct buffer output = {0};
    struct error ignored;
    slurm_command_run((const char *[]){"scontrol", "ping", NULL}, clock_monotonic() + PATIENCE,
                      &output, &ignored);
    return strstr(buffer_text(&output), "DOWN") && !strstr(buffer_text(&output), "UP");
}
