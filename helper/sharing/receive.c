#include "sharing/receive.h"

#include "common/clock.h"
#include "common/io.h"
#include "sharing/serve.h"

#include <endian.h>
#include <fcntl.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/socket.h>

#define READ_STEP (64 * KIB)
/* One thread decrypts, checks and writes a connection's pieces. */
#define MOST_CONNECTIONS_TO_A_PARENT 8
#define BYTES_FOR_A_CONNECTION (32 * MIB)
#define MEMORY_FOR_A_CONNECTION (16 * LARGEST_BATCH)

/* Time is counted in ticks, so that a job's suspension does not use it up. */
#define TICK_SECONDS 0.05
/* Speed is judged once in a round. A parent is slow if it keeps us waiting for most of one. */
#define SHORTEST_ROUND 1.0
#define ROUNDS_OF_PATIENCE 5
#define MOST_OF_A_ROUND 0.8
/* The parents together are slow if they give less than this, or than a third of the source. */
#define LEAST_RATE ((double)MIB)
#define SLOWER_THAN_SOURCE 3
/* A burst is no measure of the source. */
#define SHORTEST_MEASURE 0.25

enum activity {
    NOT_READING,
    AWAITING_BATCH,
    WITHIN_BATCH,
};

struct receiver_thread {
    struct receivers *all;
    const struct peer *parent;
    uint32_t *pieces;
    size_t piece_count;
    struct buffer wanted; /* a bit for each piece that has not come */
    size_t remaining;
    pthread_t thread;

    _Atomic enum activity activity;
    _Atomic uint64_t received;
    int fd; /* guarded by the lock, as is the next */
    const char *verdict;
    uint64_t last_received; /* the rest is the watcher's */
    unsigned silent_ticks;
    unsigned starved_ticks;
};

struct receivers {
    struct arrivals *arrivals;
    const struct tls_key *key;
    double patience;
    struct receiver_thread *threads;
    size_t count;
    pthread_t watcher;

    pthread_mutex_t lock;
    pthread_cond_t change;
    size_t running;
    char *failure;
};

static int read_batch(struct receiver_thread *self, struct tls_channel *channel,
                      struct buffer *batch, struct error *error)
{
    uint32_t length;
    self->activity = AWAITING_BATCH;
    if (tls_channel_read(channel, &length, sizeof(length), error) < 0)
        return -1;
    if (le32toh(length) > LARGEST_BATCH)
        return error_set(error, "it sent a batch that is too large");
    self->received += sizeof(length);
    self->activity = WITHIN_BATCH;
    buffer_truncate(batch, 0);
    char *bytes = buffer_extend(batch, le32toh(length));
    for (size_t done = 0, step; (step = MIN(batch->length - done, READ_STEP)) > 0; done += step) {
        if (tls_channel_read(channel, bytes + done, step, error) < 0)
            return -1;
        self->received += step;
    }
    self->activity = NOT_READING;
    return 0;
}

static int take_batch(struct receiver_thread *self, const struct buffer *batch, struct error *error)
{
    struct arrivals *arrivals = self->all->arrivals;
    struct manifest rest = {batch->data, batch->length};
    for (struct piece_record record; wire_next(&rest, &record); self->remaining--) {
        uint8_t *wanted = (uint8_t *)self->wanted.data;
        uint8_t bit = (uint8_t)(1 << record.piece % CHAR_BIT);
        if (record.piece >= arrivals->layout->piece_count ||
            !(wanted[record.piece / CHAR_BIT] & bit))
            return error_set(error, "it sent a piece that was not asked for");
        wanted[record.piece / CHAR_BIT] ^= bit;
        arrivals_take(arrivals, &record, self->parent->number);
    }
    return rest.length == 0 ? 0 : error_set(error, "it sent a malformed batch");
}

