#include "rpc/supervisor.h"

#include "common/clock.h"
#include "common/io.h"
#include "common/process.h"
#include "common/units.h"
#include "rpc/spawner.h"

#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#define ROUND_SECONDS 0.25
#define MOST_TRIES 3
#define MOST_TRIED_ALONE 16
/* srun may have to wait for a busy controller, or for a node's prolog. */
#define ARRIVAL_SECONDS 300.0
#define MOST_VISITORS 256
#define VISITOR_STACK (2 * MIB)
#define LEAVING_SECONDS 2.0

struct seat {
    struct link *link;    /* in the team's use */
    struct link *arrived; /* not yet handed over */
    uint32_t launch;      /* under way; 0 if none */
    double waited;
    unsigned tries;
    bool given_up;
};

/* Someone who has connected and is not yet seated. */
struct visit {
    struct porter *porter; /* NULL if this slot is free */
    int fd;                /* stays open until the visit ends, so that it can be cut short */
};

struct porter {
    struct porter_plan plan;
    struct link_key key;
    int listener;
    int launcher;
    int events;
    int stop;
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t quiet;
    struct seat *seats;
    uint32_t launches;
    size_t launches_running;
    struct visit visits[MOST_VISITORS];
    size_t visitors;
    size_t log_read;
};

static bool has_hung_up(const struct link *link)
{
    return !link || poll(&(struct pollfd){link_fd(link), POLLRDHUP, 0}, 1, 0) > 0;
}

static void launch(struct porter *porter, struct strings *nodes)
{
    AUTO_STRINGS struct strings argv = {0};
    porter->plan.describe_start(porter->plan.context, nodes, &argv);
    launcher_run(porter->launcher, ++porter->launches, &argv);
    porter->launches_running++;
    strings_free(nodes);
}

static bool is_wanted(const struct seat *seat)
{
    return !seat->launch && !seat->given_up && has_hung_up(seat->arrived) &&
           has_hung_up(seat->link);
}

/* After a failure a few nodes are tried alone, since one that is down spoils a step for all. */
static void revive(struct porter *porter)
{
    size_t failed = 0;
    for (size_t i = 0; i < porter->plan.nodes->count; i++)
        failed += porter->seats[i].tries > 0 && is_wanted(&porter->seats[i]);
    bool alone = porter->plan.one_by_one || (failed > 0 && failed <= MOST_TRIED_ALONE);
    struct strings nodes = {0};
    for (size_t i = 0; i < porter->plan.nodes->count; i++) {
        struct seat *seat = &porter->seats[i];
        if (!is_wanted(seat))
            continue;
        seat->given_up = seat->tries++ == MOST_TRIES;
        if (seat->given_up) {
            eventfd_write(porter->events, 1);
            continue;
        }
        seat->launch = porter->launches + 1;
        seat->waited = 0;
        strings_add(&nodes, porter->plan.nodes->items[i]);
        if (alone)
            launch(porter, &nodes);
    }
    if (nodes.count > 0)
        launch(porter, &nodes);
}

static void note_endings(struct porter *porter)
{
    for (uint32_t number; launcher_next_ended(porter->launcher, &number);
         porter->launches_running--)
        for (size_t i = 0; i < porter->plan.nodes->count; i++)
            if (porter->seats[i].launch == number)
                porter->seats[i].launch = 0;
}

/*
 * A step goes on while any of its agents does, so only srun's complaint tells of one that failed
 * before it could connect. If that is missed, ARRIVAL_SECONDS still applies.
 */
static void note_complaints(struct porter *porter)
{
    struct stat status;
    if (stat(porter->plan.log, &status) < 0 || (size_t)status.st_size <= porter->log_read)
        return;
    AUTO_CLOSE int log = open(porter->plan.log, O_RDONLY | O_CLOEXEC);
    AUTO_BUFFER struct buffer news = {0};
    if (lseek(log, (off_t)porter->log_read, SEEK_SET) < 0 || io_read_all(log, MIB, &news) < 0) {
        porter->log_read = (size_t)status.st_size;
        return;
    }
    for (char *line = news.data, *end; line && (end = strchr(line, '\n')); line = end + 1) {
        *end = '\0';
        porter->log_read += (size_t)(end + 1 - line);
        char *task = strstr(line, ": task ");
        if (!task || !strstr(task, "Exited with"))
            continue;
        *task = '\0';
        const char *space = strrchr(line, ' ');
        for (size_t i = 0; space && i < porter->plan.nodes->count; i++)
            if (text_equal(space + 1, porter->plan.nodes->items[i]))
                porter->seats[i].launch = 0;
    }
}

