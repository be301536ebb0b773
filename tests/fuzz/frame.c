/* The target for frames between agents. The linker puts these functions in place of TLS. */
#include "fuzz.h"
#include "job/changes/duplicates.h"
#include "job/stage_in/partition.h"
#include "rpc/tls_channel.h"

#include <openssl/ssl.h>
#include <sys/param.h>

#define RULES 4
/* So that a frame arrives in pieces. */
#define LARGEST_READ 61

static struct buffer incoming;
static struct buffer outgoing;

__typeof__(SSL_accept) __wrap_SSL_accept;
__typeof__(SSL_read_ex) __wrap_SSL_read_ex;
__typeof__(SSL_write_ex) __wrap_SSL_write_ex;

int __wrap_SSL_accept(SSL *tls)
{
    return tls != NULL;
}

int __wrap_SSL_read_ex(SSL *tls, void *bytes, size_t capacity, size_t *count)
{
    (void)tls;
    *count = MIN(MIN(capacity, incoming.length), LARGEST_READ);
    memcpy(bytes, incoming.data, *count);
    incoming = (struct buffer){incoming.data + *count, incoming.length - *count};
    return *count > 0;
}

int __wrap_SSL_write_ex(SSL *tls, const void *bytes, size_t length, size_t *count)
{
    (void)tls;
    buffer_add(&outgoing, bytes, *count = length);
    return 1;
}

/* A partition gives each file to exactly one node. */
static void check_manifest(struct manifest manifest)
{
    AUTO_BUFFER struct buffer records = {0};
    struct manifest_entry entry;
    size_t files = 0;
    for (; manifest_next(&manifest, &entry); files += entry.kind != ENTRY_DIRECTORY)
        manifest_add(&records, &entry);
    struct partition partition;
    partition_init(&partition, 2);
    partition_divide(&partition, 0, &records, 0);
    for (size_t node = 0; node < partition.node_count; node++) {
        partition_read(&partition.own[node], &manifest, 1);
        while (manifest_next(&manifest, &entry))
            files -= entry.kind != ENTRY_DIRECTORY;
        REQUIRE(manifest.length == 0);
    }
    REQUIRE(files == 0);
    partition_free(&partition);
}

/* Of two nodes with the same files, one sends each. */
static void check_duplicates(const struct buffer *manifest)
{
    struct duplicates duplicates;
    duplicates_init(&duplicates, 2);
    duplicates_add(&duplicates, 0, manifest);
    duplicates_add(&duplicates, 1, manifest);
    duplicates_settle(&duplicates);
    REQUIRE(duplicates.yielded[1].length == duplicates.count / 2 * sizeof(struct candidate));
    REQUIRE(duplicates.count == 0 || duplicates.yielded[0].length < duplicates.yielded[1].length);
    duplicates_free(&duplicates);
}

static void check_round_trip(struct tls_channel *link, const struct frame *frame)
{
    struct error error;
    struct frame again = {0};
    struct buffer rest = incoming;
    REQUIRE(tls_channel_send(link, frame->head, &frame->body, NULL, &error) == 0);
    incoming = outgoing;
    REQUIRE(tls_channel_receive(link, &again, &error) == 0 && incoming.length == 0);
    REQUIRE(text_equal(json_text(again.head, "order"), json_text(frame->head, "order")));
    REQUIRE(again.body.length == frame->body.length &&
            memcmp(buffer_text(&again.body), buffer_text(&frame->body), again.body.length) == 0);
    incoming = rest;
    buffer_free(&outgoing);
    frame_free(&again);
}

void fuzz_frame(const struct buffer *input)
{
    struct error error;
    struct frame frame = {0};
    struct tls_key key = {""};
    struct tls_channel *link = tls_channel_accept(-1, &key, 1, &error);
    REQUIRE(link);
    for (incoming = *input; tls_channel_receive(link, &frame, &error) == 0;) {
        struct manifest manifests[RULES] = {0};
        partition_read(&frame.body, manifests, RULES);
        for (size_t rule = 0; rule < RULES; rule++)
            check_manifest(manifests[rule]);
        check_duplicates(&frame.body);
        check_round_trip(link, &frame);
    }
    frame_free(&frame);
    tls_channel_close(link);
}
