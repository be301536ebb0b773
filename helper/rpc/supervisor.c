#include "rpc/supervisor.h"

#include "common/clock.h"
#include "common/io.h"
#include "common/message.h"
#include "common/process.h"
#include "common/units.h"
#include "net/server.h"
#include "rpc/spawner.h"

#include <fcntl.h>
#include <netdb.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#define ROUND_SECONDS 0.25
#define MOST_TRIES 3
#define MOST_TRIED_ALONE 16
/* srun may have to wait for a busy controller, or for a node's prolog. */
#define ARRIVAL_SECONDS 300.0
#define LEAVING_SECONDS 2.0
#define IPV4_IN_IPV6 "::ffff:"

struct follower_state {
    struct tls_channel *channel; /* in use by the fanout */
    struct tls_channel *arrived; /* not yet handed over */
    uint32_t spawn_number;       /* of the srun that is starting it; 0 if none */
    double waited;
    unsigned tries;
    bool given_up;
};

struct supervisor {
    struct supervisor_plan plan;
    struct tls_key key;
    struct server server;
    int spawner;
    int events;
    int stop;
    pthread_t thread;
    pthread_mutex_t lock;
    struct follower_state *followers;
    uint32_t spawn_count;
    size_t spawns_running;
    size_t log_read;
};

static bool has_hung_up(const struct tls_channel *channel)
{
    return !channel || poll(&(struct pollfd){tls_channel_fd(channel), POLLRDHUP, 0}, 1, 0) > 0;
}

static void spawn(struct supervisor *supervisor, struct strings *nodes)
{
    AUTO_STRINGS struct strings argv = {0};
    supervisor->plan.describe_start(supervisor->plan.context, nodes, &argv);
    spawner_run(supervisor->spawner, ++supervisor->spawn_count, &argv);
    supervisor->spawns_running++;
    strings_free(nodes);
}

static bool needs_start(const struct follower_state *follower)
{
    return !follower->spawn_number && !follower->given_up && has_hung_up(follower->arrived) &&
           has_hung_up(follower->channel);
}

/* After a failure a few nodes are tried alone, since one that is down spoils a step for all. */
static void start_missing(struct supervisor *supervisor)
{
    size_t failed = 0;
    for (size_t i = 0; i < supervisor->plan.nodes->count; i++)
        failed += supervisor->followers[i].tries > 0 && needs_start(&supervisor->followers[i]);
    bool alone = supervisor->plan.one_by_one || (failed > 0 && failed <= MOST_TRIED_ALONE);
    struct strings nodes = {0};
    for (size_t i = 0; i < supervisor->plan.nodes->count; i++) {
        struct follower_state *follower = &supervisor->followers[i];
        if (!needs_start(follower))
            continue;
        follower->given_up = follower->tries++ == MOST_TRIES;
        if (follower->given_up) {
            eventfd_write(supervisor->events, 1);
            continue;
        }
        follower->spawn_number = supervisor->spawn_count + 1;
        follower->waited = 0;
        strings_add(&nodes, supervisor->plan.nodes->items[i]);
        if (alone)
            spawn(supervisor, &nodes);
    }
    if (nodes.count > 0)
        spawn(supervisor, &nodes);
}

static void note_endings(struct supervisor *supervisor)
{
    for (uint32_t number; spawner_next_ended(supervisor->spawner, &number);
         supervisor->spawns_running--)
        for (size_t i = 0; i < supervisor->plan.nodes->count; i++)
            if (supervisor->followers[i].spawn_number == number)
                supervisor->followers[i].spawn_number = 0;
}

/*
 * A step goes on while any of its agents does, so only srun's complaint tells of one that failed
 * before it could connect. If that is missed, ARRIVAL_SECONDS still applies.
 */
static void note_complaints(struct supervisor *supervisor)
{
    struct stat status;
    if (stat(supervisor->plan.log, &status) < 0 || (size_t)status.st_size <= supervisor->log_read)
        return;
    AUTO_CLOSE int log = open(supervisor->plan.log, O_RDONLY | O_CLOEXEC);
    AUTO_BUFFER struct buffer news = {0};
    if (lseek(log, (off_t)supervisor->log_read, SEEK_SET) < 0 || io_read_all(log, MIB, &news) < 0) {
        supervisor->log_read = (size_t)status.st_size;
        return;
    }
    for (char *line = news.data, *end; line && (end = strchr(line, '\n')); line = end + 1) {
        *end = '\0';
        supervisor->log_read += (size_t)(end + 1 - line);
        char *task = strstr(line, ": task ");
        if (!task || !strstr(task, "Exited with"))
            continue;
        *task = '\0';
        const char *space = strrchr(line, ' ');
        for (size_t i = 0; space && i < supervisor->plan.nodes->count; i++)
            if (text_equal(space + 1, supervisor->plan.nodes->items[i]))
                supervisor->followers[i].spawn_number = 0;
    }
}

