#include "engine/move/upload.h"

#include "common/io.h"
#include "engine/transfer/parts.h"
#include "engine/transfer/range_checksum.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

/* A transfer of this much is worth the few requests that it takes to find out. */
#define LEAST_FOR_CRC (64 * MIB)
/* Starts the name of a session whose parts carry a CRC. */
#define CRC_MARK "crc32c "

struct sending {
    struct parts parts;
    struct item *item;
    struct upload upload;
    char *session;
    int fd;
};

/* A stretch that fits in `block` is left there, and is sent from there. */
static int digest(const struct item *item, enum checksum_algorithm algorithm,
                  struct payload *payload, char *block, struct checksum *checksum,
                  struct error *error)
{
    if (payload->bytes) {
        *checksum = checksum_of(algorithm, payload->bytes, payload->length);
        return 0;
    }
    if (range_checksum(item->active, algorithm, payload, block, checksum) < 0)
        return errno == ECANCELED ? error_set_kind(error, ERROR_CANCELLED, "interrupted")
                                  : error_system(error, "cannot read %s", item->entry.source);
    if (payload->length <= BLOCK_SIZE)
        payload->bytes = block;
    return 0;
}

static enum checksum_algorithm algorithm_of(const struct item *item, const struct upload *upload)
{
    return upload->algorithm ?: item->active->store->algorithm ?: CHECKSUM_MD5;
}

/*
 * The store checks the bytes against a digest taken earlier, so a file that was unchanged after
 * the digest cannot arrive torn.
 */
static int send_checked(const struct item *item, const struct upload *upload, unsigned number,
                        struct payload payload, char **receipt, struct checksum *checksum,
                        struct error *error)
{
    struct store *store = item->active->store;
    AUTO_FREE char *block =
        payload.bytes ? NULL : memory_checked(malloc(MIN(payload.length, BLOCK_SIZE) + 1));
    if (digest(item, algorithm_of(item, upload), &payload, block, checksum, error) < 0)
        return -1;
    struct retry retry;
    active_retry_init(&retry, item->active, "upload", upload->key);
    RETRYING(retry, payload.fd >= 0 && (number ? item_check_source_so_far : item_check_source)(
                                           item, payload.fd, &retry.call.error) < 0
                        ? -1
                        : store->operations->put(store, upload, number, &payload, checksum, receipt,
                                                 &retry.call));
    return retry_result(&retry, error);
}

int upload_send(const struct item *item, const struct upload *upload, unsigned number,
                struct payload payload, char **receipt, struct error *error)
{
    return send_checked(item, upload, number, payload, receipt, &(struct checksum){0}, error);
}

static int send_part(struct parts *parts, const struct part *part, struct error *error)
{
    const struct sending *sending = (struct sending *)parts;
    struct checksum checksum;
    if (send_checked(sending->item, &sending->upload, (unsigned)part->index + 1,
                     (struct payload){NULL, sending->fd, part->offset, part->length},
                     &parts->receipts[part->index], &checksum, error) < 0)
        return -1;
    parts_remember_checksum(parts, part, &checksum);
    return 0;
}

static bool take_over_part(struct parts *parts, const struct part *part)
{
    const struct sending *sending = (struct sending *)parts;
    return parts_match_checksum(parts, part, sending->fd,
                                algorithm_of(sending->item, &sending->upload)) > 0;
}

void upload_abort(struct active_transfer *active, const struct upload *upload)
{
    struct retry retry;
    retry_init(&retry, active->engine, "abort the upload to", &active->route->target, upload->key);
    retry.allowed = MIN(retry.allowed, 2);
    if (RETRYING(retry, active->store->operations->abort(active->store, upload, &retry.call)) < 0)
        active->engine->note("%s; its parts stay until the bucket's lifecycle rule removes them",
                             retry.call.error.text);
}

