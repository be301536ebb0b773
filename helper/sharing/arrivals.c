#include "sharing/arrivals.h"

#include "common/clock.h"
#include "engine/source/from_manifest.h"
#include "sharing/item_hooks.h"

#include <string.h>
#include <sys/param.h>

#define HELD_UP_SECONDS 2.0
/* How many small objects the nodes read at once in all, and how many each may read anyway. */
#define TURNS_OF_THE_JOB 256
#define LEAST_TURNS 16

/* Files whose pieces will not come, for a worker to submit at the pace of the source. */
struct orphans {
    struct task task;
    struct arriving_rule *rule;
    uint32_t *files;
    size_t count;
};

static struct item *new_item(struct arriving_rule *rule, struct active_transfer *active,
                             size_t file)
{
    const struct shared_file *shared = &rule->arrivals->layout->files[file];
    struct item *item = from_manifest_item(active, &shared->entry);
    item->is_large = shared->form == SHARED_LARGE;
    item->peers = &rule->hooks;
    item->shared_file = file;
    return item;
}

/* With the lock held. True for the one caller that is to submit the file. */
static bool claim(struct arrivals *arrivals, size_t file)
{
    bool is_first = arrivals->files[file].phase == FILE_UNSUBMITTED;
    if (is_first)
        arrivals->files[file].phase = FILE_OPENING;
    return is_first;
}

/* From a worker. */
static void submit(struct arriving_rule *rule, struct active_transfer *active, size_t file)
{
    struct arrivals *arrivals = rule->arrivals;
    pthread_mutex_lock(&arrivals->lock);
    bool is_ours = !active->run->cancelled && claim(arrivals, file);
    pthread_mutex_unlock(&arrivals->lock);
    if (!is_ours)
        return;
    item_submit(new_item(rule, active, file));
    pool_keep_up(active->pool);
}

static void submit_paced(struct arriving_rule *rule, struct active_transfer *active)
{
    struct arrivals *arrivals = rule->arrivals;
    struct item *item = NULL;
    pthread_mutex_lock(&arrivals->lock);
    while (!item && !active->run->cancelled && rule->next_paced < rule->files_end) {
        size_t file = rule->next_paced++;
        if (arrivals->files[file].is_paced && claim(arrivals, file))
            item = new_item(rule, active, file);
    }
    pthread_mutex_unlock(&arrivals->lock);
    if (item)
        item_submit(item);
}

/*
 * With the lock held. Returns how many of its small objects this node reads at once. Its pool alone
 * would open as many connections for a share as for the whole, and each costs a handshake.
 */
static size_t pace(struct arriving_rule *rule, const struct active_transfer *active)
{
    struct arrivals *arrivals = rule->arrivals;
    size_t small = 0;
    size_t own = 0;
    if (!active->store || active_connections(active) > 0)
        return 0;
    for (size_t i = rule->files_first; i < rule->files_end; i++) {
        bool is_small = arrivals->layout->files[i].form == SHARED_WHOLE;
        small += is_small;
        own += arrivals->files[i].is_paced = is_small && arrivals->files[i].is_own;
    }
    rule->next_paced = rule->files_first;
    return own == 0 ? 0 : MAX(LEAST_TURNS, TURNS_OF_THE_JOB * own / small);
}

static void begin(struct peer_hooks *hooks, struct active_transfer *active)
{
    struct arriving_rule *rule = (struct arriving_rule *)hooks;
    struct arrivals *arrivals = rule->arrivals;
    const struct layout *layout = arrivals->layout;
    pthread_mutex_lock(&arrivals->lock);
    rule->active = active;
    /* Receivers do not wait for a rule once its run is cancelled. */
    if (active->run->cancelled)
        rule->awaited = 0;
    if (rule->awaited > 0)
        active_hold(active);
    size_t turns = pace(rule, active);
    pthread_cond_broadcast(&arrivals->change);
    pthread_mutex_unlock(&arrivals->lock);
    for (size_t i = rule->files_first; i < rule->files_end; i++) {
        bool counts = layout->files[i].form != SHARED_ARCHIVE;
        active->transfer->tally.files_found += counts;
        active->transfer->tally.bytes_found += counts ? layout->files[i].entry.size : 0;
    }
    while (turns-- > 0)
        submit_paced(rule, active);
    for (size_t i = rule->files_first; i < rule->files_end; i++) {
        struct piece_range pieces = layout_pieces(&layout->files[i]);
        if (!arrivals->files[i].is_paced &&
            (arrivals->files[i].is_own ||
             memchr(layout->step_of + pieces.first, FROM_SOURCE, pieces.end - pieces.first)))
            submit(rule, active, i);
    }
}

