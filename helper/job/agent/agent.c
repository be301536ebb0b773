#include "job/agent/agent.h"

#include "common/io.h"
#include "common/path.h"
#include "job/recovery/close_attempt.h"
#include "job/retention/undeclared.h"
#include "job/retention/undeclared_eviction.h"
#include "job/services/copy_count.h"
#include "job/services/pin_broker.h"
#include "job/services/script_state.h"
#include "job/state/job_file.h"

/* These requests need not wait for a push that is under way. */
static int answer_at_once(void *context, struct json_object *request, struct json_object *reply,
                          struct error *error)
{
    struct agent *agent = context;
    int result = pin_broker_answer(agent->job, request, reply, error);
    if (result > 0)
        result = copy_count_answer(agent->job, request, error);
    if (result > 0)
        result = script_state_answer(agent->job, &agent->control, request, reply, error);
    if (result <= 0)
        return result;
    return space_broker_answer(&agent->space, request, reply) &&
           credential_broker_answer(&agent->credentials, request, reply, error);
}

void agent_init(struct agent *agent, struct job *job)
{
    *agent =
        (struct agent){job, .followers = {job, &agent->control}, .mounts = {job, &agent->control}};
    control_init(&agent->control);
    agent->control.answer_at_once = answer_at_once;
    agent->control.quick_context = agent;
    credential_broker_init(&agent->credentials, job);
    pin_broker_connect(job);
    space_broker_init(&agent->space, job);
    tracker_attach(&agent->tracker, job);
    pusher_init(&agent->pusher, job);
    send_ahead_init(&agent->ahead, job);
}

int agent_tidy_up(struct agent *agent, struct error *error)
{
    struct job *job = agent->job;
    retention_drop_blocks(job);
    bool stays = retention_has_declared(&job->journal) ||
                 journal_field(&job->journal, FIELD_UNDECLARED_KEPT);
    if (stays) {
        undeclared_settle(job);
        close_attempt_sync(&job->journal);
    }
    int result = stays ? 0 : job_file_remove_directory(job->identity.directory, error);
    /* Without our lock, a job that has filled the disk can have its files evicted like any other.
     */
    journal_flush(&job->journal);
    io_close(&job->journal.fd);
    space_broker_tidy(&agent->space);
    if (stays && agent->space.cache_dir)
        undeclared_eviction_tell(agent->space.cache_dir, path_name(job->identity.directory));
    return result;
}

void agent_free(struct agent *agent)
{
    mounts_detach(&agent->mounts);
    mount_daemon_free(&agent->mounts.daemon);
    control_stop(&agent->control);
    pusher_free(&agent->pusher);
    send_ahead_stop(&agent->ahead);
    tracker_detach(agent->job);
    leader_stop(&agent->followers);
    space_broker_free(&agent->space);
    server_stop(&agent->credentials.aws_server.server);
}
