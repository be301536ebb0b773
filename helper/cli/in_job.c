/* sstage push, out and credentials: requests to the agent of the job that we are in. */
#include "cli/commands.h"
#include "job/services/credential_broker.h"
#include "rpc/control_socket.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

static int ask(struct json_object *request, int failure_status)
{
    struct error error;
    signal(SIGPIPE, SIG_IGN);
    AUTO_JSON struct json_object *reply = control_ask(request, &error);
    if (reply)
        return EXIT_SUCCESS;
    return command_fail(error.kind == ERROR_ABSENT ? EXIT_USAGE : failure_status, &error);
}

int command_push(int count, char **words)
{
    AUTO_JSON struct json_object *request = json_object_new_object();
    AUTO_STRINGS struct strings paths = {0};
    for (int i = 0; i < count; i++) {
        if (text_equal(words[i], "--no-wait"))
            json_set_flag(request, "no-wait", true);
        else if (text_starts(words[i], "--"))
            return command_misused("push", "unknown option '%s'", words[i]);
        else
            strings_add(&paths, words[i]);
    }
    json_set_strings(request, "push", &paths);
    return ask(request, EXIT_STAGE_OUT);
}

int command_out(int count, char **words)
{
    if (count != 1)
        return command_misused("out", "give one rule");
    AUTO_JSON struct json_object *request = json_object_new_object();
    json_set_text(request, "out", words[0]);
    return ask(request, EXIT_USAGE);
}

int command_credentials(int count, char **words)
{
    if (count > 1 || (count == 1 && *words[0] == '-'))
        return command_misused("credentials", "give at most the name of a profile");
    struct error error;
    signal(SIGPIPE, SIG_IGN);
    AUTO_JSON struct json_object *json = credential_broker_ask_for_aws(words[0], &error);
    if (!json)
        return command_fail(EXIT_FAILURE, &error);
    puts(json_line(json));
    return EXIT_SUCCESS;
}