void arrivals_init(struct arrivals *arrivals, struct holdings *holdings, struct transfer *transfers,
                   size_t rule_count, const bool *is_cached)
{
    const struct layout *layout = holdings->layout;
    *arrivals =
        (struct arrivals){layout,
                          holdings,
                          memory_new(rule_count * sizeof(struct arriving_rule)),
                          rule_count,
                          .lock = PTHREAD_MUTEX_INITIALIZER,
                          .change = PTHREAD_COND_INITIALIZER,
                          .files = memory_new(layout->file_count * sizeof(struct arriving_file)),
                          .awaited = memory_new(layout->piece_count)};
    for (size_t i = 0; i < layout->file_count; i++) {
        const struct shared_file *file = &layout->files[i];
        struct arriving_rule *rule = &arrivals->rules[file->rule];
        if (!rule->arrivals)
            *rule = (struct arriving_rule){ITEM_HOOKS, arrivals, .files_first = i};
        rule->files_end = i + 1;
        rule->hooks.begin = begin;
        rule->submit_paced = submit_paced;
        transfers[file->rule].peer_hooks = &rule->hooks;
        size_t before = rule->awaited;
        for (struct piece_range rest = layout_pieces(file); rest.first < rest.end; rest.first++)
            rule->awaited += arrivals->awaited[rest.first] =
                !is_cached[i] && layout->step_of[rest.first] != FROM_SOURCE;
        arrivals->files[i].is_own = rule->awaited == before;
    }
}

/* With the lock held. */
static bool is_cancelled(const struct arrivals *arrivals)
{
    for (size_t i = 0; !arrivals->has_ended && i < arrivals->rule_count; i++) {
        const struct arriving_rule *rule = &arrivals->rules[i];
        if (rule->active && rule->awaited > 0 && rule->active->run->cancelled)
            return true;
    }
    return arrivals->has_ended;
}

/* With the lock held. One step of a receiver's wait for a worker, which began at `since`. */
static void wait_for_worker(struct arrivals *arrivals, double since)
{
    double now = clock_monotonic();
    bool is_held_up = now > since + HELD_UP_SECONDS;
    arrivals->held_up += is_held_up;
    clock_wait(&arrivals->change, &arrivals->lock, now + CANCEL_SECONDS);
    arrivals->held_up -= is_held_up;
}

/* With the lock held. NULL if the piece is of no more use. */
static struct arriving_rule *wait_for_rule(struct arrivals *arrivals, size_t piece)
{
    struct arriving_rule *rule = &arrivals->rules[layout_file(arrivals->layout, piece)->rule];
    for (double since = clock_monotonic(); !rule->active && !is_cancelled(arrivals);)
        wait_for_worker(arrivals, since);
    bool is_held = rule->active && rule->awaited > 0 && !arrivals->has_ended;
    return is_held && arrivals->awaited[piece] ? rule : NULL;
}

/* With the lock held. The rule's transfer may end with this. */
static void stop_awaiting(struct arriving_rule *rule, struct piece_range pieces)
{
    struct arrivals *arrivals = rule->arrivals;
    for (size_t piece = pieces.first; piece < pieces.end; piece++) {
        rule->awaited -= arrivals->awaited[piece];
        arrivals->awaited[piece] = false;
    }
    if (layout_file(arrivals->layout, pieces.first)->form == SHARED_ARCHIVE)
        pthread_cond_broadcast(&arrivals->change);
    if (rule->awaited == 0)
        active_let_go(rule->active);
}

/*
 * With the lock held. The source is to supply the part from `missing` on. What came before may have
 * been checksummed and passed on, so it is not written again.
 */
