#include "engine/move/stream_writer.h"
#include "engine/transfer/item_space.h"

#include "common/io.h"
#include "engine/target/atomic_write.h"
#include "engine/transfer/parts.h"
#include "engine/move/upload.h"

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
    struct outlet *outlet;
    pthread_t thread;
    bool is_busy;
    unsigned number;
    char *bytes;
    size_t length;
    char *receipt;
    int result;
    struct error error;
};

struct outlet {
    struct item *item;
    int fd; /* -1 for a store */
    uint64_t written;
    struct upload upload;
    struct sender senders[MOST_SENDERS];
    size_t sender_count;
    unsigned parts_begun;
    struct strings receipts;
};

struct outlet *outlet_open(struct item *item, uint64_t bound, struct error *error)
{
    struct outlet *outlet = memory_new(sizeof(*outlet));
    uint64_t part_size = MAX(MIN(MAX(bound / 1000, SMALLEST_PART), MODEST_PART), bound / 10000);
    part_size = roundup(part_size + (part_size > SMALLEST_PART), MIB);
    uint64_t memory = MIN(item->flow->engine->memory / MEMORY_SHARE, MOST_MEMORY);
    unsigned most = MIN(flow_connections(item->flow) ?: MOST_SENDERS, MOST_SENDERS);
    *outlet = (struct outlet){
        item, -1,
        .upload = {item->entry.target, item->flow->transfer->writer, .part_size = part_size},
        .sender_count = MIN(MAX(memory / part_size, 1), most)};
    if ((item->flow->landing ? outlet->fd = landing_open(item, false, error)
                             : upload_prepare(item, &outlet->upload, error)) >= 0)
        return outlet;
    free(outlet);
    return NULL;
}

static void *send_part(void *context)
{
    struct sender *sender = context;
    struct outlet *outlet = sender->outlet;
    sender->result = upload_send(outlet->item, &outlet->upload, sender->number,
                                 (struct payload){sender->bytes, -1, 0, sender->length},
                                 &sender->receipt, &sender->error);
    return NULL;
}

/* Senders take the parts in turn, so receipts are collected in order. */
static int collect(struct outlet *outlet, struct sender *sender, struct error *error)
{
    if (!sender->is_busy)
        return 0;
    pthread_join(sender->thread, NULL);
    sender->is_busy = false;
    sender->length = 0;
    strings_add(&outlet->receipts, sender->receipt ? sender->receipt : "");
    if (sender->result < 0)
        *error = sender->error;
    return sender->result;
}

static struct sender *current(struct outlet *outlet)
{
    return &outlet->senders[outlet->parts_begun % outlet->sender_count];
}

/* A stream cannot be resumed, so what a killed process had sent of it is removed. */
static int begin(struct outlet *outlet, struct error *error)
{
    struct item *item = outlet->item;
    AUTO_FREE char *abandoned = parts_recall_session(item);
    if (abandoned)
        upload_abort(item->flow, &(struct upload){outlet->upload.key, .id = abandoned});
    if (upload_begin(item, &outlet->upload, error) < 0)
        return -1;
    parts_remember_session(item, outlet->upload.id);
    return 0;
}

static int dispatch(struct outlet *outlet, struct error *error)
{
    if (!outlet->upload.id && begin(outlet, error) < 0)
        return -1;
    struct sender *sender = current(outlet);
    sender->outlet = outlet;
    sender->number = ++outlet->parts_begun;
    sender->is_busy = pthread_create(&sender->thread, NULL, send_part, sender) == 0;
    return sender->is_busy ? collect(outlet, current(outlet), error)
                           : error_set(error, "cannot start a thread");
}

int outlet_write(struct outlet *outlet, const char *bytes, size_t length, struct error *error)
{
    struct item *item = outlet->item;
    outlet->written += length;
    item->flow->transfer->tally.bytes_in_flight += length;
    if (outlet->fd >= 0) {
        rails_pace(&item->flow->engine->stores.rails, length, &item->flow->cancelled);
        if (item_claim(item, outlet->written, error) < 0)
            return -1;
        if (io_write(outlet->fd, bytes, length) < 0)
            return error_system(error, "cannot write %s", item->entry.target);
        item_filled(item, length);
        return 0;
    }
    for (size_t taken; length > 0; bytes += taken, length -= taken) {
        if (current(outlet)->length == outlet->upload.part_size && dispatch(outlet, error) < 0)
            return -1;
        struct sender *sender = current(outlet);
        if (!sender->bytes)
            sender->bytes = memory_checked(malloc(outlet->upload.part_size));
        taken = MIN(length, outlet->upload.part_size - sender->length);
        memcpy(sender->bytes + sender->length, bytes, taken);
        sender->length += taken;
    }
    return 0;
}

static void close_object(struct outlet *outlet, const struct error *failure)
{
    struct item *item = outlet->item;
    struct sender *last = current(outlet);
    struct error error;
    struct error later;
    if (!failure && !outlet->upload.id) {
        outlet->upload.part_size = 0;
        if (upload_send(item, &outlet->upload, 0,
                        (struct payload){last->bytes ? last->bytes : "", -1, 0, last->length}, NULL,
                        &error) < 0)
            failure = &error;
    } else if (!failure && dispatch(outlet, &error) < 0) {
        failure = &error;
    }
    for (size_t i = 0; i < outlet->sender_count; i++) {
        struct sender *sender = &outlet->senders[(outlet->parts_begun + i) % outlet->sender_count];
        if (collect(outlet, sender, failure ? &later : &error) < 0 && !failure)
            failure = &error;
        free(sender->bytes);
        free(sender->receipt);
    }
    upload_conclude(item, &outlet->upload, outlet->receipts.items, outlet->receipts.count, failure,
                    false);
    strings_free(&outlet->receipts);
}

void outlet_close(struct outlet *outlet, const struct error *failure)
{
    struct item *item = outlet->item;
    item->flow->transfer->tally.bytes_in_flight -= outlet->written;
    item->entry.size = outlet->written;
    if (outlet->fd < 0) {
        close_object(outlet, failure);
    } else if (failure) {
        io_close(&outlet->fd);
        item_failed(item, failure);
    } else {
        /* Dated at the tree's last change, by which a recovery knows its own archive. */
        landing_commit(item, outlet->fd,
                       (struct timespec[]){{.tv_nsec = UTIME_OMIT}, item->entry.status.st_ctim});
    }
    free(outlet);
}
