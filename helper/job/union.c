#include "job/union.h"

#include "common/io.h"
#include "common/path.h"
#include "job/claims.h"
#include "job/crew.h"
#include "job/guard.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define SURVEY "survey"
#define COMPARE "compare"
#define SEND "send"

/* In the ledger of a comparison. */
enum {
    BY_SIZE = 1,
    BY_CONTENT
};

/* What one node gathers for its reply, from many threads. */
struct gathering {
    struct ledger keys;
    pthread_mutex_t lock;
    struct buffer *records;
};

static void gather(struct gathering *gathering, const void *record, size_t size)
{
    pthread_mutex_lock(&gathering->lock);
    buffer_add(gathering->records, record, size);
    pthread_mutex_unlock(&gathering->lock);
}

static int stake_claim(const struct output *output, const struct output_file *file,
                       struct error *error)
{
    (void)error;
    struct claim claim = {file->key, file->entry->size, .is_input = file->is_input,
                          .delivered = file->delivered};
    gather(output->context, &claim, sizeof(claim));
    return 0;
}

static int add_content(const struct entry *entry, struct hasher *hasher, struct error *error)
{
    char block[64 * KIB];
    ssize_t count;
    if (entry->is_archive) {
        /* Two nodes' trees never make the same archive. */
        hasher_add(hasher, &entry->status.st_ino, sizeof(entry->status.st_ino));
        count = 0;
    } else if (entry->kind == ENTRY_LINK) {
        count = readlink(entry->source, block, sizeof(block));
        hasher_add(hasher, block, count > 0 ? (size_t)count : 0);
    } else {
        AUTO_CLOSE int fd = open(entry->source, O_RDONLY | O_CLOEXEC);
        while ((count = read(fd, block, sizeof(block))) > 0)
            hasher_add(hasher, block, (size_t)count);
    }
    return count < 0 ? error_system(error, "cannot read %s", entry->source) : 0;
}

/* A record is "KEY FINGERPRINT PATH" and a NUL. */
static int fingerprint(const struct output *output, const struct output_file *file,
                       struct error *error)
{
    struct gathering *gathering = output->context;
    const struct entry *entry = file->entry;
    uint64_t manner = ledger_get(&gathering->keys, file->key);
    if (!manner)
        return 0;
    struct hasher hasher;
    hasher_start(&hasher, CHECKSUM_SHA256);
    int result =
        manner == BY_CONTENT || entry->kind == ENTRY_LINK ? add_content(entry, &hasher, error) : 0;
    struct checksum digest = hasher_finish(&hasher);
    AUTO_FREE char *record = text_format("%016" PRIx64 " %d,%" PRIu64 ",%s %s", file->key,
                                         entry->kind, entry->size, checksum_base64(&digest).text,
                                         path_below(output->job->stage_dir, entry->source));
    gather(gathering, record, strlen(record) + 1);
    return result;
}

/* One node's share of an order. The first node comes here too. */
static void perform(struct output output, const char *name, const struct buffer *given,
                    struct buffer *records, struct transfer *transfer)
{
    struct gathering gathering = {.lock = PTHREAD_MUTEX_INITIALIZER, .records = records};
    size_t step = text_equal(name, COMPARE) ? sizeof(struct claim) : sizeof(uint64_t);
    for (size_t at = 0; at + step <= given->length; at += step) {
        struct claim claim = {0};
        memcpy(&claim, given->data + at, step);
        ledger_put(&gathering.keys, claim.key, claim.size > 0 ? BY_CONTENT : BY_SIZE);
    }
    if (text_equal(name, SEND)) {
        output.yielded = &gathering.keys;
    } else {
        output.inspect = text_equal(name, SURVEY) ? stake_claim : fingerprint;
        output.context = &gathering;
    }
    output.may_be_absent = true;
    if (!text_equal(name, COMPARE) || given->length > 0)
        output_run_here(&output, transfer);
    ledger_free(&gathering.keys);
}

int union_obey(struct job *job, const struct frame *order, struct frame *reply, struct error *error)
{
    const char *name = json_text(order->head, "order");
    const char *marks = json_text(order->head, "due");
    size_t rule = json_number(order->head, "rule");
    if (!marks || strlen(marks) != job->route_count || rule >= job->route_count)
        return error_set(error, "the order '%s' makes no sense here", name);
    AUTO_FREE bool *due = memory_new(job->route_count);
    for (size_t i = 0; i < job->route_count; i++)
        due[i] = marks[i] == '1';
    struct output output = {job,
                            rule,
                            due,
                            .script_runs = json_flag(order->head, "script-runs"),
                            .lacks_nodes = json_flag(order->head, "lacks-nodes"),
                            .inspect = json_flag(order->head, "guard") ? guard_inspect : NULL};
    struct transfer transfer = {0};
    perform(output, name, &order->body, &reply->body, &transfer);
    json_object_object_add(reply->head, "outcome", crew_describe_transfer(&transfer));
    return 0;
}