static void submit_part(struct arriving_rule *rule, struct piece_range pieces, size_t missing)
{
    const struct layout *layout = rule->arrivals->layout;
    struct parts *parts = rule->arrivals->files[layout->file_of[pieces.first]].parts;
    if (!parts)
        return;
    struct part *part = &parts->tasks[layout_offset(layout, pieces.first) / parts->part_size];
    part->arrived = MIN((missing - pieces.first) * PIECE_SIZE, part->length);
    active_submit(rule->active, &part->task,
                  missing == pieces.end ? PRIORITY_AWAITED : PRIORITY_PART);
}

/* With the lock held. `pieces.end` if there is none. */
static size_t first_awaited(const struct arrivals *arrivals, struct piece_range pieces)
{
    while (pieces.first < pieces.end && !arrivals->awaited[pieces.first])
        pieces.first++;
    return pieces.first;
}

static uint64_t submit_orphans(struct task *task)
{
    struct orphans *orphans = (struct orphans *)task;
    for (size_t i = 0; i < orphans->count; i++)
        submit(orphans->rule, task->owner, orphans->files[i]);
    free(orphans->files);
    free(orphans);
    return TASK_UNMEASURED;
}

/* With the lock held. Keeps the transfer from ending until send_off() has queued the task. */
static struct orphans *new_orphans(struct arriving_rule *rule)
{
    struct orphans *orphans = memory_new(sizeof(*orphans));
    *orphans = (struct orphans){{.run = submit_orphans}, rule};
    active_hold(rule->active);
    return orphans;
}

static void send_off(struct orphans *orphans)
{
    if (!orphans)
        return;
    struct active_transfer *active = orphans->rule->active;
    active_submit(active, &orphans->task, PRIORITY_LISTING);
    active_let_go(active);
}

void arrivals_give_up(struct arrivals *arrivals, const uint32_t *pieces, size_t count)
{
    const struct layout *layout = arrivals->layout;
    struct orphans *orphans = NULL;
    pthread_mutex_lock(&arrivals->lock);
    for (size_t i = 0; i < count; i++) {
        struct arriving_rule *rule = wait_for_rule(arrivals, pieces[i]);
        if (!rule)
            continue;
        if (!orphans || orphans->rule != rule) {
            send_off(orphans);
            orphans = new_orphans(rule);
        }
        *ARRAY_APPEND(orphans->files, orphans->count) = layout->file_of[pieces[i]];
        struct piece_range part = layout_part(layout, pieces[i]);
        /* Others must not wait for our extraction, which may be queued behind a waiting one. */
        if (layout_file(layout, pieces[i])->form == SHARED_ARCHIVE)
            holdings_refuse(arrivals->holdings, part);
        submit_part(rule, part, first_awaited(arrivals, part));
        stop_awaiting(rule, part);
    }
    send_off(orphans);
    pthread_mutex_unlock(&arrivals->lock);
}

/* Small files are written by the thread that receives them, which slows their sender as needed. */
static bool take_whole(struct arriving_rule *rule, const struct piece_record *record)
{
    struct arrivals *arrivals = rule->arrivals;
    struct active_transfer *active = rule->active;
    size_t file = arrivals->layout->file_of[record->piece];
    struct peer_copy copy = {record->bytes};
    struct stat status = {0};
    if (!wire_read_description(record, &arrivals->layout->files[file].entry,
                               active->store ? &copy.object : NULL, &status))
        return false;
    pthread_mutex_lock(&arrivals->lock);
    claim(arrivals, file);
    arrivals->files[file].proof = record->proof;
    /* No longer awaited, so that the source's bytes are offered if these fail their checksum. */
    arrivals->awaited[record->piece] = false;
    pthread_mutex_unlock(&arrivals->lock);

    struct item *item = new_item(rule, active, file);
    item->entry.status = status;
    item->peer_copy = &copy;
    active->dispatch(&item->task);

    pthread_mutex_lock(&arrivals->lock);
    if (--rule->awaited == 0)
        active_let_go(active);
    pthread_mutex_unlock(&arrivals->lock);
    return true;
}

