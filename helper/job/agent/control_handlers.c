#include "job/agent/control_handlers.h"

#include "common/path.h"
#include "job/agent/agent.h"
#include "job/changes/write_watch.h"
#include "job/nodes/leader.h"
#include "job/services/credential_broker.h"
#include "job/state/job_file.h"
#include "job/state/prepare.h"
#include "plan/rule_text.h"
#include "rpc/control_socket.h"

#include <string.h>

static bool is_named(const struct job_identity *identity, const struct route *route,
                     const char *name)
{
    AUTO_FREE char *declared = glob_unescape(route->rule->path, strlen(route->rule->path));
    AUTO_FREE char *own = path_absolute(identity->stage_dir, declared);
    AUTO_FREE char *asked = path_absolute(identity->stage_dir, name);
    return text_equal(own, asked);
}

static int choose(const struct job_identity *identity, const struct job_plan *plan,
                  const struct strings *names, bool *chosen, struct error *error)
{
    bool any = false;
    for (size_t i = 0; names->count == 0 && i < plan->count; i++)
        any |= chosen[i] = rule_when(&plan->expanded.rules[i]) == WHEN_ALWAYS;
    if (names->count == 0 && !any)
        return error_set(error, "no stage-out rule has when=always; name the PATH of a rule");
    for (size_t n = 0; n < names->count; n++) {
        any = false;
        for (size_t i = 0; i < plan->count; i++)
            if (plan->expanded.rules[i].kind == RULE_OUT &&
                is_named(identity, &plan->routes[i], names->items[n]))
                any = chosen[i] = true;
        if (!any)
            return error_set(error, "no stage-out rule has the PATH '%s'", names->items[n]);
    }
    return 0;
}

static int push(struct agent *agent, struct json_object *request, struct json_object *reply,
                struct error *error)
{
    struct job *job = agent->job;
    AUTO_STRINGS struct strings names = {0};
    json_strings(request, "push", &names);
    AUTO_FREE bool *chosen = memory_new(job->plan.count);
    if (choose(&job->identity, &job->plan, &names, chosen, error) < 0) {
        json_set_flag(reply, CONTROL_MISUSE, true);
        return -1;
    }
    return (json_flag(request, "no-wait") ? pusher_queue : pusher_push)(&agent->pusher, chosen,
                                                                        names.count == 0, error);
}

static int add_output(struct job *job, const char *text, struct error *error)
{
    struct rule rule;
    if (rule_parse(RULE_OUT, text, &rule, error) < 0)
        return -1;
    if (rule_option(&rule, OPTION_ENV)) {
        rule_free(&rule);
        return error_set(error, "env= cannot reach a script that is already running");
    }
    if (job_add_rule(job, &rule, error) < 0 || job_file_save(job, error) < 0)
        return -1;
    credential_broker_cover_outputs(job);
    write_watch_start(job, false);
    if (job->fanout)
        fanout_repeat_handshake(job->fanout);
    return leader_request(job, REQUEST_LEARN, error);
}

/* The rules move in memory when one is added, so nothing may be working on them. */
static int add_output_alone(struct agent *agent, const char *text, struct error *error)
{
    pthread_mutex_lock(&agent->pusher.turn);
    send_ahead_stop(&agent->ahead);
    int result = add_output(agent->job, text, error);
    send_ahead_start(&agent->ahead);
    pthread_mutex_unlock(&agent->pusher.turn);
    pusher_start(&agent->pusher);
    return result;
}

int control_handlers_handle(void *agent, struct json_object *request, struct json_object *reply,
                            struct error *error)
{
    if (json_text(request, "out"))
        return add_output_alone(agent, json_text(request, "out"), error);
    if (!json_member(request, "push", json_type_array))
        return error_set(error, "the job's agent does not know this request");
    return push(agent, request, reply, error);
}
