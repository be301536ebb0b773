#include "monitor.h"

#include "background.h"
#include "comment.h"
#include "common/audit.h"
#include "common/clock.h"
#include "common/plugin_protocol.h"
#include "space.h"
#include "system_log.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

/* A state that lasts less than this is not worth a call to the controller. */
#define TOKEN_DELAY 1.0
/* The agent is the user's process, so it gets a ration of what it can make root do. */
#define MOST_PROMPT_UPDATES 8
/* Pushes that fail and succeed by turns must leave some of it for the job's end. */
#define MOST_PROMPT_UPDATES_FOR_PUSHES 5
/* Any other update waits, after the one before, for as long as the job had run by then. */
#define SHORTEST_INTERVAL 10.0
#define MOST_LOG_LINES 100000

struct monitor {
    const struct record *record;
    unsigned audit;
    struct space_manager space;
    bool has_space;
    int channel;
    char *waiting_token;
    double waiting_since;
    char *last_token; /* that the controller was offered */
    double started;
    double next_update; /* unless it is a prompt one */
    unsigned prompt_updates;
    unsigned log_lines;
};

static bool has_changed(const struct monitor *monitor, const char *key)
{
    AUTO_FREE char *before = audit_field(FIRST_OF(monitor->last_token, ""), key);
    AUTO_FREE char *after = audit_field(monitor->waiting_token, key);
    return !text_equal(FIRST_OF(before, ""), FIRST_OF(after, ""));
}

static bool is_prompt(const struct monitor *monitor)
{
    if (has_changed(monitor, "in") || has_changed(monitor, "out"))
        return monitor->prompt_updates < MOST_PROMPT_UPDATES;
    return has_changed(monitor, "push") && monitor->prompt_updates < MOST_PROMPT_UPDATES_FOR_PUSHES;
}

static double due_time(const struct monitor *monitor)
{
    return MAX(monitor->waiting_since + TOKEN_DELAY, is_prompt(monitor) ? 0 : monitor->next_update);
}

static void show_token(struct monitor *monitor)
{
    char *token = monitor->waiting_token;
    if (!token)
        return;
    monitor->prompt_updates += clock_monotonic() < monitor->next_update || !monitor->last_token;
    if (comment_update(monitor->record, monitor->audit, token) == 0)
        record_save_runtime_file(monitor->record, RUNTIME_FILE_TOKEN, token, strlen(token));
    text_replace(&monitor->last_token, token);
    monitor->waiting_token = NULL;
    double now = clock_monotonic();
    monitor->next_update =
        now + MIN(MAX(now - monitor->started, SHORTEST_INTERVAL), AUDIT_LONGEST_INTERVAL);
}

static void take_token(struct monitor *monitor, const char *token)
{
    bool was_waiting = monitor->waiting_token;
    bool was_prompt = was_waiting && is_prompt(monitor);
    text_replace(&monitor->waiting_token, text_copy(token));
    if (!was_waiting || (!was_prompt && is_prompt(monitor)))
        monitor->waiting_since = clock_monotonic();
}

static void reserve_space(struct monitor *monitor, const char *text)
{
    char *rest;
    struct disk_usage wanted = {strtoull(text, &rest, 10)};
    wanted.inodes = strtoull(rest, &rest, 10);
    struct space_manager_answer answer = {true};
    if (monitor->has_space && text_equal(rest, " 1"))
        space_manager_trim(&monitor->space, wanted.bytes);
    else if (monitor->has_space)
        answer = space_manager_ask(&monitor->space, wanted);
    AUTO_FREE char *reply =
        text_format("%d %" PRIu64 " %" PRIu64 " %" PRIu64, answer.granted, answer.available.bytes,
                    answer.available.inodes, answer.reserve);
    send(monitor->channel, reply, strlen(reply), MSG_DONTWAIT);
}

static void serve(struct monitor *monitor, char request, const char *text)
{
    if (request == REQUEST_TOKEN && monitor->audit && audit_is_token(text)) {
        take_token(monitor, text);
    } else if (request == REQUEST_LOG && monitor->log_lines++ < MOST_LOG_LINES) {
        system_log(monitor->record, text);
    } else if (request == REQUEST_SECRETS) {
        record_save_runtime_file(monitor->record, RUNTIME_FILE_SECRETS, text, strlen(text));
    } else if (request == REQUEST_SPACE) {
        reserve_space(monitor, text);
    } else if (request == REQUEST_FLUSH) {
        if (monitor->prompt_updates < MOST_PROMPT_UPDATES)
            show_token(monitor);
        send(monitor->channel, &request, 1, MSG_DONTWAIT);
    }
}

static _Noreturn void serve_agent(struct monitor *monitor, const struct settings *settings,
                                  int record_fd)
{
    struct error error;
    monitor->has_space = space_open_manager(&monitor->space, settings, &error) == 0;
    if (!monitor->has_space)
        system_log(monitor->record, error.text);
    char *packet = memory_new(REQUEST_SIZE_LIMIT);
    for (;;) {
        int timeout = monitor->waiting_token ? clock_poll_timeout(due_time(monitor)) : -1;
        if (TEMP_FAILURE_RETRY(poll(&(struct pollfd){monitor->channel, POLLIN, 0}, 1, timeout)) ==
            0) {
            show_token(monitor);
            continue;
        }
        ssize_t length = recv(monitor->channel, packet, REQUEST_SIZE_LIMIT - 1, 0);
        if (length <= 0)
            break;
        packet[length] = '\0';
        serve(monitor, packet[0], packet + 1);
    }
    /* From now on, the sweep counts how long the epilog has failed to come. */
    futimens(record_fd, NULL);
    _exit(EXIT_SUCCESS);
}

int monitor_start(const struct record *record, const struct settings *settings, struct error *error)
{
    int ends[2];
    space_make_cache_dir(record, settings);
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return error_system(error, "cannot start the job's monitor");
    int keep[] = {ends[0], record->fd};
    int forked = background_fork("sstage-monitor", keep, COUNT_OF(keep));
    if (forked == 0)
        serve_agent(&(struct monitor){.record = record,
                                      .audit = record->started ? settings->audit : 0,
                                      .channel = keep[0],
                                      .started = clock_monotonic()},
                    settings, keep[1]);
    close(ends[0]);
    if (forked > 0)
        return ends[1];
    close(ends[1]);
    return error_set(error, "cannot start the job's monitor");
}
