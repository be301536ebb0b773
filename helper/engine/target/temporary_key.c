#include "engine/target/temporary_key.h"

#include "common/io.h"
#include "common/text.h"
#include "common/units.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/utsname.h>
#include <unistd.h>

#define MOST_AT_ONCE 256

/* A claim holds within one network namespace of one machine, so the key depends on both. */
static uint64_t hash_place(const char *target)
{
    AUTO_BUFFER struct buffer place = {0};
    struct error ignored;
    io_read_file("/etc/machine-id", KIB, &place, &ignored);
    struct utsname host = {0};
    struct stat network = {0};
    uname(&host);
    stat("/proc/self/ns/net", &network);
    buffer_add_format(&place, "%s %ju %u %s", host.nodename, (uintmax_t)network.st_ino, getuid(),
                      target);
    return text_hash(place.data, place.length, 0);
}

/* The name of an abstract socket is a lock that ends with its process, and needs no file. */
int temporary_key_claim(const char *target, uint64_t *key)
{
    uint64_t place = hash_place(target);
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    for (uint64_t slot = 0; fd >= 0 && slot < MOST_AT_ONCE; slot++) {
        *key = text_hash(&slot, sizeof(slot), place);
        struct sockaddr_un address = {AF_UNIX};
        snprintf(address.sun_path + 1, sizeof(address.sun_path) - 1, "sstage-%" PRIx64, *key);
        if (bind(fd, (struct sockaddr *)&address, sizeof(address)) == 0)
            return fd;
    }
    io_close(&fd);
    char chance[17];
    text_random(chance, sizeof(chance));
    *key = text_hash(chance, strlen(chance), place);
    return -1;
}
