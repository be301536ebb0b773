/*
 * coordinator AGENTS FILES split|all DIRECTORY
 *
 * The first node's real code against simulated agents: threads of another process that speak the
 * real protocol but touch no file. The inputs' listing is made up and dealt out, and then one
 * stage-out rule is run, of which each agent claims an equal share. Prints the seconds taken to
 * connect, for stage-in and for stage-out, then this process's CPU seconds and peak KiB.
 */
#include "common/clock.h"
#include "common/message.h"
#include "job/changes/duplicates.h"
#include "job/nodes/leader.h"
#include "job/stage_in/split.h"
#include "job/stage_out/all_nodes.h"
#include "job/state/job_file.h"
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

static int meet(void *context, struct json_object *introduction, struct error *error)
{
    (void)context, (void)introduction, (void)error;
    return 0;
}

static int obey(void *context, const struct frame *order, struct frame *reply, struct error *error)
{
    (void)error;
    const struct simulated *agent = context;
    const char *name = json_text(order->head, "order");
    struct transfer transfer = {0};
    struct manifest manifest = {0};
    if (text_equal(name, "stage-in"))
        split_read(&order->body, &manifest, 1);
    for (struct manifest_entry entry; manifest_next(&manifest, &entry);)
        transfer.tally.files += entry.kind == ENTRY_FILE;
    for (size_t file = agent->number; file < file_count; file += agent_count) {
        struct candidate claim = {text_hash(&file, sizeof(file), 0), file};
        if (text_equal(name, "list"))
            buffer_add(&reply->body, &claim, sizeof(claim));
        transfer.tally.files += text_equal(name, "send");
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
    struct follower model = {.meet = meet, .obey = obey};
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

static struct json_object *introduce(void *job, const char *node)
{
    return job_file_describe(job, node);
}

static void assemble(struct job *job, const char *directory)
{
    struct error error;
    job_init(job);
    settings_init(&job->settings);
    job->node = text_copy("first");
    strings_add(&job->nodes, job->node);
    for (size_t i = 0; i < agent_count; i++)
        strings_take(&job->nodes, text_format("n%zu", i));
    must(plan_add_option(&job->declared, "--stage-out=out", &error) == 0 &&
             job_prepare(job, directory, &error) == 0 && job_file_create(job, &error) == 0,
         &error);
    job->other_nodes = (struct strings){job->nodes.items + 1, agent_count};
    job->leader_log = job_path(job, "agents.log");
    job->fanout =
        fanout_start(&(struct supervisor_plan){&job->other_nodes, &job->leader_environment,
                                               job->leader_log, job->settings.stall_seconds,
                                               .describe_start = describe_start, .context = job},
                     &error);
    must(job->fanout, &error);
    job->fanout->introduce = introduce;
    must(leader_request(job, "learn", &error) == 0, &error);
}

static void split_inputs(struct job *job, bool split)
{
    struct buffer records = {0};
    for (size_t i = 0; i < file_count; i++) {
        AUTO_FREE char *name = text_format("shard-%04zu/sample-%07zu.jpg", i % 1000, i);
        manifest_add(&records,
                     &(struct manifest_entry){.size = text_hash(&i, sizeof(i), 0) % MIB,
                                              .version = "0123456789abcdef0123456789abcdef",
                                              .name = name});
    }
    struct split deal;
    split_init(&deal, job->nodes.count);
    if (split)
        split_split(&deal, 0, &records, 1);
    else
        split_to_all(&deal, 0, &records);
    buffer_free(&records);
    AUTO_JSON struct json_object *order = leader_new_request(job, "stage-in");
    for (size_t i = 0; i < agent_count; i++)
        fanout_request(job->fanout, i, order, &deal.shared, &deal.own[i + 1]);
    struct error error;
    must(leader_wait(job, &error) == 0, &error);
    split_free(&deal);
    struct transfer total = {0};
    for (size_t i = 0; i < agent_count; i++)
        leader_merge_transfer(
            &total, "",
            json_member(job->fanout->members[i].reply.head, "outcome", json_type_object));
    error_set(&error, "the agents were told of the wrong number of inputs");
    must(total.tally.files == file_count * (split ? 1 : agent_count), &error);
}

static void gather_outputs(struct job *job)
{
    struct output_union outputs;
    struct step_result result;
    all_nodes_find(&outputs, &(struct round){job, .due = (bool[]){true}});
    all_nodes_step(&outputs, (struct step){STEP_DECIDE}, &result);
    all_nodes_step(&outputs, (struct step){STEP_SEND}, &result);
    all_nodes_free(&outputs);
    struct transfer total = result.transfer;
    must(!total.failed, &total.error);
    error_set(&total.error, "the agents sent the wrong number of outputs");
    must(total.tally.files == file_count, &total.error);
}

int main(int count, char **words)
{
    if (count < 5)
        return EXIT_USAGE;
    signal(SIGPIPE, SIG_IGN);
    agent_count = strtoul(words[1], NULL, 10);
    file_count = strtoul(words[2], NULL, 10);
    if (text_equal(words[3], "agents"))
        return simulate(words + 4);
    struct job job;
    double started = clock_monotonic();
    assemble(&job, words[4]);
    double connected = clock_monotonic();
    split_inputs(&job, text_equal(words[3], "split"));
    double dealt = clock_monotonic();
    gather_outputs(&job);
    printf("%f %f %f ", connected - started, dealt - connected, clock_monotonic() - dealt);
    job_free(&job);
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    printf("%f %ld\n",
           (double)(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) +
               (double)(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) / 1e6,
           usage.ru_maxrss);
    return EXIT_SUCCESS;
}