static int subscribe(struct receiver_thread *self, struct tls_channel *channel, struct error *error)
{
    size_t piece_count = self->all->arrivals->layout->piece_count;
    size_t size = howmany(piece_count, CHAR_BIT);
    uint8_t *wanted = memset(buffer_extend(&self->wanted, size), 0, size);
    for (size_t i = 0; i < self->piece_count; i++)
        wanted[self->pieces[i] / CHAR_BIT] |= (uint8_t)(1 << self->pieces[i] % CHAR_BIT);
    self->remaining = self->piece_count;
    AUTO_JSON struct json_object *request = json_object_new_object();
    json_set_number(request, PIECE_COUNT_KEY, piece_count);
    tls_channel_make_bulk(channel);
    return tls_channel_send(channel, request, &self->wanted, NULL, error);
}

static int receive_all(struct receiver_thread *self, struct error *error)
{
    struct receivers *all = self->all;
    int fd = peer_dial(self->parent, error);
    if (fd < 0)
        return -1;
    pthread_mutex_lock(&all->lock);
    self->fd = fd;
    pthread_mutex_unlock(&all->lock);
    /* The channel closes its descriptor, and the watcher's must outlive that. */
    int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    if (copy < 0)
        return error_system(error, "cannot connect");
    self->activity = AWAITING_BATCH;
    struct tls_channel *channel = tls_channel_greet(copy, all->key, 0, error);
    AUTO_BUFFER struct buffer batch = {0};
    int result = channel ? subscribe(self, channel, error) : -1;
    while (result == 0 && self->remaining > 0)
        result =
            read_batch(self, channel, &batch, error) < 0 ? -1 : take_batch(self, &batch, error);
    tls_channel_close(channel);
    return result;
}

static void finish(struct receiver_thread *self, const struct error *failure)
{
    struct receivers *all = self->all;
    bool matters = failure && !arrivals_are_cancelled(all->arrivals);
    pthread_mutex_lock(&all->lock);
    io_close(&self->fd);
    if (matters && !all->failure)
        all->failure =
            text_format("%s: %s", self->parent->node, FIRST_OF(self->verdict, failure->text));
    all->running--;
    pthread_cond_signal(&all->change);
    pthread_mutex_unlock(&all->lock);
    if (failure)
        arrivals_give_up(all->arrivals, self->pieces, self->piece_count);
}

static void *run(void *self)
{
    struct error error;
    finish(self, receive_all(self, &error) < 0 ? &error : NULL);
    return NULL;
}

/* With the lock held, as for the rest of the watcher. */
static void cut_off(struct receiver_thread *thread, const char *verdict)
{
    thread->verdict = verdict;
    shutdown(thread->fd, SHUT_RDWR);
}

/* Returns the bytes that have come since the last tick. */
static uint64_t watch_tick(struct receiver_thread *thread)
{
    uint64_t news = thread->received - thread->last_received;
    thread->last_received += news;
    int unread = 0;
    ioctl(thread->fd, FIONREAD, &unread);
    bool waits = thread->fd >= 0 && thread->activity != NOT_READING && unread == 0;
    thread->starved_ticks += waits && thread->activity == WITHIN_BATCH;
    thread->silent_ticks = waits && news == 0 ? thread->silent_ticks + 1 : 0;
    if (thread->silent_ticks * TICK_SECONDS > thread->all->patience)
        cut_off(thread, "it went silent");
    return news;
}

/*
 * A parent that has nothing to send is not slow: it needs the piece too, so the job waits anyway.
 * Nor is one judged while our own reading of the source competes with it.
 */
