#include "job/nodes/leader.h"

#include "common/clock.h"
#include "common/message.h"
#include "common/path.h"
#include "common/plugin_protocol.h"
#include "job/services/credential_broker.h"
#include "job/services/epilog_credentials.h"
#include "job/state/job_file.h"
#include "slurm/step.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#define POLL_SECONDS 0.1
#define FIRST_NOTE_AFTER 30.0
#define NODES_NAMED 5

static void add_follower_command(const struct job_plan *plan, struct strings *argv)
{
    strings_take(argv, path_own_program(plan->settings.text[SETTING_HELPER]));
    strings_add(argv, "member");
}

static void describe_step(void *context, const struct strings *nodes, struct strings *argv)
{
    const struct job *job = ((struct followers *)context)->job;
    step_add_srun(argv, FOLLOWERS_STEP_NAME, nodes);
    /* No node's end is the end of another's. */
    strings_split(argv, "--kill-on-bad-exit=0 --wait=0 --no-kill --input=none", " ");
    add_follower_command(&job->plan, argv);
    strings_add(argv, job->identity.directory);
}

/* In rescue-dir, a directory's name ends in its node's. */
static void describe_local(void *context, const struct strings *nodes, struct strings *argv)
{
    const struct job *job = ((struct followers *)context)->job;
    int stem = (int)(strlen(job->identity.directory) - strlen(job->identity.node));
    add_follower_command(&job->plan, argv);
    strings_take(argv, text_format("%.*s%s", stem, job->identity.directory, nodes->items[0]));
    strings_add(argv, nodes->items[0]);
}

/* The job's own SLURM_ variables would shape our step like the user's. */
static void describe_environment(const struct job_identity *identity, struct strings *environment,
                                 enum leader_start start)
{
    for (char **variable = environ; *variable; variable++)
        if (!step_is_shaped_by(*variable) || text_starts(*variable, "SLURM_JOB_ID="))
            strings_add(environment, *variable);
    strings_add(environment, STEP_UNCOUNTED_VARIABLE "=1");
    if (identity->has_plugin && start == FOLLOWERS_FRESH)
        strings_take(environment,
                     text_format(FOLLOWER_VARIABLE "=%s", path_name(identity->directory)));
}

static struct json_object *describe_handshake(void *context, const char *node)
{
    struct job *job = ((struct followers *)context)->job;
    struct json_object *handshake = json_object_new_object();
    if (job->role == ROLE_LEADER)
        json_object_object_add(handshake, "job",
                               job_file_describe(&job->identity, &job->plan, node));
    json_object_object_add(handshake, "secrets", epilog_credentials_describe(job, false));
    json_set_number(handshake, "memory", job->engine.memory);
    return handshake;
}

static void answer(void *context, struct json_object *request, struct json_object *reply)
{
    control_answer(((struct followers *)context)->control, request, reply);
}

int leader_start(struct followers *followers, enum leader_start start, struct error *error)
{
    struct job *job = followers->job;
    if (job->identity.nodes.count < 2)
        return 0;
    if (job->role != ROLE_LEADER)
        credential_broker_connect(job, NULL, NULL);
    followers->nodes =
        (struct strings){job->identity.nodes.items + 1, job->identity.nodes.count - 1};
    followers->log = job_path(&job->identity, "agents.log");
    describe_environment(&job->identity, &followers->environment, start);
    struct supervisor_plan plan = {.nodes = &followers->nodes,
                                   .environment = &followers->environment,
                                   .log = followers->log,
                                   .timeout = job->plan.settings.stall_seconds,
                                   .one_by_one = start == FOLLOWERS_MOVED,
                                   .describe_start =
                                       start == FOLLOWERS_MOVED ? describe_local : describe_step,
                                   .answer = answer,
                                   .context = followers};
    job->fanout = fanout_start(&plan, error);
    if (!job->fanout)
        return -1;
    job->fanout->make_handshake = describe_handshake;
    return 0;
}

void leader_stop(struct followers *followers)
{
    fanout_free(followers->job->fanout);
    followers->job->fanout = NULL;
    strings_free(&followers->environment);
    free(followers->log);
}

struct json_object *leader_new_request(const struct job_plan *plan, struct journal *journal,
                                       enum request_kind kind)
{
    struct json_object *request = request_new(kind);
    struct json_object *values = json_object_new_array();
    AUTO_BUFFER struct buffer landed = {0};

    for (const struct field_owner *row = FIELD_OWNERS; row < FIELD_OWNERS + FIELD_COUNT; row++)
        if (row->owner == OWNER_LEADER)
            json_object_array_add(values,
                                  json_object_new_uint64(journal_field(journal, row->field)));
    json_object_object_add(request, "facts", values);
    for (size_t i = 0; i < plan->count; i++)
        buffer_add_char(&landed, journal_get(journal, TABLE_RULES, i) ? '1' : '0');
    json_set_text(request, "landed", buffer_text(&landed));
    return request;
}

