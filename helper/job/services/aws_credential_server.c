#include "job/services/aws_credential_server.h"

#include "common/clock.h"
#include "common/io.h"
#include "common/plugin_protocol.h"

#include <netinet/in.h>
#include <openssl/crypto.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define AUTHORIZATION "\r\nauthorization:"
/* Any user can connect, and the agent cannot end while a request is still arriving. */
#define REQUEST_TIMEOUT 5.0

static bool is_authorized(const struct aws_credential_server *aws_server, int fd)
{
    char request[8192] = "";
    double deadline = clock_monotonic() + REQUEST_TIMEOUT;
    for (size_t length = 0; !strstr(request, "\r\n\r\n");) {
        ssize_t count = read(fd, request + length, sizeof(request) - 1 - length);
        if (count <= 0 || clock_monotonic() > deadline)
            return false;
        length += (size_t)count;
    }
    const char *value = strcasestr(request, AUTHORIZATION);
    if (!value)
        return false;
    value += strlen(AUTHORIZATION) + strspn(value + strlen(AUTHORIZATION), " ");
    return strcspn(value, "\r") == ROLE_TOKEN_DIGITS &&
           CRYPTO_memcmp(value, aws_server->token, ROLE_TOKEN_DIGITS) == 0;
}

static void serve(void *context, int fd)
{
    const struct aws_credential_server *aws_server = context;
    bool authorized = is_authorized(aws_server, fd);
    const struct credentials *credentials =
        authorized ? identity_get(aws_server->identity, &(struct call){0}) : NULL;
    AUTO_JSON struct json_object *json =
        credentials ? credentials_to_aws_json(credentials, "Token") : json_object_new_object();
    const char *status = credentials  ? "200 OK"
                         : authorized ? "503 Service Unavailable"
                                      : "403 Forbidden";
    AUTO_FREE char *reply =
        text_format("HTTP/1.1 %s\r\nContent-Type: application/json\r\nContent-Length: %zu\r\n"
                    "Connection: close\r\n\r\n%s",
                    status, strlen(json_line(json)), json_line(json));
    io_write(fd, reply, strlen(reply));
}

static int listen_on_loopback(unsigned *port)
{
    struct sockaddr_in address = {AF_INET, htons((uint16_t)*port), {htonl(INADDR_LOOPBACK)}};
    struct sockaddr *generic = (struct sockaddr *)&address;
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    if (bind(fd, generic, sizeof(address)) < 0 || listen(fd, SOMAXCONN) < 0 ||
        getsockname(fd, generic, &(socklen_t){sizeof(address)}) < 0)
        io_close(&fd);
    *port = fd < 0 ? 0 : ntohs(address.sin_port);
    return fd;
}

void aws_credential_server_start(struct aws_credential_server *aws_server, struct keyring *keyring)
{
    /* On a follower, a token says that the leader serves, so the job's programs will come. */
    if (aws_server->server.listener >= 0 ||
        (!*aws_server->token && !keyring_has_machine_identity(keyring, "aws:")))
        return;
    aws_server->identity = keyring_identity(keyring, "aws:");
    if (!*aws_server->token)
        text_random(aws_server->token, sizeof(aws_server->token));
    int listener = listen_on_loopback(&aws_server->port);
    server_start(&aws_server->server,
                 listener >= 0 ? listener : listen_on_loopback(&aws_server->port), serve,
                 aws_server);
}

void aws_credential_server_describe(const struct aws_credential_server *aws_server,
                                    struct script_env *script_env)
{
    if (aws_server->server.listener < 0)
        return;
    AUTO_FREE char *url = text_format("http://127.0.0.1:%u/", aws_server->port);
    script_env_set(script_env, ROLE_URL_VARIABLE, url);
    script_env_set(script_env, ROLE_TOKEN_VARIABLE, aws_server->token);
}

void aws_credential_server_reuse(struct aws_credential_server *aws_server, const char *url,
                                 const char *token)
{
    if (!url || !token || !strchr(url, ':') || aws_server->server.listener >= 0)
        return;
    aws_server->port = (unsigned)strtoul(strrchr(url, ':') + 1, NULL, 10);
    text_fit(aws_server->token, sizeof(aws_server->token), token);
}