static void *watch(void *context)
{
    struct receivers *all = context;
    double round_seconds = MAX(all->patience / ROUNDS_OF_PATIENCE, SHORTEST_ROUND);
    unsigned round_ticks = (unsigned)(round_seconds / TICK_SECONDS);
    uint64_t source_bytes = 0;
    double source_rate = 0;
    uint64_t round_bytes = 0;
    bool has_read_source = false;
    pthread_mutex_lock(&all->lock);
    for (unsigned ticks = 1; all->running > 0; ticks++) {
        clock_wait(&all->change, &all->lock, clock_monotonic() + TICK_SECONDS);
        if (all->arrivals->source_bytes > source_bytes) {
            source_bytes = all->arrivals->source_bytes;
            source_rate = (double)source_bytes / MAX(ticks * TICK_SECONDS, SHORTEST_MEASURE);
            has_read_source = true;
        }
        bool is_cancelled = arrivals_are_cancelled(all->arrivals);
        for (size_t i = 0; i < all->count; i++) {
            round_bytes += watch_tick(&all->threads[i]);
            if (is_cancelled)
                cut_off(&all->threads[i], "interrupted");
        }
        if (ticks % round_ticks != 0)
            continue;
        double rate = (double)round_bytes / round_seconds;
        bool are_slow =
            !has_read_source && rate < MAX(source_rate / SLOWER_THAN_SOURCE, LEAST_RATE);
        for (size_t i = 0; i < all->count; i++) {
            if (are_slow && all->threads[i].starved_ticks >= MOST_OF_A_ROUND * round_ticks)
                cut_off(&all->threads[i], "its link is slow");
            all->threads[i].starved_ticks = 0;
        }
        round_bytes = 0;
        has_read_source = false;
    }
    pthread_mutex_unlock(&all->lock);
    return NULL;
}

static bool is_due(const struct arrivals *arrivals, size_t piece, size_t step)
{
    return arrivals->awaited[piece] && arrivals->layout->step_of[piece] == step;
}

/* A parent gets its share of our processors. Each part goes by one connection. */
static void add_threads(struct receivers *all, const struct peer *parent, size_t step,
                        uint64_t memory)
{
    const struct layout *layout = all->arrivals->layout;
    uint64_t bytes = 0;
    uint64_t all_bytes = 1;
    size_t due = 0;
    for (size_t piece = 0; piece < layout->piece_count; piece++) {
        uint64_t length = all->arrivals->awaited[piece] ? layout_length(layout, piece) : 0;
        all_bytes += length;
        bytes += is_due(all->arrivals, piece, step) ? length : 0;
        due += is_due(all->arrivals, piece, step);
    }
    size_t affordable = MIN(pool_processor_count(), memory / MEMORY_FOR_A_CONNECTION);
    size_t useful = MIN(bytes / BYTES_FOR_A_CONNECTION, MIN(due, MOST_CONNECTIONS_TO_A_PARENT));
    size_t count = due == 0 ? 0 : MAX(1, MIN(useful, howmany(affordable * bytes, all_bytes)));
    for (size_t i = 0; i < count; i++)
        *ARRAY_APPEND(all->threads, all->count) = (struct receiver_thread){all, parent, .fd = -1};
    for (size_t piece = 0, parts = 0; count > 0 && piece < layout->piece_count; piece++) {
        if (!is_due(all->arrivals, piece, step))
            continue;
        parts += layout_part(layout, piece).first == piece;
        struct receiver_thread *thread = &all->threads[all->count - 1 - parts % count];
        *ARRAY_APPEND(thread->pieces, thread->piece_count) = (uint32_t)piece;
    }
}

struct receivers *receive_start(struct arrivals *arrivals, const struct peer *parents,
                                const struct tls_key *key, const struct engine *engine)
{
    struct receivers *all = memory_new(sizeof(*all));
    *all =
        (struct receivers){arrivals, key, peer_patience(engine->settings),
                           .lock = PTHREAD_MUTEX_INITIALIZER, .change = PTHREAD_COND_INITIALIZER};
    for (size_t step = 0; step < layout_step_count(arrivals->layout->node_count); step++)
        add_threads(all, &parents[step], step, engine->memory);
    all->running = all->count;
    bool are_started = pthread_create(&all->watcher, NULL, watch, all) == 0;
    for (size_t i = 0; are_started && i < all->count; i++)
        are_started = pthread_create(&all->threads[i].thread, NULL, run, &all->threads[i]) == 0;
    memory_checked(are_started ? all : NULL);
    return all;
}

char *receive_finish(struct receivers *all)
{
    pthread_join(all->watcher, NULL);
    for (size_t i = 0; i < all->count; i++) {
        pthread_join(all->threads[i].thread, NULL);
        free(all->threads[i].pieces);
        buffer_free(&all->threads[i].wanted);
    }
    char *failure = all->failure;
    free(all->threads);
    free(all);
    return failure;
}