/* Gives each node its own body, and leaves each node's records in `replies`. */
static void perform_everywhere(const struct output *output, const char *name, struct buffer *bodies,
                               struct buffer *replies, struct transfer *transfer)
{
    struct job *job = output->job;
    AUTO_JSON struct json_object *order = crew_new_order(job, name);
    AUTO_BUFFER struct buffer marks = {0};
    for (size_t i = 0; i < job->route_count; i++)
        buffer_add_char(&marks, output->due[i] ? '1' : '0');
    json_set_number(order, "rule", output->rule);
    json_set_text(order, "due", buffer_text(&marks));
    json_set_flag(order, "script-runs", output->script_runs);
    json_set_flag(order, "lacks-nodes", output->lacks_nodes);
    json_set_flag(order, "guard", output->inspect != NULL);
    for (size_t i = 0; i < job->team->count; i++)
        team_order(job->team, i, order, NULL, &bodies[i + 1]);
    *transfer = (struct transfer){.route = &job->routes[output->rule]};
    perform(*output, name, &bodies[0], &replies[0], transfer);
    if (transfer->failed)
        error_prefix(&transfer->error, "%s", job->node);
    struct error error;
    if (crew_wait(job, &error) < 0)
        crew_fail_transfer(transfer, &error);
    for (size_t i = 0; i < job->team->count; i++) {
        struct team_member *member = &job->team->members[i];
        crew_merge_transfer(transfer, member->node,
                            json_member(member->reply.head, "outcome", json_type_object));
        replies[i + 1] = member->reply.body;
        member->reply.body = (struct buffer){0};
    }
}

struct print {
    const char *record;
    size_t node;
};

static int by_record(const void *left, const void *right)
{
    return strcmp(((const struct print *)left)->record, ((const struct print *)right)->record);
}

static int find_clash(const struct job *job, const struct buffer *replies, struct error *error)
{
    AUTO_FREE struct print *prints = NULL;
    size_t count = 0;
    for (size_t node = 0; node < job->nodes.count; node++)
        for (size_t at = 0; at < replies[node].length; at += strlen(replies[node].data + at) + 1)
            *ARRAY_APPEND(prints, count) = (struct print){replies[node].data + at, node};
    if (prints)
        qsort(prints, count, sizeof(*prints), by_record);
    for (size_t i = 1; i < count; i++) {
        const char *before = prints[i - 1].record;
        const char *record = prints[i].record;
        size_t key = strcspn(record, " ");
        size_t both = record[key] ? key + 1 + strcspn(record + key + 1, " ") : key;
        if (strncmp(before, record, key) == 0 && strncmp(before, record, both) != 0)
            return error_set(error,
                             "%s differs between %s and %s; give each node's file its own name, "
                             "or put %%N in to=",
                             record + both + (record[both] != '\0'),
                             job->nodes.items[prints[i - 1].node],
                             job->nodes.items[prints[i].node]);
    }
    return 0;
}

static void clear(struct buffer *buffers, size_t count)
{
    for (size_t i = 0; i < count; i++)
        buffer_free(&buffers[i]);
}

static bool has_lost_nodes(const struct team *team)
{
    for (size_t i = 0; i < team->count; i++)
        if (team->members[i].lost)
            return true;
    return false;
}

/* A node that is lost fails the rule, but the others still deliver what they can. */
static bool may_go_on(const struct job *job, const struct transfer *transfer)
{
    return !transfer->failed ||
           (has_lost_nodes(job->team) && transfer->error.kind != ERROR_CANCELLED);
}

void union_run(const struct output *output, struct transfer *transfer)
{
    struct job *job = output->job;
    size_t count = job->nodes.count;
    AUTO_FREE struct buffer *replies = memory_new(count * sizeof(*replies));
    struct claims claims;
    claims_init(&claims, count);
    perform_everywhere(output, SURVEY, claims.yielded, replies, transfer);
    for (size_t node = 0; node < count; node++)
        claims_add(&claims, (uint32_t)node, &replies[node]);
    clear(replies, count);
    claims_settle(&claims);

    bool go_on = may_go_on(job, transfer) && !transfer->absent;
    bool contested = false;
    for (size_t node = 0; node < count; node++)
        contested |= claims.contested[node].length > 0;
    if (go_on && contested) {
        perform_everywhere(output, COMPARE, claims.contested, replies, transfer);
        bool clashes = find_clash(job, replies, &transfer->error) < 0;
        go_on = may_go_on(job, transfer) && !clashes;
        transfer->failed |= clashes;
        clear(replies, count);
    }
    struct output sending = *output;
    sending.lacks_nodes = has_lost_nodes(job->team);
    if (go_on)
        perform_everywhere(&sending, SEND, claims.yielded, replies, transfer);
    clear(replies, count);
    claims_free(&claims);

    if (transfer->failed)
        transfer->absent = false;
    else if (transfer->absent && !output->may_be_absent &&
             !rule_option(transfer->route->rule, OPTION_OPTIONAL))
        transfer->failed = error_append(&transfer->error, ", on every node") < 0;
}
