#include "rpc/control_socket.h"

#include "common/io.h"
#include "common/path.h"
#include "common/plugin_protocol.h"
#include "common/units.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#define LARGEST_MESSAGE (4 * MIB)

/* Going through the directory's descriptor gets around the short limit on a socket's path. */
static int open_socket(const char *directory, bool listens)
{
    AUTO_CLOSE int parent = open(directory, O_PATH | O_DIRECTORY | O_CLOEXEC);
    int fd = parent < 0 ? -1 : socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof(address.sun_path), "/proc/self/fd/%d/" JOB_SOCKET, parent);
    if (listens)
        unlink(address.sun_path);
    const struct sockaddr *generic = (const struct sockaddr *)&address;
    if (fd >= 0 && (listens ? bind(fd, generic, sizeof(address)) < 0 || listen(fd, SOMAXCONN) < 0
                            : connect(fd, generic, sizeof(address)) < 0))
        io_close(&fd);
    return fd;
}

/* A message is a JSON object; its sender then shuts its side of the connection. */
static int send_message(int fd, struct json_object *json)
{
    const char *line = json_line(json);
    return io_write(fd, line, strlen(line)) < 0 ? -1 : shutdown(fd, SHUT_WR);
}

static struct json_object *receive_message(int fd, struct error *error)
{
    AUTO_BUFFER struct buffer text = {0};
    if (io_read_all(fd, LARGEST_MESSAGE, &text) < 0 || text.length == 0) {
        error_set(error, "the job's agent is gone");
        return NULL;
    }
    return json_parse(text.data, "the message", error);
}

void control_answer(struct control *control, struct json_object *request, struct json_object *reply)
{
    struct error error;
    if (control->answer_at_once &&
        control->answer_at_once(control->quick_context, request, reply, &error) <= 0)
        return;
    pthread_mutex_lock(&control->lock);
    if (control->closing || !control->handle)
        json_set_text(reply, "error", "the job's script is not running");
    else if (control->handle(control->context, request, reply, &error) < 0)
        json_set_text(reply, "error", error.text);
    pthread_mutex_unlock(&control->lock);
}

static void answer(void *control, int fd)
{
    struct ucred peer;
    socklen_t size = sizeof(peer);
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0 || peer.uid != getuid())
        return;
    struct error error;
    AUTO_JSON struct json_object *request = receive_message(fd, &error);
    AUTO_JSON struct json_object *reply = json_object_new_object();
    if (request)
        control_answer(control, request, reply);
    else
        json_set_text(reply, "error", error.text);
    send_message(fd, reply);
}

void control_init(struct control *control)
{
    *control = (struct control){SERVER_IDLE, .lock = PTHREAD_MUTEX_INITIALIZER};
}

int control_start(struct control *control, const char *directory, control_handler *handle,
                  void *context, struct error *error)
{
    pthread_mutex_lock(&control->lock);
    control->directory = directory;
    control->handle = handle;
    control->context = context;
    pthread_mutex_unlock(&control->lock);
    if (control->server.listener < 0 &&
        server_start(&control->server, open_socket(directory, true), answer, control) < 0)
        return error_system(error, "cannot listen in %s", directory);
    return 0;
}

void control_close(struct control *control)
{
    control->closing = true;
    pthread_mutex_lock(&control->lock);
    pthread_mutex_unlock(&control->lock);
}

void control_stop(struct control *control)
{
    control_close(control);
    if (control->server.listener < 0)
        return;
    server_stop(&control->server);
    AUTO_FREE char *path = path_join(control->directory, JOB_SOCKET);
    unlink(path);
}

struct json_object *control_ask(struct json_object *request, struct error *error)
{
    const char *stage_dir = text_from_environment(STAGE_DIR_VARIABLE);
    if (!stage_dir) {
        error_set_kind(error, ERROR_ABSENT,
                       "this works only inside a staged job: $STAGE_DIR is not set");
        return NULL;
    }
    AUTO_FREE char *directory = path_parent(stage_dir);
    AUTO_CLOSE int fd = open_socket(directory, false);
    if (fd < 0 || send_message(fd, request) < 0) {
        error_system(error, "cannot reach the job's agent in %s", directory);
        return NULL;
    }
    struct json_object *reply = receive_message(fd, error);
    if (json_text(reply, "error")) {
        error_set_kind(error, json_flag(reply, CONTROL_MISUSE) ? ERROR_ABSENT : ERROR_FAILED, "%s",
                       json_text(reply, "error"));
        json_release(&reply);
    }
    return reply;
}