/* Time is counted in rounds, so that a job's suspension does not use it up. */
static void make_round(struct porter *porter)
{
    for (size_t i = 0; i < porter->plan.nodes->count; i++) {
        struct seat *seat = &porter->seats[i];
        if (seat->launch && (seat->waited += ROUND_SECONDS) > ARRIVAL_SECONDS)
            *seat = (struct seat){seat->link, seat->arrived, .tries = MOST_TRIES};
    }
    revive(porter);
}

static bool seat_agent(struct porter *porter, const char *node, struct link *link)
{
    bool seated = false;
    pthread_mutex_lock(&porter->lock);
    for (size_t i = 0; i < porter->plan.nodes->count && !seated; i++) {
        struct seat *seat = &porter->seats[i];
        seated = text_equal(node, porter->plan.nodes->items[i]) && !seat->given_up;
        if (seated) {
            link_close(seat->arrived);
            *seat = (struct seat){seat->link, link};
        }
    }
    pthread_mutex_unlock(&porter->lock);
    eventfd_write(porter->events, 1);
    return seated;
}

static void *receive_visitor(void *context)
{
    struct visit *visit = context;
    struct porter *porter = visit->porter;
    struct error ignored;
    struct frame hello = {0};
    struct link *link = link_accept(fcntl(visit->fd, F_DUPFD_CLOEXEC, 0), &porter->key,
                                    porter->plan.patience, &ignored);
    if (link && link_receive(link, &hello, &ignored) == 0 &&
        json_number(hello.head, "protocol") == TEAM_PROTOCOL) {
        struct json_object *request = json_member(hello.head, "request", json_type_object);
        AUTO_JSON struct json_object *reply = json_object_new_object();
        if (request) {
            porter->plan.answer(porter->plan.context, request, reply);
            link_send(link, reply, NULL, NULL, &ignored);
        } else if (seat_agent(porter, json_text(hello.head, "node"), link)) {
            link = NULL;
        }
    }
    link_close(link);
    frame_free(&hello);
    pthread_mutex_lock(&porter->lock);
    close(visit->fd);
    visit->porter = NULL;
    porter->visitors--;
    pthread_cond_signal(&porter->quiet);
    pthread_mutex_unlock(&porter->lock);
    return NULL;
}

/* Each gets a thread, so that a stranger who connects and says nothing holds up nobody. */
static void admit_visitors(struct porter *porter)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, VISITOR_STACK);
    for (int fd; porter->visitors < MOST_VISITORS &&
                 (fd = accept4(porter->listener, NULL, NULL, SOCK_CLOEXEC)) >= 0;) {
        struct visit *visit = porter->visits;
        while (visit->porter)
            visit++;
        *visit = (struct visit){porter, fd};
        pthread_t thread;
        if (pthread_create(&thread, &attributes, receive_visitor, visit) == 0) {
            porter->visitors++;
        } else {
            close(fd);
            visit->porter = NULL;
        }
    }
    pthread_attr_destroy(&attributes);
}

static void *attend(void *context)
{
    struct porter *porter = context;
    struct pollfd events[] = {{porter->stop, POLLIN, 0}, {porter->listener, POLLIN, 0}};
    for (double next_round = 0; !events[0].revents;) {
        pthread_mutex_lock(&porter->lock);
        admit_visitors(porter);
        if (clock_monotonic() >= next_round) {
            note_endings(porter);
            note_complaints(porter);
            make_round(porter);
            next_round = clock_monotonic() + ROUND_SECONDS;
        }
        bool crowded = porter->visitors == MOST_VISITORS;
        pthread_mutex_unlock(&porter->lock);
        poll(events, crowded ? 1 : 2, crowded ? 10 : clock_poll_timeout(next_round));
    }
    return NULL;
}