/* Time is counted in rounds, so that a job's suspension does not use it up. */
static void make_round(struct supervisor *supervisor)
{
    for (size_t i = 0; i < supervisor->plan.nodes->count; i++) {
        struct follower_state *follower = &supervisor->followers[i];
        if (follower->spawn_number && (follower->waited += ROUND_SECONDS) > ARRIVAL_SECONDS)
            *follower =
                (struct follower_state){follower->channel, follower->arrived, .tries = MOST_TRIES};
    }
    start_missing(supervisor);
}

static bool register_follower(struct supervisor *supervisor, const char *node,
                              struct tls_channel *channel)
{
    bool registered = false;
    pthread_mutex_lock(&supervisor->lock);
    for (size_t i = 0; i < supervisor->plan.nodes->count && !registered; i++) {
        struct follower_state *follower = &supervisor->followers[i];
        registered = text_equal(node, supervisor->plan.nodes->items[i]) && !follower->given_up;
        if (registered) {
            tls_channel_close(follower->arrived);
            *follower = (struct follower_state){follower->channel, channel};
        }
    }
    pthread_mutex_unlock(&supervisor->lock);
    eventfd_write(supervisor->events, 1);
    return registered;
}

static void serve_connection(void *context, int fd)
{
    struct supervisor *supervisor = context;
    struct error ignored;
    struct frame hello = {0};
    struct tls_channel *channel = tls_channel_accept(
        fcntl(fd, F_DUPFD_CLOEXEC, 0), &supervisor->key, supervisor->plan.timeout, &ignored);
    bool has_greeted = channel && tls_channel_receive(channel, &hello, &ignored) == 0;
    if (has_greeted && json_number(hello.head, "protocol") != RPC_PROTOCOL) {
        message("%s has another release of sstage; all of a job's nodes need the same",
                FIRST_OF(json_text(hello.head, "node"), "a node"));
    } else if (has_greeted) {
        struct json_object *request = json_member(hello.head, "request", json_type_object);
        AUTO_JSON struct json_object *reply = json_object_new_object();
        if (request) {
            supervisor->plan.answer(supervisor->plan.context, request, reply);
            tls_channel_send(channel, reply, NULL, NULL, &ignored);
        } else if (register_follower(supervisor, json_text(hello.head, "node"), channel)) {
            channel = NULL;
        }
    }
    tls_channel_close(channel);
    frame_free(&hello);
}

static void *supervise(void *context)
{
    struct supervisor *supervisor = context;
    struct pollfd stop = {supervisor->stop, POLLIN, 0};
    for (double next_round = 0; !stop.revents; poll(&stop, 1, clock_poll_timeout(next_round))) {
        if (clock_monotonic() < next_round)
            continue;
        pthread_mutex_lock(&supervisor->lock);
        note_endings(supervisor);
        note_complaints(supervisor);
        make_round(supervisor);
        pthread_mutex_unlock(&supervisor->lock);
        next_round = clock_monotonic() + ROUND_SECONDS;
    }
    return NULL;
}

struct supervisor *supervisor_start(const struct supervisor_plan *plan, struct error *error)
{
    /* Each node takes one, and the usual soft limit is 1,024. */
    process_raise_descriptor_limit();
    unsigned port;
    int listener = tls_channel_listen(&port, error);
    if (listener < 0)
        return NULL;
    struct tls_key key;
    text_random(key.digits, sizeof(key.digits));
    AUTO_STRINGS struct strings environment = {0};
    strings_take(&environment, text_format(RPC_VARIABLE "=%u:%s", port, key.digits));
    for (size_t i = 0; i < plan->environment->count; i++)
        strings_add(&environment, plan->environment->items[i]);
    int spawner = spawner_start(environment.items, plan->log, error);
    if (spawner < 0) {
        close(listener);
        return NULL;
    }

