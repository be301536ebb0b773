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
    struct stream_writer *stream_writer;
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
    struct sender senders[MOST_SENDERS];
    size_t sender_count;
    unsigned parts_begun;
    struct strings receipts;
};

struct stream_writer *stream_writer_open_file(struct item *item, uint64_t bound,
                                              struct error *error)
{
    (void)bound;
    int fd = atomic_write_open(item, false, error);
    if (fd < 0)
        return NULL;
    struct stream_writer *stream_writer = memory_new(sizeof(*stream_writer));
    *stream_writer = (struct stream_writer){item, fd};
    return stream_writer;
}

struct stream_writer *stream_writer_open_object(struct item *item, uint64_t bound,
                                                struct error *error)
{
    struct stream_writer *stream_writer = memory_new(sizeof(*stream_writer));
    uint64_t part_size = MAX(MIN(MAX(bound / 1000, SMALLEST_PART), MODEST_PART), bound / 10000);
    part_size = roundup(part_size + (part_size > SMALLEST_PART), MIB);
    uint64_t memory = MIN(item->active->engine->memory / MEMORY_SHARE, MOST_MEMORY);
    unsigned most = MIN(active_connections(item->active) ?: MOST_SENDERS, MOST_SENDERS);
    *stream_writer = (struct stream_writer){
        item, -1,
        .upload = {item->entry.target, item->active->transfer->writer, .part_size = part_size},
        .sender_count = MIN(MAX(memory / part_size, 1), most)};
    if (upload_prepare(item, &stream_writer->upload, error) >= 0)
        return stream_writer;
    free(stream_writer);
    return NULL;
}

static int send_part(void *context, struct error *error)
{
    struct sender *sender = context;
    struct stream_writer *stream_writer = sender->stream_writer;
    return upload_send(stream_writer->item, &stream_writer->upload, sender->number,
                       (struct payload){sender->bytes, -1, 0, sender->length}, &sender->receipt,
                       error);
}

/* Senders take the parts in turn, so receipts are collected in order. */
static int collect(struct stream_writer *stream_writer, struct sender *sender, struct error *error)
{
    if (!sender->thread.is_started)
        return 0;
    int result = side_thread_join(&sender->thread, error);
    sender->length = 0;
    strings_add(&stream_writer->receipts, sender->receipt ? sender->receipt : "");
    return result;
}

static struct sender *current(struct stream_writer *stream_writer)
{
    return &stream_writer->senders[stream_writer->parts_begun % stream_writer->sender_count];
}

/* A stream cannot be resumed, so what a killed process had sent of it is removed. */
static int begin(struct stream_writer *stream_writer, struct error *error)
{
    struct item *item = stream_writer->item;
    AUTO_FREE char *abandoned = parts_recall_session(item);
    if (abandoned)
        upload_abort(item->active, &(struct upload){stream_writer->upload.key, .id = abandoned});
    if (upload_begin(item, &stream_writer->upload, error) < 0)
        return -1;
    parts_remember_session(item, stream_writer->upload.id);
    return 0;
}

static int dispatch(struct stream_writer *stream_writer, struct error *error)
{
    if (!stream_writer->upload.id && begin(stream_writer, error) < 0)
        return -1;
    struct sender *sender = current(stream_writer);
    sender->stream_writer = stream_writer;
    sender->number = ++stream_writer->parts_begun;
    if (side_thread_start(&sender->thread, send_part, sender, error) < 0)
        return -1;
    return collect(stream_writer, current(stream_writer), error);
}

int stream_writer_write(struct stream_writer *stream_writer, const char *bytes, size_t length,
                        struct error *error)
{
    struct item *item = stream_writer->item;
    stream_writer->written += length;
    item->active->transfer->tally.bytes_in_flight += length;
    if (stream_writer->fd >= 0) {
        site_limits_pace(&item->active->engine->stores.site_limits, length,
                         &item->active->run->cancelled);
        if (item_reserve(item, stream_writer->written, error) < 0)
            return -1;
        if (io_write(stream_writer->fd, bytes, length) < 0)
            return error_system(error, "cannot write %s", item->entry.target);
        item_filled(item, length);
        return 0;
    }
    for (size_t taken; length > 0; bytes += taken, length -= taken) {
        if (current(stream_writer)->length == stream_writer->upload.part_size &&
            dispatch(stream_writer, error) < 0)
            return -1;
        struct sender *sender = current(stream_writer);
        if (!sender->bytes)
            sender->bytes = memory_checked(malloc(stream_writer->upload.part_size));
        taken = MIN(length, stream_writer->upload.part_size - sender->length);
        memcpy(sender->bytes + sender->length, bytes, taken);
        sender->length += taken;
    }
    return 0;
}

static void close_object(struct stream_writer *stream_writer, const struct error *failure)
{
    struct item *item = stream_writer->item;
    struct sender *last = current(stream_writer);
    struct error error;
    struct error later;
    if (!failure && !stream_writer->upload.id) {
        stream_writer->upload.part_size = 0;
        if (upload_send(item, &stream_writer->upload, 0,
                        (struct payload){last->bytes ? last->bytes : "", -1, 0, last->length}, NULL,
                        &error) < 0)
            failure = &error;
    } else if (!failure && dispatch(stream_writer, &error) < 0) {
        failure = &error;
    }
    for (size_t i = 0; i < stream_writer->sender_count; i++) {
        struct sender *sender =
            &stream_writer->senders[(stream_writer->parts_begun + i) % stream_writer->sender_count];
        if (collect(stream_writer, sender, failure ? &later : &error) < 0 && !failure)
            failure = &error;
        free(sender->bytes);
        free(sender->receipt);
    }
    upload_conclude(item, &stream_writer->upload, stream_writer->receipts.items,
                    stream_writer->receipts.count, failure, false);
    strings_free(&stream_writer->receipts);
}

void stream_writer_close(struct stream_writer *stream_writer, const struct error *failure)
{
    struct item *item = stream_writer->item;
    item->active->transfer->tally.bytes_in_flight -= stream_writer->written;
    item->entry.size = stream_writer->written;
    if (stream_writer->fd < 0) {
        close_object(stream_writer, failure);
    } else if (failure) {
        io_close(&stream_writer->fd);
        item_failed(item, failure);
    } else {
        /* Dated at the tree's last change, by which a recovery knows its own archive. */
        atomic_write_commit(
            item, stream_writer->fd,
            (struct timespec[]){{.tv_nsec = UTIME_OMIT}, item->entry.status.st_ctim});
    }
    free(stream_writer);
}