struct porter *porter_start(const struct porter_plan *plan, struct error *error)
{
    /* Each node takes one, and the usual soft limit is 1,024. */
    process_raise_descriptor_limit();
    unsigned port;
    int listener = link_listen(&port, error);
    if (listener < 0)
        return NULL;
    struct link_key key;
    text_random(key.digits, sizeof(key.digits));
    AUTO_STRINGS struct strings environment = {0};
    strings_take(&environment, text_format(TEAM_VARIABLE "=%u:%s", port, key.digits));
    for (size_t i = 0; i < plan->environment->count; i++)
        strings_add(&environment, plan->environment->items[i]);
    int launcher = launcher_start(environment.items, plan->log, error);
    if (launcher < 0) {
        close(listener);
        return NULL;
    }

    struct porter *porter = memory_new(sizeof(*porter));
    *porter = (struct porter){*plan,
                              key,
                              listener,
                              launcher,
                              eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
                              eventfd(0, EFD_CLOEXEC),
                              .seats = memory_new(plan->nodes->count * sizeof(struct seat))};
    pthread_mutex_init(&porter->lock, NULL);
    pthread_cond_init(&porter->quiet, NULL);
    memory_checked(pthread_create(&porter->thread, NULL, attend, porter) == 0 ? porter : NULL);
    return porter;
}

int porter_event_fd(const struct porter *porter)
{
    return porter->events;
}

/* The last thing that srun or an agent said is usually why. */
static int explain_absence(const struct porter *porter, struct error *error)
{
    AUTO_BUFFER struct buffer log = {0};
    AUTO_STRINGS struct strings lines = {0};
    io_read_file(porter->plan.log, MIB, &log, error);
    strings_split(&lines, buffer_text(&log), "\n");
    const char *reason = lines.count > 0 ? lines.items[lines.count - 1] : "it did not connect";
    for (size_t i = 0; i < lines.count; i++)
        if (text_starts(lines.items[i], "sstage: "))
            reason = lines.items[i] + strlen("sstage: ");
    return error_set(error, "its agent could not be started (%s)", reason);
}

int porter_link(struct porter *porter, size_t node, struct link **link, bool *is_new,
                struct error *error)
{
    struct seat *seat = &porter->seats[node];
    pthread_mutex_lock(&porter->lock);
    *is_new = seat->arrived != NULL;
    if (*is_new) {
        link_close(seat->link);
        seat->link = seat->arrived;
        seat->arrived = NULL;
    }
    *link = seat->link;
    bool given_up = seat->given_up && !seat->link;
    pthread_mutex_unlock(&porter->lock);
    return given_up ? explain_absence(porter, error) : 0;
}

void porter_drop(struct porter *porter, size_t node, bool for_good)
{
    struct seat *seat = &porter->seats[node];
    pthread_mutex_lock(&porter->lock);
    link_close(seat->link);
    seat->link = NULL;
    seat->given_up |= for_good;
    pthread_mutex_unlock(&porter->lock);
}

void porter_free(struct porter *porter)
{
    eventfd_write(porter->stop, 1);
    pthread_join(porter->thread, NULL);
    close(porter->listener);
    pthread_mutex_lock(&porter->lock);
    /* Anyone can connect, and must not hold the job's end up by saying nothing. */
    for (size_t i = 0; i < MOST_VISITORS; i++)
        if (porter->visits[i].porter)
            shutdown(porter->visits[i].fd, SHUT_RD);
    while (porter->visitors > 0)
        pthread_cond_wait(&porter->quiet, &porter->lock);
    pthread_mutex_unlock(&porter->lock);
    for (size_t i = 0; i < porter->plan.nodes->count; i++) {
        link_close(porter->seats[i].link);
        link_close(porter->seats[i].arrived);
    }
    /* A step that outlived the batch script would be recorded as cancelled. */
    double deadline = clock_monotonic() + LEAVING_SECONDS;
    struct pollfd ended = {porter->launcher, POLLIN, 0};
    while (porter->launches_running > 0 && poll(&ended, 1, clock_poll_timeout(deadline)) > 0 &&
           !(ended.revents & POLLHUP))
        note_endings(porter);
    close(porter->launcher);
    close(porter->events);
    close(porter->stop);
    pthread_mutex_destroy(&porter->lock);
    pthread_cond_destroy(&porter->quiet);
    free(porter->seats);
    free(porter);
}
