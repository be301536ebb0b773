/*
 * coordinator AGENTS FILES DIRECTORY
 *
 * The leader's real code against simulated agents: threads of another process that speak the
 * real protocol but touch no file. The inputs' listing is made up and split, and then one
 * stage-out rule is run, of which each agent has an equal share. Prints the seconds taken to
 * connect, for stage-in and for stage-out, then this process's CPU seconds and peak KiB.
 */
#include "common/clock.h"
#include "common/message.h"
#include "job/changes/duplicates.h"
#include "job/changes/tracker.h"
#include "job/nodes/leader.h"
#include "job/stage_in/partition.h"
#include "job/stage_out/output_set.h"
#include "job/state/job_file.h"
#include "job/state/prepare.h"
#include "plan/options/stage_options.h"
#include "rpc/follower.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

struct simulated {
    struct follower follower;
    size_t number;
    pthread_t thread;
};

static size_t agent_count;
static size_t file_count;

static void must(bool holds, const struct error *error)
{
    if (holds)
        return;
    message("%s", error->text);
    exit(EXIT_FAILURE);
}

static int handle_handshake(void *context, struct json_object *handshake, struct error *error)
{
    (void)context, (void)handshake, (void)error;
    return 0;
}

static int handle_request(void *context, const struct frame *request, struct frame *reply,
                          struct error *error)
{
    (void)error;
    const struct simulated *agent = context;
    enum request_kind kind = request_kind_of(request->head);
    struct transfer transfer = {0};
    struct manifest manifest = {0};
    if (kind == REQUEST_STAGE_IN)
        partition_read(&request->body, &manifest, 1);
    for (struct manifest_entry entry; manifest_next(&manifest, &entry);)
        transfer.tally.files += entry.kind == ENTRY_FILE;
    for (size_t file = agent->number; file < file_count; file += agent_count) {
        struct candidate candidate = {text_hash(&file, sizeof(file), 0), file};
        if (kind == REQUEST_LIST_OUTPUTS)
            buffer_add(&reply->body, &candidate, sizeof(candidate));
        transfer.tally.files += kind == REQUEST_SEND;
    }
    json_object_object_add(reply->head, "outcome", leader_describe_transfer(&transfer));
    return 0;
}

static void *serve(void *follower)
{
    struct error error;
    must(follower_serve(follower, &error) == 0, &error);
    return NULL;
}

static int simulate(char **nodes)
{
    struct follower model = {.handle_handshake = handle_handshake,
                             .handle_request = handle_request};
    struct error error;
    must(follower_init(&model, &error) == 0, &error);
    AUTO_FREE struct simulated *agents = memory_new(agent_count * sizeof(*agents));
    size_t count = 0;
    for (; nodes[count]; count++) {
        struct simulated *agent = &agents[count];
        *agent = (struct simulated){model, strtoul(nodes[count] + 1, NULL, 10)};
        agent->follower.node = nodes[count];
        agent->follower.context = agent;
        pthread_create(&agent->thread, NULL, serve, &agent->follower);
    }
    while (count > 0)
        pthread_join(agents[--count].thread, NULL);
    follower_free(&model);
    return EXIT_SUCCESS;
}

static void describe_start(void *job, const struct strings *nodes, struct strings *argv)
{
    (void)job;
    strings_take(argv, realpath("/proc/self/exe", NULL));
    strings_take(argv, text_format("%zu", agent_count));
    strings_take(argv, text_format("%zu", file_count));
    strings_add(argv, "agents");
    for (size_t i = 0; i < nodes->count; i++)
        strings_add(argv, nodes->items[i]);
}

static struct json_object *describe_handshake(void *context, const char *node)
{
    const struct job *job = context;
    return job_file_describe(&job->identity, &job->plan, node);
}