    struct supervisor *supervisor = memory_new(sizeof(*supervisor));
    *supervisor = (struct supervisor){
        *plan,
        key,
        SERVER_IDLE,
        spawner,
        eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
        eventfd(0, EFD_CLOEXEC),
        .followers = memory_new(plan->nodes->count * sizeof(struct follower_state))};
    pthread_mutex_init(&supervisor->lock, NULL);
    bool started = server_start(&supervisor->server, listener, serve_connection, supervisor) == 0 &&
                   pthread_create(&supervisor->thread, NULL, supervise, supervisor) == 0;
    memory_checked(started ? supervisor : NULL);
    return supervisor;
}

int supervisor_event_fd(const struct supervisor *supervisor)
{
    return supervisor->events;
}

/* The last thing that srun or an agent said is usually why. */
static int explain_absence(const struct supervisor *supervisor, struct error *error)
{
    AUTO_BUFFER struct buffer log = {0};
    AUTO_STRINGS struct strings lines = {0};
    io_read_file(supervisor->plan.log, MIB, &log, error);
    strings_split(&lines, buffer_text(&log), "\n");
    const char *reason = lines.count > 0 ? lines.items[lines.count - 1] : "it did not connect";
    for (size_t i = 0; i < lines.count; i++)
        if (text_starts(lines.items[i], "sstage: "))
            reason = lines.items[i] + strlen("sstage: ");
    return error_set(error, "its agent could not be started (%s)", reason);
}

int supervisor_channel(struct supervisor *supervisor, size_t node, struct tls_channel **channel,
                       bool *is_new, struct error *error)
{
    struct follower_state *follower = &supervisor->followers[node];
    pthread_mutex_lock(&supervisor->lock);
    *is_new = follower->arrived != NULL;
    if (*is_new) {
        tls_channel_close(follower->channel);
        follower->channel = follower->arrived;
        follower->arrived = NULL;
    }
    *channel = follower->channel;
    bool given_up = follower->given_up && !follower->channel;
    pthread_mutex_unlock(&supervisor->lock);
    return given_up ? explain_absence(supervisor, error) : 0;
}

const struct tls_key *supervisor_key(const struct supervisor *supervisor)
{
    return &supervisor->key;
}

char *supervisor_address(struct supervisor *supervisor, size_t node)
{
    struct sockaddr_storage address;
    socklen_t length = sizeof(address);
    char host[NI_MAXHOST];
    pthread_mutex_lock(&supervisor->lock);
    const struct tls_channel *channel = supervisor->followers[node].channel;
    bool is_known =
        channel &&
        getpeername(tls_channel_fd(channel), (struct sockaddr *)&address, &length) == 0 &&
        getnameinfo((struct sockaddr *)&address, length, host, sizeof(host), NULL, 0,
                    NI_NUMERICHOST) == 0;
    pthread_mutex_unlock(&supervisor->lock);
    return is_known ? text_copy(host + (text_starts(host, IPV4_IN_IPV6) ? strlen(IPV4_IN_IPV6) : 0))
                    : NULL;
}

void supervisor_drop(struct supervisor *supervisor, size_t node, bool for_good)
{
    struct follower_state *follower = &supervisor->followers[node];
    pthread_mutex_lock(&supervisor->lock);
    tls_channel_close(follower->channel);
    follower->channel = NULL;
    follower->given_up |= for_good;
    pthread_mutex_unlock(&supervisor->lock);
}

void supervisor_free(struct supervisor *supervisor)
{
    eventfd_write(supervisor->stop, 1);
    pthread_join(supervisor->thread, NULL);
    /* Anyone can connect, and must not hold the job's end up by saying nothing. */
    server_stop_reading(&supervisor->server);
    for (size_t i = 0; i < supervisor->plan.nodes->count; i++) {
        tls_channel_close(supervisor->followers[i].channel);
        tls_channel_close(supervisor->followers[i].arrived);
    }
    /* A step that outlived the batch script would be recorded as cancelled. */
    double deadline = clock_monotonic() + LEAVING_SECONDS;
    struct pollfd ended = {supervisor->spawner, POLLIN, 0};
    while (supervisor->spawns_running > 0 && poll(&ended, 1, clock_poll_timeout(deadline)) > 0 &&
           !(ended.revents & POLLHUP))
        note_endings(supervisor);
    close(supervisor->spawner);
    close(supervisor->events);
    close(supervisor->stop);
    pthread_mutex_destroy(&supervisor->lock);
    free(supervisor->followers);
    free(supervisor);
}