void leader_apply_state(struct journal *journal, struct json_object *request)
{
    struct json_object *values = json_member(request, "facts", json_type_array);
    const char *landed = json_text(request, "landed");
    for (size_t i = 0; landed && landed[i]; i++)
        if (landed[i] == '1' && !journal_get(journal, TABLE_RULES, i))
            journal_put(journal, TABLE_RULES, i, true);
    size_t taken = 0;
    for (const struct field_owner *row = FIELD_OWNERS; values && row < FIELD_OWNERS + FIELD_COUNT;
         row++) {
        if (row->owner != OWNER_LEADER)
            continue;
        uint64_t value = json_object_get_uint64(json_object_array_get_idx(values, taken++));
        if (value != journal_field(journal, row->field))
            journal_set(journal, row->field, value);
    }
}

void leader_request_all(struct job *job, struct json_object *request)
{
    for (size_t i = 0; i < job->fanout->count; i++)
        fanout_request(job->fanout, i, request, NULL, NULL);
}

static void name_slow_followers(const struct fanout *fanout, size_t count)
{
    AUTO_STRINGS struct strings nodes = {0};
    for (size_t i = 0; i < fanout->count && nodes.count < NODES_NAMED; i++)
        if (fanout->followers[i].request)
            strings_add(&nodes, fanout->followers[i].node);
    AUTO_FREE char *list = strings_join(&nodes, ", ");
    message("waiting for %s%s", list, count > nodes.count ? ", ..." : "");
}

int leader_wait(struct job *job, struct error *error)
{
    struct fanout *fanout = job->fanout;
    double started = clock_monotonic();
    double next_note = FIRST_NOTE_AFTER;
    for (size_t waiting; (waiting = fanout_poll(fanout, POLL_SECONDS)) > 0;) {
        if (job->should_stop && job->should_stop(job->stop_context))
            fanout_cancel(fanout);
        if (clock_monotonic() - started > next_note) {
            name_slow_followers(fanout, waiting);
            next_note *= 2;
        }
    }
    int result = 0;
    for (size_t i = 0; i < fanout->count; i++) {
        const struct fanout_node *follower = &fanout->followers[i];
        if (fanout_failure(follower) && (result == 0 || error->kind == ERROR_CANCELLED))
            result = error_set_kind(
                error, (enum error_kind)json_number(follower->reply.head, "error-kind"), "%s: %s",
                follower->node, fanout_failure(follower));
    }
    return result;
}

int leader_request(struct job *job, enum request_kind kind, struct error *error)
{
    if (!job->fanout)
        return 0;
    AUTO_JSON struct json_object *request = leader_new_request(&job->plan, &job->journal, kind);
    leader_request_all(job, request);
    return leader_wait(job, error);
}

struct json_object *leader_describe_transfer(const struct transfer *transfer)
{
    struct json_object *description = json_object_new_object();
    json_set_number(description, "files", transfer->tally.files);
    json_set_number(description, "bytes", transfer->tally.bytes);
    json_set_number(description, "cache-hits", transfer->tally.cache_hits);
    json_set_number(description, "cache-bytes", transfer->tally.cache_bytes);
    json_set_number(description, "peer-bytes", transfer->tally.peer_bytes);
    json_set_number(description, "milliseconds", (uint64_t)(transfer->seconds * 1000));
    json_set_flag(description, "present", !transfer->absent);
    if (transfer->failed) {
        json_set_text(description, "error", transfer->error.text);
        json_set_number(description, "error-kind", transfer->error.kind);
    }
    return description;
}

void leader_fail_transfer(struct transfer *transfer, const struct error *error)
{
    if (!transfer->failed || transfer->error.kind == ERROR_CANCELLED)
        transfer->error = *error;
    transfer->failed = true;
}

void leader_merge_transfer(struct transfer *transfer, const char *node,
                           struct json_object *description)
{
    transfer->tally.files += json_number(description, "files");
    transfer->tally.bytes += json_number(description, "bytes");
    transfer->tally.cache_hits += json_number(description, "cache-hits");
    transfer->tally.cache_bytes += json_number(description, "cache-bytes");
    transfer->tally.peer_bytes += json_number(description, "peer-bytes");
    transfer->seconds =
        MAX(transfer->seconds, (double)json_number(description, "milliseconds") / 1000);
    transfer->absent &= !json_flag(description, "present");
    struct error error;
    if (json_text(description, "error")) {
        error_set_kind(&error, (enum error_kind)json_number(description, "error-kind"), "%s: %s",
                       node, json_text(description, "error"));
        leader_fail_transfer(transfer, &error);
    }
}

void leader_merge_transfers(const struct job *job, struct transfer *transfer, size_t rule)
{
    for (size_t i = 0; job->fanout && i < job->fanout->count; i++) {
        const struct fanout_node *follower = &job->fanout->followers[i];
        struct json_object *outcomes = json_member(follower->reply.head, "rules", json_type_array);
        if (outcomes)
            leader_merge_transfer(transfer, follower->node,
                                  json_object_array_get_idx(outcomes, rule));
    }
}
