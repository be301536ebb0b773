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
#define REQUEST_PATIENCE 5.0

static bool is_authorized(const struct aws_credential_server *roles, int fd)
{
    char request[8192] = "";
    double deadline = clock_monotonic() + REQUEST_PATIENCE;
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
           CRYPTO_memcmp(value, roles->token, ROLE_TOKEN_DIGITS) == 0;
}

static void serve(void *context, int fd)
{
    const struct aws_credential_server *roles = context;
    bool authorized = is_authorized(roles, fd);
    const struct credentials *credentials =
        authorized ? identity_get(roles->identity, &(struct call){0}) : NULL;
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

void aws_credential_server_start(struct aws_credential_server *roles, struct keyring *keyring)
{
    /* On another node, a token says that the first node serves, so the job's programs will come. */
    if (roles->server.listener >= 0 ||
        (!*roles->token && !keyring_has_machine_identity(keyring, "aws:")))
        return;
    roles->identity = keyring_identity(keyring, "aws:");
    if (!*roles->token)
        text_random(roles->token, sizeof(roles->token));
    int listener = listen_on_loopback(&roles->port);
    server_start(&roles->server, listener >= 0 ? listener : listen_on_loopback(&roles->port), serve,
                 roles);
}

void aws_credential_server_describe(const struct aws_credential_server *roles,
                                    struct script_env *script_env)
{
    if (roles->server.listener < 0)
        return;
    AUTO_FREE char *url = text_format("http://127.0.0.1:%u/", roles->port);
    script_env_set(script_env, ROLE_URL_VARIABLE, url);
    script_env_set(script_env, ROLE_TOKEN_VARIABLE, roles->token);
}

void aws_credential_server_wish(struct aws_credential_server *roles, const char *url,
                                const char *token)
{
    if (!url || !token || !strchr(url, ':') || roles->server.listener >= 0)
        return;
    roles->port = (unsigned)strtoul(strrchr(url, ':') + 1, NULL, 10);
    text_fit(roles->token, sizeof(roles->token), token);
}
