#include "job/agent/follower_main.h"

#include "common/clock.h"
#include "common/plugin_protocol.h"
#include "engine/workers/priority.h"
#include "fs/tree.h"
#include "job/background/snapshot_steps.h"
#include "job/recovery/close_attempt.h"
#include "job/recovery/resume.h"
#include "job/services/epilog_credentials.h"
#include "job/stage_in/inputs.h"
#include "job/stage_in/sharing_leader.h"
#include "job/stage_out/delivered_check.h"
#include "job/stage_out/resume_notes.h"
#include "job/stage_out/steps.h"
#include "job/state/job_file.h"
#include "rpc/follower.h"

#include <unistd.h>

/* The agent that we replace may be slow to notice that it has been. */
#define LOCK_TIMEOUT 10.0
#define LOCK_POLL_INTERVAL 0.05

struct follower_agent {
    struct agent *agent;
    struct follower follower;
    const char *directory;
    struct sharing sharing;
};

static bool is_cancelled(void *follower)
{
    return ((struct follower *)follower)->cancelled;
}

static struct json_object *ask_leader(void *follower, struct json_object *request,
                                      struct error *error)
{
    return follower_ask(follower, request, error);
}

static int forward(void *follower, struct json_object *request, struct json_object *reply,
                   struct error *error)
{
    AUTO_JSON struct json_object *answer = follower_ask(follower, request, error);
    if (!answer)
        return -1;
    struct json_object_iter part;
    json_object_object_foreachC (answer, part)
        json_object_object_add(reply, part.key, json_object_get(part.val));
    return 0;
}

static int listen_to_job(struct follower_agent *self, struct error *error)
{
    struct agent *agent = self->agent;
    struct job *job = agent->job;
    if (agent->control.handle)
        return 0;
    space_broker_watch(&agent->space);
    write_watch_start(job, true);
    send_ahead_start(&agent->ahead);
    struct script_env script_env = {0};
    job_file_read_script_env(&job->identity, &script_env);
    aws_credential_server_reuse(&agent->credentials.aws_server,
                                script_env_get(&script_env, ROLE_URL_VARIABLE),
                                script_env_get(&script_env, ROLE_TOKEN_VARIABLE));
    int result = credential_broker_begin(&agent->credentials, &script_env, error);
    script_env_free(&script_env);
    return result < 0 ? -1
                      : control_start(&agent->control, job->identity.directory, forward,
                                      &self->follower, error);
}

static int handle_handshake(void *context, struct json_object *handshake, struct error *error)
{
    struct follower_agent *self = context;
    struct agent *agent = self->agent;
    struct job *job = agent->job;
    struct json_object *description = json_member(handshake, "job", json_type_object);
    epilog_credentials_adopt(job, json_member(handshake, "secrets", json_type_object));
    send_ahead_stop(&agent->ahead);
    if (description && job_file_adopt(job, self->directory, description, error) < 0)
        return -1;
    if (!job->identity.directory)
        return error_set(error, "nothing of the job is left in %s", self->directory);
    if (agent->control.handle && !journal_field(&job->journal, FIELD_VERDICT)) {
        write_watch_start(job, true);
        send_ahead_start(&agent->ahead);
    }
    job->engine.memory = json_number(handshake, "memory");
    epilog_credentials_deposit(job);
    return 0;
}

/* A request in hand, and what its handler fills in. */
struct exchange {
    struct follower_agent *self;
    struct job *job;
    const struct frame *request;
    struct frame *reply;
    struct error *error;
};

static int handle_listen(const struct exchange *exchange)
{
    json_set_number(exchange->reply->head, SHARING_PORT, sharing_listen(&exchange->self->sharing));
    return 0;
}

static int handle_survey(const struct exchange *exchange)
{
    struct sharing *sharing = &exchange->self->sharing;
    const struct cache *cache = space_broker_cache(&exchange->self->agent->space);
    if (sharing_get_manifests(sharing, exchange->request, exchange->error) < 0)
        return -1;
    if (cache)
        json_object_object_add(exchange->reply->head, SHARING_SURVEY,
                               sharing_survey(sharing, cache));
    return 0;
}

static int handle_distrust_cache(const struct exchange *exchange)
{
    sharing_distrust_cache(&exchange->self->sharing,
                           json_number(exchange->request->head, SHARING_DAMAGED_FILE) - 1);
    return 0;
}