static void assemble(struct followers *followers, const char *directory)
{
    struct job *job = followers->job;
    struct error error;
    job_init(job);
    settings_init(&job->plan.settings);
    job->identity.node = text_copy("first");
    strings_add(&job->identity.nodes, job->identity.node);
    for (size_t i = 0; i < agent_count; i++)
        strings_take(&job->identity.nodes, text_format("n%zu", i));
    must(stage_options_add(&job->plan.declared, "--stage-out=out", &error) == 0 &&
             job_prepare(job, directory, &error) == 0 && job_file_create(job, &error) == 0,
         &error);
    followers->nodes = (struct strings){job->identity.nodes.items + 1, agent_count};
    followers->log = job_path(&job->identity, "agents.log");
    job->fanout =
        fanout_start(&(struct supervisor_plan){&followers->nodes, &followers->environment,
                                               followers->log, job->plan.settings.stall_seconds,
                                               .describe_start = describe_start, .context = job},
                     &error);
    must(job->fanout, &error);
    job->fanout->make_handshake = describe_handshake;
    must(leader_request(job, REQUEST_LEARN, &error) == 0, &error);
}

static void split_inputs(struct job *job)
{
    struct buffer records = {0};
    for (size_t i = 0; i < file_count; i++) {
        AUTO_FREE char *name = text_format("shard-%04zu/sample-%07zu.jpg", i % 1000, i);
        manifest_add(&records,
                     &(struct manifest_entry){.size = text_hash(&i, sizeof(i), 0) % MIB,
                                              .version = "0123456789abcdef0123456789abcdef",
                                              .name = name});
    }
    struct partition partition;
    partition_init(&partition, job->identity.nodes.count);
    partition_divide(&partition, 0, &records, 1);
    buffer_free(&records);
    AUTO_JSON struct json_object *request =
        leader_new_request(&job->plan, &job->journal, REQUEST_STAGE_IN);
    for (size_t i = 0; i < agent_count; i++)
        fanout_request(job->fanout, i, request, &partition.shared, &partition.own[i + 1]);
    struct error error;
    must(leader_wait(job, &error) == 0, &error);
    partition_free(&partition);
    struct transfer total = {0};
    for (size_t i = 0; i < agent_count; i++)
        leader_merge_transfer(
            &total, "",
            json_member(job->fanout->followers[i].reply.head, "outcome", json_type_object));
    error_set(&error, "the agents were told of the wrong number of inputs");
    must(total.tally.files == file_count, &error);
}

static void gather_outputs(struct job *job)
{
    struct output_set outputs;
    struct step_result result;
    output_set_find(&outputs, &(struct round){job, .due = (bool[]){true}});
    output_set_step(&outputs, (struct step){REQUEST_DECIDE}, &result);
    output_set_step(&outputs, (struct step){REQUEST_SEND}, &result);
    output_set_free(&outputs);
    struct transfer total = result.transfer;
    must(!total.failed, &total.error);
    error_set(&total.error, "the agents sent the wrong number of outputs");
    must(total.tally.files == file_count, &total.error);
}

int main(int count, char **words)
{
    if (count < 4)
        return EXIT_USAGE;
    signal(SIGPIPE, SIG_IGN);
    agent_count = strtoul(words[1], NULL, 10);
    file_count = strtoul(words[2], NULL, 10);
    if (text_equal(words[3], "agents"))
        return simulate(words + 4);
    struct job job;
    struct followers followers = {&job};
    struct tracker tracker;
    double started = clock_monotonic();
    assemble(&followers, words[3]);
    tracker_attach(&tracker, &job);
    double connected = clock_monotonic();
    split_inputs(&job);
    double partitioned = clock_monotonic();
    gather_outputs(&job);
    printf("%f %f %f ", connected - started, partitioned - connected,
           clock_monotonic() - partitioned);
    tracker_detach(&job);
    leader_stop(&followers);
    job_free(&job);
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    printf("%f %ld\n",
           (double)(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) +
               (double)(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) / 1e6,
           usage.ru_maxrss);
    return EXIT_SUCCESS;
}