/* With the lock held. Somebody is waiting for it, so it goes before our own files. */
static void open_file(struct arriving_rule *rule, size_t file)
{
    if (claim(rule->arrivals, file))
        active_submit(rule->active, &new_item(rule, rule->active, file)->task, PRIORITY_AWAITED);
}

static bool write_to_part(struct arriving_rule *rule, const struct piece_record *record)
{
    struct arrivals *arrivals = rule->arrivals;
    size_t file = arrivals->layout->file_of[record->piece];
    const struct arriving_file *status = &arrivals->files[file];
    pthread_mutex_lock(&arrivals->lock);
    open_file(rule, file);
    for (double since = clock_monotonic(); status->phase != FILE_OPEN && !arrivals->has_ended;)
        wait_for_worker(arrivals, since);
    struct parts *parts = status->is_withdrawn || arrivals->has_ended ? NULL : status->parts;
    pthread_mutex_unlock(&arrivals->lock);
    return parts && parts->method->take(parts, layout_offset(arrivals->layout, record->piece),
                                        record->bytes, record->length, &(struct error){0}) == 0;
}

static bool take_piece(struct arriving_rule *rule, const struct piece_record *record)
{
    struct arrivals *arrivals = rule->arrivals;
    const struct layout *layout = arrivals->layout;
    size_t piece = record->piece;
    if (layout_file(layout, piece)->form == SHARED_LARGE
            ? !write_to_part(rule, record)
            : !packed_file_write(&arrivals->holdings->packed, piece, record->bytes, record->length))
        return false;
    holdings_add(arrivals->holdings, piece, record->proof);
    rule->active->transfer->tally.peer_bytes += record->length;

    struct piece_range part = layout_part(layout, piece);
    pthread_mutex_lock(&arrivals->lock);
    open_file(rule, layout->file_of[piece]);
    if (first_awaited(arrivals, part) == piece &&
        first_awaited(arrivals, (struct piece_range){piece + 1, part.end}) == part.end)
        submit_part(rule, part, part.end);
    stop_awaiting(rule, (struct piece_range){piece, piece + 1});
    pthread_mutex_unlock(&arrivals->lock);
    return true;
}

/* TLS vouches for the way, so bytes that differ from what was read were changed on the sender. */
static bool is_sound(struct arrivals *arrivals, const struct piece_record *record, size_t sender)
{
    const struct layout *layout = arrivals->layout;
    if (record->is_refused || record->length != layout_length(layout, record->piece) ||
        record->proof.cached_on > layout->node_count)
        return false;
    if (wire_crc(record->bytes, record->length) == record->proof.crc)
        return true;
    /* The sender checks its packed file itself. */
    if (layout_file(layout, record->piece)->form != SHARED_ARCHIVE)
        item_hooks_note_damage(arrivals, layout->file_of[record->piece], sender);
    return false;
}

void arrivals_take(struct arrivals *arrivals, const struct piece_record *record, size_t sender)
{
    pthread_mutex_lock(&arrivals->lock);
    struct arriving_rule *rule = wait_for_rule(arrivals, record->piece);
    pthread_mutex_unlock(&arrivals->lock);
    if (!rule)
        return;
    bool is_whole = layout_file(arrivals->layout, record->piece)->form == SHARED_WHOLE;
    if (!is_sound(arrivals, record, sender) || !(is_whole ? take_whole : take_piece)(rule, record))
        arrivals_give_up(arrivals, &(uint32_t){(uint32_t)record->piece}, 1);
}

bool arrivals_are_cancelled(struct arrivals *arrivals)
{
    pthread_mutex_lock(&arrivals->lock);
    bool result = is_cancelled(arrivals);
    pthread_mutex_unlock(&arrivals->lock);
    return result;
}

void arrivals_end(struct arrivals *arrivals)
{
    pthread_mutex_lock(&arrivals->lock);
    arrivals->has_ended = true;
    pthread_cond_broadcast(&arrivals->change);
    pthread_mutex_unlock(&arrivals->lock);
    holdings_refuse(arrivals->holdings, (struct piece_range){0, arrivals->layout->piece_count});
}

void arrivals_free(struct arrivals *arrivals)
{
    free(arrivals->rules);
    free(arrivals->files);
    free(arrivals->awaited);
}
