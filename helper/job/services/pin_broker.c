#include "job/services/pin_broker.h"

#include "common/message.h"
#include "rpc/control_socket.h"

#define REQUEST "pin"
#define COMMIT "commit"

static struct json_object *new_request(const char *name, const struct commit *commit)
{
    struct json_object *request = json_object_new_object();
    json_set_text(request, REQUEST, name);
    json_set_text(request, COMMIT, commit->id);
    return request;
}

static int read_reply(struct json_object *reply, struct commit *commit, struct error *error)
{
    if (!reply)
        return -1;
    if (!json_text(reply, COMMIT))
        return error_set(error, "the job's first node did not say which commit to read");
    *commit = commit_from_text(json_text(reply, COMMIT));
    return 0;
}

static int ask_leader(void *context, const char *name, struct commit *commit, struct error *error)
{
    struct job *job = context;
    if (!job->host.ask_leader) {
        if (*commit->id)
            message("%s is commit %s", name, commit->id);
        return 0;
    }
    AUTO_JSON struct json_object *request = new_request(name, commit);
    AUTO_JSON struct json_object *reply =
        job->host.ask_leader(job->host.leader_context, request, error);
    return read_reply(reply, commit, error);
}

void pin_broker_connect(struct job *job)
{
    job->engine.stores.pins.upstream = ask_leader;
    job->engine.stores.pins.context = job;
}

static int ask_agent(void *context, const char *name, struct commit *commit, struct error *error)
{
    (void)context;
    AUTO_JSON struct json_object *request = new_request(name, commit);
    AUTO_JSON struct json_object *reply = control_ask(request, error);
    return !reply && error->kind == ERROR_ABSENT ? 0 : read_reply(reply, commit, error);
}

void pin_broker_use_agent(struct pins *pins)
{
    pins->upstream = ask_agent;
}

int pin_broker_answer(struct job *job, struct json_object *request, struct json_object *reply,
                      struct error *error)
{
    const char *name = json_text(request, REQUEST);
    if (!name)
        return 1;
    struct commit commit = commit_from_text(json_text(request, COMMIT));
    if (pins_agree(&job->engine.stores.pins, name, &commit, error) < 0)
        return -1;
    json_set_text(reply, COMMIT, commit.id);
    return 0;
}