static int handle_stage_in(const struct exchange *exchange)
{
    struct job *job = exchange->job;
    struct agent *agent = exchange->self->agent;
    struct sharing *sharing = &exchange->self->sharing;
    /* An agent before us may have got halfway. */
    mounts_detach(&agent->mounts);
    if (sharing_get_manifests(sharing, exchange->request, exchange->error) < 0 ||
        tree_empty(job->identity.stage_dir, exchange->error) < 0)
        return -1;
    AUTO_FREE struct manifest *manifests = memory_new(job->plan.count * sizeof(*manifests));
    partition_read(&sharing->manifests, manifests, job->plan.count);
    partition_read(&exchange->request->body, manifests, job->plan.count);
    struct inputs inputs;
    struct script_env script_env = {0};
    inputs_init(&inputs, job, &agent->space, &agent->mounts);
    inputs.sharing = sharing;
    inputs.sharing_part = json_member(exchange->request->head, SHARING_KEY, json_type_object);
    int result = inputs_fetch(&inputs, manifests, &script_env, exchange->error);
    struct json_object *outcomes = json_object_new_array();
    for (size_t i = 0; i < job->plan.count; i++)
        json_object_array_add(outcomes, leader_describe_transfer(&inputs.transfers[i]));
    json_object_object_add(exchange->reply->head, "rules", outcomes);
    json_set_text(exchange->reply->head, SHARING_FAILURE, sharing->failure);
    if (sharing->damage.is_found)
        json_set_number(exchange->reply->head, SHARING_DAMAGED_FILE, sharing->damage.file + 1);
    inputs_free(&inputs);
    script_env_free(&script_env);
    return result;
}

static int handle_start(const struct exchange *exchange)
{
    struct job *job = exchange->job;
    struct json_object *head = exchange->request->head;
    write_watch_start(job, true);
    job_file_note_start(&job->identity, &job->journal);
    engine_rest(&job->engine);
    aws_credential_server_reuse(&exchange->self->agent->credentials.aws_server,
                                json_text(head, "role-url"), json_text(head, "role-token"));
    return listen_to_job(exchange->self, exchange->error);
}

static int handle_rest(const struct exchange *exchange)
{
    engine_rest(&exchange->job->engine);
    return 0;
}

static int handle_unmount(const struct exchange *exchange)
{
    struct mounts *mounts = &exchange->self->agent->mounts;
    mounts_detach(mounts);
    json_object_object_add(exchange->reply->head, "rules", mounts_describe(mounts));
    return 0;
}

static int handle_step(const struct exchange *exchange)
{
    return steps_handle(exchange->job, exchange->request, exchange->reply, exchange->error);
}

static int handle_snapshot(const struct exchange *exchange)
{
    return snapshot_steps_handle(exchange->job, exchange->request, exchange->reply,
                                 exchange->error);
}

static int handle_check_delivered(const struct exchange *exchange)
{
    return delivered_check_here(exchange->job, exchange->error);
}

static int handle_decide_retention(const struct exchange *exchange)
{
    mounts_detach(&exchange->self->agent->mounts);
    json_set_flag(exchange->reply->head, "keeps", retention_decide(exchange->job) != KEEP_NOTHING);
    return 0;
}

static int handle_close(const struct exchange *exchange)
{
    close_attempt_on_follower(&exchange->job->identity, &exchange->job->journal,
                              json_flag(exchange->request->head, "keeps"));
    resume_notes_discard_all(exchange->job);
    return 0;
}

static int handle_move_to_work_dir(const struct exchange *exchange)
{
    rescue_move_to_work_dir(exchange->job);
    return 0;
}

/* The script may have ignored the end of its step here. */
static int handle_learn(const struct exchange *exchange)
{
    struct job *job = exchange->job;
    AUTO_FREE char *trace = job_path(&job->identity, JOB_STOP_TRACE);
    if (journal_field(&job->journal, FIELD_VERDICT) == VERDICT_PENDING && access(trace, F_OK) == 0)
        return error_set(exchange->error, "a step was stopped for filling scratch");
    return 0;
}

