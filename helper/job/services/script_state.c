#include "job/services/script_state.h"

#define REQUEST "script-state"
#define RUNNING "running"

bool script_state_is_running(void)
{
    AUTO_JSON struct json_object *request = json_object_new_object();
    struct error ignored;
    json_set_flag(request, REQUEST, true);
    AUTO_JSON struct json_object *reply = control_ask(request, &ignored);
    return json_flag(reply, RUNNING);
}

int script_state_answer(struct job *job, const struct control *control, struct json_object *request,
                        struct json_object *reply, struct error *error)
{
    if (!json_flag(request, REQUEST))
        return 1;
    if (!job->host.ask_leader) {
        json_set_flag(reply, RUNNING,
                      journal_field(&job->journal, FIELD_SCRIPT_STARTED) && !control->closing);
        return 0;
    }
    AUTO_JSON struct json_object *answer =
        job->host.ask_leader(job->host.leader_context, request, error);
    json_set_flag(reply, RUNNING, json_flag(answer, RUNNING));
    return answer ? 0 : -1;
}