static void choose_checksum(const struct item *item, struct upload *upload, bool in_parts)
{
    struct active_transfer *active = item->active;
    struct store *store = active->store;
    if (active->transfer->tally.bytes_found >= LEAST_FOR_CRC && store->operations->checks_crc &&
        store->operations->checks_crc(store, upload->key, in_parts,
                                      &(struct call){&active->run->cancelled}))
        upload->algorithm = CHECKSUM_CRC32C;
}

static int prepare_digest(const struct item *item, struct upload *upload, int fd,
                          struct error *error)
{
    const struct store *store = item->active->store;
    if (!store->operations->wants_digest || !store->operations->wants_digest(store, upload))
        return 0;
    upload->digest_is_late = fd < 0;
    if (fd < 0)
        return 0;
    AUTO_FREE char *block = block_new(BLOCK_SIZE);
    return digest(item, CHECKSUM_CRC32C, &(struct payload){NULL, fd, 0, upload->size}, block,
                  &upload->digest, error);
}

int upload_begin(const struct item *item, struct upload *upload, int fd, struct error *error)
{
    struct store *store = item->active->store;
    struct retry retry;
    active_retry_init(&retry, item->active, "upload", upload->key);
    choose_checksum(item, upload, true);
    if (prepare_digest(item, upload, fd, error) < 0)
        return -1;
    RETRYING(retry, store->operations->begin(store, upload, &retry.call));
    return retry_result(&retry, error);
}

void upload_conclude(struct item *item, struct upload *upload, char *const *receipts, size_t count,
                     const struct error *failure, const struct parts *parts)
{
    struct active_transfer *active = item->active;
    struct store *store = active->store;
    struct retry retry;
    active_retry_init(&retry, active, "finish the upload to", upload->key);
    if (!failure && upload->id &&
        RETRYING(retry, store->operations->finish(store, upload, receipts, count, &retry.call)) < 0)
        failure = &retry.call.error;
    if (failure && upload->id && !(parts && parts_stay(parts, failure))) {
        upload_abort(active, upload);
        parts_remember_session(item, "");
    }
    text_replace(&upload->id, NULL);
    if (failure)
        item_failed(item, failure);
    else
        item_landed(item);
}

const char *upload_id_of_session(const char *session)
{
    return session && text_starts(session, CRC_MARK) ? session + strlen(CRC_MARK) : session;
}

static bool must_go_whole(const struct item *item)
{
    return item->active->store->denies_parts && item->entry.size <= LARGEST_WHOLE_OBJECT;
}

static void end_parts(struct parts *parts, const struct error *failure, bool resumable)
{
    (void)resumable;
    struct sending *sending = (struct sending *)parts;
    struct error error;
    if (!failure && item_check_source(sending->item, sending->fd, &error) < 0)
        failure = &error;
    if (failure && failure->kind == ERROR_DENIED && must_go_whole(sending->item)) {
        error = *failure;
        error.kind = ERROR_CHANGED; /* so that the item starts again */
        failure = &error;
    }
    io_close(&sending->fd);
    /* With no id, there is nothing to finish. */
    if (!failure && sending->item->active->transfer->lane == LANE_AHEAD)
        text_replace(&sending->upload.id, NULL);
    upload_conclude(sending->item, &sending->upload, parts->receipts, parts->count, failure, parts);
    parts_free(parts);
    free(sending->session);
    free(sending);
}

static void upload_in_parts(const struct sending *prepared)
{
    static const struct parts_method METHOD = {send_part, end_parts, .take_over = take_over_part};
    struct sending *sending = memory_new(sizeof(*sending));
    *sending = *prepared;
    struct item *item = sending->item;
    struct upload *upload = &sending->upload;
    upload->part_size = parts_choose_size(upload->size);
    bool by_crc = sending->session && text_starts(sending->session, CRC_MARK);
    upload->algorithm = by_crc ? CHECKSUM_CRC32C : CHECKSUM_NONE;
    upload->id = text_copy(upload_id_of_session(sending->session));
    parts_init(&sending->parts, item, &METHOD, upload->part_size);
    struct error error;
    if (!upload->id && upload_begin(item, upload, sending->fd, &error) < 0) {
        end_parts(&sending->parts, &error, false);
        return;
    }
    text_replace(&sending->session,
                 text_format("%s%s", upload->algorithm ? CRC_MARK : "", upload->id));
    parts_start(&sending->parts, sending->session);
}