static int (*const HANDLERS[REQUEST_KIND_COUNT])(const struct exchange *exchange) = {
    [REQUEST_LEARN] = handle_learn,
    [REQUEST_LISTEN] = handle_listen,
    [REQUEST_SURVEY] = handle_survey,
    [REQUEST_STAGE_IN] = handle_stage_in,
    [REQUEST_DISTRUST_CACHE] = handle_distrust_cache,
    [REQUEST_START] = handle_start,
    [REQUEST_REST] = handle_rest,
    [REQUEST_UNMOUNT] = handle_unmount,
    [REQUEST_SNAPSHOT] = handle_snapshot,
    [REQUEST_LIST_OUTPUTS] = handle_step,
    [REQUEST_COMPARE] = handle_step,
    [REQUEST_CHECK_OVERWRITES] = handle_step,
    [REQUEST_DECIDE] = handle_step,
    [REQUEST_REMOVE_FIRST] = handle_step,
    [REQUEST_SEND] = handle_step,
    [REQUEST_REMOVE] = handle_step,
    [REQUEST_CHECK_DELIVERED] = handle_check_delivered,
    [REQUEST_DECIDE_RETENTION] = handle_decide_retention,
    [REQUEST_CLOSE] = handle_close,
    [REQUEST_MOVE_TO_WORK_DIR] = handle_move_to_work_dir,
};

static int handle_request(void *context, const struct frame *request, struct frame *reply,
                          struct error *error)
{
    struct follower_agent *self = context;
    struct job *job = self->agent->job;
    enum request_kind kind = request_kind_of(request->head);
    if (kind < REQUEST_LISTEN || kind > REQUEST_DISTRUST_CACHE)
        sharing_end(&self->sharing);
    bool had_verdict = journal_field(&job->journal, FIELD_VERDICT);
    leader_apply_state(&job->journal, request->head);
    if (journal_field(&job->journal, FIELD_VERDICT) && !had_verdict) {
        write_watch_stop(job);
        send_ahead_stop(&self->agent->ahead);
        /* Workers that ran beside the script may have a low priority. */
        engine_rest(&job->engine);
    }
    if (json_flag(request->head, REQUEST_IN_BACKGROUND))
        priority_lower();
    if (kind == REQUEST_KIND_COUNT)
        return request_refuse(request->head, error);
    return HANDLERS[kind] ? HANDLERS[kind](&(struct exchange){self, job, request, reply, error})
                          : 0;
}

/* The directory is ours to go on with only if it is this node's. */
static int resume(struct follower_agent *self, struct error *error)
{
    struct agent *agent = self->agent;
    struct job *job = agent->job;
    AUTO_FREE char *node = text_copy(job->identity.node);
    AUTO_FREE char *record = text_format("%s/" JOB_RECORD, self->directory);
    if (access(record, F_OK) < 0)
        return 0;
    if (job_file_read(&job->identity, &job->plan, self->directory, error) < 0)
        return -1;
    if (!text_equal(job->identity.node, node))
        return error_set(error, "%s shares %s with %s; scratch must be local to each node", node,
                         self->directory, job->identity.node);
    for (double until = clock_monotonic() + LOCK_TIMEOUT;
         job_file_open_journal(&job->identity, &job->journal, error) < 0;
         clock_sleep(LOCK_POLL_INTERVAL))
        if (error->kind != ERROR_TRANSIENT || clock_monotonic() > until)
            return -1;
    const struct journal *journal = &job->journal;
    return journal_field(journal, FIELD_SCRIPT_STARTED) && !journal_field(journal, FIELD_VERDICT)
               ? listen_to_job(self, error)
               : 0;
}

int follower_run(struct agent *agent, const char *directory, struct error *error)
{
    struct job *job = agent->job;
    AUTO_FREE char *node = text_copy(job->identity.node);
    struct follower_agent self = {
        agent, {node, handle_handshake, handle_request, &self}, directory};
    job->role = ROLE_FOLLOWER;
    credential_broker_connect(job, ask_leader, &self.follower);
    job_stop_when(job, is_cancelled, &self.follower);
    int result = follower_init(&self.follower, error);
    self.sharing = (struct sharing){.key = &self.follower.key, .leader_host = self.follower.host};
    sharing_init(&self.sharing, job);
    if (result == 0)
        result = resume(&self, error);
    if (result == 0)
        result = follower_serve(&self.follower, error);
    sharing_end(&self.sharing);
    send_ahead_stop(&agent->ahead);
    mounts_detach(&agent->mounts);
    control_stop(&agent->control);
    server_stop(&agent->credentials.aws_server.server);
    keyring_stop_refreshing(job->engine.stores.keyring);
    follower_free(&self.follower);
    /* Without root's own record of this run, no epilog will tidy up. */
    if (result == 0 && !job->host.ask_root && journal_field(&job->journal, FIELD_CLOSED))
        result = agent_tidy_up(agent, error);
    return result;
}
