#include "engine/transfer/parts.h"

#include "engine/transfer/range_checksum.h"

#include <stdlib.h>
#include <sys/param.h>

#define SMALLEST_PART (8 * MIB)
#define USUAL_PART (32 * MIB)
/* Azure's limit. S3 takes 5 GiB. */
#define LARGEST_PART (4000 * MIB)
#define PARTS_FOR_SPEED 64
/* Swift's limit. S3 takes 10,000, which only files of several terabytes need. */
#define PARTS_FOR_EVERY_STORE 1000

uint64_t parts_choose_size(uint64_t file_size)
{
    uint64_t size = MIN(MAX(file_size / PARTS_FOR_SPEED, SMALLEST_PART), USUAL_PART);
    size = MAX(size, howmany(file_size, PARTS_FOR_EVERY_STORE));
    return MIN(howmany(size, MIB) * MIB, LARGEST_PART);
}

void parts_init(struct parts *parts, struct item *item, const struct parts_method *method,
                uint64_t part_size)
{
    size_t count = MAX(1, howmany(item->entry.size, part_size));
    *parts = (struct parts){.item = item,
                            .method = method,
                            .part_size = part_size,
                            .count = count,
                            .receipts = memory_new(count * sizeof(char *)),
                            .tasks = memory_new(count * sizeof(struct part))};
}

static const struct transfer_hooks *resume_hooks(const struct item *item)
{
    const struct transfer_hooks *hooks = item->active->transfer->hooks;
    return hooks && hooks->remember ? hooks : NULL;
}

static void remember(const struct item *item, const char *name, const char *value)
{
    if (resume_hooks(item))
        resume_hooks(item)->remember(item->active->transfer, &item->entry, name, value);
}

static char *recall(const struct item *item, const char *name)
{
    return resume_hooks(item)
               ? resume_hooks(item)->recall(item->active->transfer, &item->entry, name)
               : NULL;
}

char *parts_recall_session(const struct item *item)
{
    bool may_have_one =
        item->restarts == 0 && (item->entry.size >= SMALLEST_AHEAD || item->entry.is_archive);
    char *session = may_have_one ? recall(item, PARTS_SESSION) : NULL;
    if (session && !*session)
        text_replace(&session, NULL);
    return session;
}

void parts_remember_session(const struct item *item, const char *session)
{
    remember(item, PARTS_SESSION, session);
}

bool parts_are_noted(const struct item *item)
{
    AUTO_FREE char *session = recall(item, PARTS_SESSION);
    return session && *session;
}

bool parts_stay(const struct parts *parts, const struct error *failure)
{
    const struct item *item = parts->item;
    if (!parts->session || !resume_hooks(item))
        return false;
    if (!item->active->transfer->may_be_rerun)
        return item->active->run->interrupted && failure->kind == ERROR_CANCELLED;
    return (failure->kind == ERROR_CANCELLED || failure->kind == ERROR_TRANSIENT ||
            failure->kind == ERROR_THROTTLED) &&
           parts_are_noted(item);
}

static char *name_checksum(const struct parts *parts, const struct part *part)
{
    return text_format("%s/%zu checksum", parts->session, part->index);
}

void parts_remember_checksum(const struct parts *parts, const struct part *part,
                             const struct checksum *checksum)
{
    if (!parts->session || !parts->item->active->transfer->may_be_rerun)
        return;
    AUTO_FREE char *name = name_checksum(parts, part);
    remember(parts->item, name, checksum_base64(checksum).text);
}

int parts_match_checksum(const struct parts *parts, const struct part *part, int fd,
                         enum checksum_algorithm algorithm)
{
    AUTO_FREE char *name = name_checksum(parts, part);
    AUTO_FREE char *noted = recall(parts->item, name);
    struct checksum found;
    if (!noted)
        return -1;
    return range_checksum(parts->item->active, algorithm,
                          &(struct payload){NULL, fd, part->offset, part->length}, NULL,
                          &found) == 0 &&
           text_equal(checksum_base64(&found).text, noted);
}

static int move_part(struct parts *parts, const struct part *part, uint64_t *moved,
                     struct error *error)
{
    char **receipt = &parts->receipts[part->index];
    AUTO_FREE char *name = text_format("%s/%zu", parts->session ? parts->session : "", part->index);
    const struct active_transfer *active = parts->item->active;
    if (parts->session && !active->run->cancelled && (*receipt = recall(parts->item, name)) &&
        (!active->transfer->may_be_rerun || parts->method->take_over(parts, part))) {
        parts->resumed += part->length;
        return 0;
    }
    text_replace(receipt, NULL);
    if (active->run->cancelled)
        return error_set_kind(error, ERROR_CANCELLED, "interrupted");
    if (parts->method->move(parts, part, error) < 0)
        return -1;
    if (parts->session && *receipt)
        remember(parts->item, name, *receipt);
    const struct item *item = parts->item;
    if (item->peers)
        item->peers->wrote(item, part->offset, part->length);
    *moved = part->arrived > 0 ? TASK_UNMEASURED : part->length;
    return 0;
}

static void end(struct parts *parts)
{
    struct item *item = parts->item;
    struct error failure = parts->error;
    bool resumable = parts->failed && parts_stay(parts, &failure);
    item->active->transfer->tally.resumed_bytes += parts->failed ? 0 : parts->resumed;
    item->active->transfer->tally.bytes_in_flight -= parts->moved;
    if (parts->failed && parts->session && !resumable)
        remember(item, PARTS_SESSION, "");
    parts->method->end(parts, parts->failed ? &failure : NULL, resumable);
}

static uint64_t run_part(struct task *task)
{
    struct part *part = (struct part *)task;
    struct parts *parts = part->parts;
    struct error error;
    uint64_t moved = TASK_UNMEASURED;
    if (!parts->failed && move_part(parts, part, &moved, &error) == 0) {
        parts->moved += part->length;
        parts->item->active->transfer->tally.bytes_in_flight += part->length;
    } else if (!atomic_exchange(&parts->failed, true)) {
        parts->error = error;
        /* The item ends only after the peers' parts, and the peers may be waiting for this one. */
        if (parts->item->peers)
            parts->item->peers->withdraw(parts->item);
    }
    if (--parts->remaining == 0)
        end(parts);
    return moved;
}

void parts_start(struct parts *parts, const char *session)
{
    struct active_transfer *active = parts->item->active;
    uint64_t size = parts->item->entry.size;
    size_t count = parts->count;
    parts->remaining = count;
    struct part *tasks = parts->tasks;
    parts->session = session;
    if (session)
        remember(parts->item, PARTS_SESSION, session);
    for (size_t i = 0; i < count; i++) {
        uint64_t offset = i * parts->part_size;
        tasks[i] = (struct part){
            {.run = run_part}, parts, i, offset, MIN(parts->part_size, size - offset)};
    }
    if (parts->item->peers)
        parts->item->peers->start_parts(parts);
    else
        for (size_t i = 0; i < count; i++)
            active_submit(active, &tasks[i].task, PRIORITY_PART);
}

void parts_free(struct parts *parts)
{
    for (size_t i = 0; i < parts->count; i++)
        free(parts->receipts[i]);
    free(parts->receipts);
    free(parts->tasks);
}
