/*
 * Linked into sstage-metered, which is sstage in all else. It counts what an agent exchanges with
 * other nodes in the file that $METER names, a `struct meter`. What libcurl does is not seen.
 */
#include "rpc/tls_channel.h"

#include <fcntl.h>
#include <openssl/ssl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static struct meter {
    _Atomic uint64_t connections; /* that carry pieces, in either direction */
    _Atomic uint64_t bytes_sent;  /* on all connections, those to the first node too */
} * meter;

__attribute__((constructor)) static void map_meter(void)
{
    int fd = open(getenv("METER") ?: "", O_RDWR | O_CLOEXEC);
    meter = mmap(NULL, sizeof(*meter), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (meter == MAP_FAILED)
        abort();
    close(fd);
}

__typeof__(tls_channel_make_bulk) __real_tls_channel_make_bulk, __wrap_tls_channel_make_bulk;
__typeof__(SSL_write_ex) __real_SSL_write_ex, __wrap_SSL_write_ex;

void __wrap_tls_channel_make_bulk(struct tls_channel *channel)
{
    meter->connections++;
    __real_tls_channel_make_bulk(channel);
}

int __wrap_SSL_write_ex(SSL *tls, const void *bytes, size_t length, size_t *count)
{
    int is_written = __real_SSL_write_ex(tls, bytes, length, count);
    meter->bytes_sent += is_written ? *count : 0;
    return is_written;
}
