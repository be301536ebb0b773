#include "engine/move/stream_writer.h"

#include "common/io.h"
#include "engine/move/upload.h"
#include "engine/target/atomic_write.h"
#include "engine/transfer/item_space.h"
#include "engine/transfer/parts.h"
#include "engine/workers/side_thread.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define SMALLEST_PART (8 * MIB)
/* Up to this size, parts are few enough for Swift. */
#define MODEST_PART (64 * MIB)
#define MOST_SENDERS 8
#define MEMORY_SHARE 8
#define MOST_MEMORY (256 * MIB)

struct sender {
    struct stream_writer *output;
    struct side_thread thread;
    unsigned number;
    char *bytes;
    size_t length;
    char *receipt;
};

struct stream_writer {
    struct item *item;
    int fd; /* -1 for a store */
    uint64_t written;
    struct upload upload;
    struct hasher digest;
    struct sender senders[MOST_SENDERS];
    size_t sender_count;
    unsigned parts_begun;
    struct strings receipts;
};

struct stream_writer *stream_writer_open_file(struct item *item, uint64_t bound,
                                              struct error *error)
{
    (void)bound;
    int fd = atomic_write_open(item, error);
    if (fd < 0)
        return NULL;
    struct stream_writer *output = memory_new(sizeof(*output));
    *output = (struct stream_writer){item, fd};
    return output;
}

struct stream_writer *stream_writer_open_object(struct item *item, uint64_t bound,
                                                struct error *error)
{
    struct stream_writer *output = memory_new(sizeof(*output));
    uint64_t part_size = MAX(MIN(MAX(bound / 1000, SMALLEST_PART), MODEST_PART), bound / 10000);
    part_size = roundup(part_size + (part_size > SMALLEST_PART), MIB);
    uint64_t memory = MIN(item->active->engine->memory / MEMORY_SHARE, MOST_MEMORY);
    unsigned most = MIN(active_connections(item->active) ?: MOST_SENDERS, MOST_SENDERS);
    *output = (struct stream_writer){
        item, -1,
        .upload = {item->entry.target, item->active->transfer->attempt_id, .part_size = part_size},
        .sender_count = MIN(MAX(memory / part_size, 1), most)};
    if (upload_prepare(item, &output->upload, error) >= 0)
        return output;
    free(output);
    return NULL;
}

static int send_part(void *context, struct error *error)
{
    struct sender *sender = context;
    struct stream_writer *output = sender->output;
    return upload_send(output->item, &output->upload, sender->number,
                       (struct payload){sender->bytes, -1, 0, sender->length}, &sender->receipt,
                       error);
}

/* Senders are used in rotation, so receipts are collected in order. */
static int collect(struct stream_writer *output, struct sender *sender, struct error *error)
{
    if (!sender->thread.is_started)
        return 0;
    int result = side_thread_join(&sender->thread, error);
    sender->length = 0;
    strings_add(&output->receipts, sender->receipt ? sender->receipt : "");
    return result;
}

static struct sender *current(struct stream_writer *output)
{
    return &output->senders[output->parts_begun % output->sender_count];
}

/* A stream cannot be resumed, so what a killed process had sent of it is removed. */
static int begin(struct stream_writer *output, struct error *error)
{
    struct item *item = output->item;
    AUTO_FREE char *abandoned = parts_recall_session(item);
    if (abandoned)
        upload_abort(item->active, &(struct upload){output->upload.key, .id = abandoned});
    if (upload_begin(item, &output->upload, -1, error) < 0)
        return -1;
    parts_remember_session(item, output->upload.id);
    hasher_start(&output->digest, output->upload.digest_is_late ? CHECKSUM_CRC32C : CHECKSUM_NONE);
    return 0;
}

static int dispatch(struct stream_writer *output, struct error *error)
{
    if (!output->upload.id && begin(output, error) < 0)
        return -1;
    struct sender *sender = current(output);
    hasher_add(&output->digest, sender->bytes, sender->length);
    sender->output = output;
    sender->number = ++output->parts_begun;
    if (side_thread_start(&sender->thread, send_part, sender, error) < 0)
        return -1;
    return collect(output, current(output), error);
}

int stream_writer_write(struct stream_writer *output, const char *bytes, size_t length,
                        struct error *error)
{
    struct item *item = output->item;
    output->written += length;
    item->active->transfer->tally.bytes_in_flight += length;
    if (output->fd >= 0) {
        site_limits_pace(&item->active->engine->stores.site_limits, length,
                         &item->active->run->cancelled);
        if (item_reserve(item, output->written, error) < 0)
            return -1;
        if (io_write(output->fd, bytes, length) < 0)
            return error_system(error, "cannot write %s", item->entry.target);
        item_filled(item, length);
        return 0;
    }
    for (size_t taken; length > 0; bytes += taken, length -= taken) {
        if (current(output)->length == output->upload.part_size && dispatch(output, error) < 0)
            return -1;
        struct sender *sender = current(output);
        if (!sender->bytes)
            sender->bytes = memory_checked(malloc(output->upload.part_size));
        taken = MIN(length, output->upload.part_size - sender->length);
        memcpy(sender->bytes + sender->length, bytes, taken);
        sender->length += taken;
    }
    return 0;
}

static void close_object(struct stream_writer *output, const struct error *failure)
{
    struct item *item = output->item;
    struct sender *last = current(output);
    struct error error;
    struct error later;
    if (!failure && !output->upload.id) {
        output->upload.part_size = 0;
        if (upload_send(item, &output->upload, 0,
                        (struct payload){last->bytes ? last->bytes : "", -1, 0, last->length}, NULL,
                        &error) < 0)
            failure = &error;
    } else if (!failure && dispatch(output, &error) < 0) {
        failure = &error;
    }
    for (size_t i = 0; i < output->sender_count; i++) {
        struct sender *sender = &output->senders[(output->parts_begun + i) % output->sender_count];
        if (collect(output, sender, failure ? &later : &error) < 0 && !failure)
            failure = &error;
        free(sender->bytes);
        free(sender->receipt);
    }
    output->upload.size = output->written;
    output->upload.digest = hasher_finish(&output->digest);
    upload_conclude(item, &output->upload, output->receipts.items, output->receipts.count, failure,
                    NULL);
    strings_free(&output->receipts);
}

void stream_writer_close(struct stream_writer *output, const struct error *failure)
{
    struct item *item = output->item;
    item->active->transfer->tally.bytes_in_flight -= output->written;
    item->entry.size = output->written;
    if (output->fd < 0) {
        close_object(output, failure);
    } else if (failure) {
        io_close(&output->fd);
        item_failed(item, failure);
    } else {
        /* Dated at the tree's last change, by which a recovery knows its own archive. */
        atomic_write_commit(
            item, output->fd,
            (struct timespec[]){{.tv_nsec = UTIME_OMIT}, item->entry.status.st_ctim});
    }
    free(output);
}