/* Where the condition is sure to hold, a small file is looked for only once it has been refused. */
static int prepare_shared(const struct item *item, struct upload *upload, struct error *error)
{
    bool looks = item->restarts > 0 || item->is_large || !item->active->store->honours_only_new;
    int found = looks ? item_check_target(item, error) : 0;
    upload->only_new = found <= 0;
    return found < 0 && (error->kind != ERROR_DENIED || item->restarts > 0) ? -1 : 0;
}

/* Not every store honours a condition, so we look first. What we wrote ourselves may be replaced.
 */
int upload_prepare(struct item *item, struct upload *upload, struct error *error)
{
    if (item->is_shared)
        return prepare_shared(item, upload, error);
    if (item_may_replace(item))
        return 0;
    struct active_transfer *active = item->active;
    struct object object;
    struct retry retry;
    active_retry_init(&retry, active, "look at", upload->key);
    upload->only_new = RETRYING(retry, active->store->operations->stat(active->store, upload->key,
                                                                       &object, &retry.call)) < 0;
    *error = retry.call.error;
    if (upload->only_new && error->kind == ERROR_DENIED && item->restarts == 0)
        return active->store->honours_only_new
                   ? 0
                   : error_append(error, "; on this server no-clobber needs the right to look");
    if (upload->only_new)
        return error->kind == ERROR_ABSENT ? 0 : -1;
    AUTO_FREE char *url = location_url(&active->route->target, upload->key);
    return text_equal(object.attempt_id, upload->attempt_id)
               ? 0
               : error_set(error, "%s exists, and no-clobber forbids replacing it", url);
}

static bool can_go_ahead(const struct item *item)
{
    return !must_go_whole(item) &&
           (item_may_replace(item) || !item->active->store->creates_only_whole);
}

void upload_item(struct item *item)
{
    const struct entry *entry = &item->entry;
    bool is_ahead = item->active->transfer->lane == LANE_AHEAD;
    if (is_ahead && !can_go_ahead(item)) {
        item_free(item);
        return;
    }
    AUTO_FREE char *marker =
        entry->kind == ENTRY_DIRECTORY ? text_format("%s/", entry->target) : NULL;
    struct sending sending = {.item = item,
                              .upload = {.key = marker ? marker : entry->target,
                                         .attempt_id = item->active->transfer->attempt_id,
                                         .size = entry->size,
                                         .mode = marker ? 0 : entry->status.st_mode},
                              .fd = -1};
    struct error error;
    if (!marker && ((!is_ahead && upload_prepare(item, &sending.upload, &error) < 0) ||
                    (sending.fd = item_open_source(item, &error)) < 0)) {
        item_failed(item, &error);
        return;
    }
    bool only_whole = !item_may_replace(item) && sending.upload.only_new &&
                      item->active->store->creates_only_whole;
    bool may_be_parted = !only_whole && !must_go_whole(item);
    sending.session = may_be_parted ? parts_recall_session(item) : NULL;
    if (may_be_parted && (entry->size > LARGE_FILE || is_ahead || sending.session)) {
        upload_in_parts(&sending);
        return;
    }
    if (!marker)
        choose_checksum(item, &sending.upload, false);
    int result = upload_send(item, &sending.upload, 0,
                             (struct payload){NULL, sending.fd, 0, entry->size}, NULL, &error);
    io_close(&sending.fd);
    if (marker && result == 0 && item->active->store->drops_directories)
        item->active->engine->note("passing over %s: this server cannot hold an empty directory",
                                   entry->source);
    if (result < 0)
        item_failed(item, &error);
    else
        item_landed(item);
}
