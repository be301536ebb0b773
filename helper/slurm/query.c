#include "slurm/query.h"

#include "common/clock.h"

#include <string.h>

#define TIMEOUT 60.0

double query_deadline(void)
{
    return clock_monotonic() + TIMEOUT;
}

int query_node_names(const char *list, struct strings *names, struct error *error)
{
    AUTO_BUFFER struct buffer output = {0};
    if (slurm_command_run((const char *[]){"scontrol", "show", "hostnames", list, NULL},
                          query_deadline(), &output, error) < 0)
        return -1;
    strings_split(names, buffer_text(&output), "\n");
    return 0;
}

bool query_controller_is_down(void)
{
    AUTO_BUFFER struct buffer output = {0};
    struct error ignored;
    slurm_command_run((const char *[]){"scontrol", "ping", NULL}, query_deadline(), &output,
                      &ignored);
    return strstr(buffer_text(&output), "DOWN") && !strstr(buffer_text(&output), "UP");
}
