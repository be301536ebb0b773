#include "job/changes/baseline.h"

#include "common/clock.h"
#include "common/path.h"
#include "fs/digest.h"
#include "job/changes/destination_key.h"
#include "job/journal/fingerprint.h"
#include "job/snapshot/snapshot.h"
#include "plan/url.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

uint64_t baseline_key(const struct route *route, const char *remote, bool is_directory)
{
    uint64_t key = destination_key(route, remote);
    return is_directory ? text_hash("/", 1, key) : key;
}

uint64_t baseline_path_hash(const char *path)
{
    return text_hash(path, strlen(path), 0) | 1;
}

uint64_t baseline_time_of(const struct entry *entry)
{
    return clock_to_nanoseconds(entry->is_archive ? entry->status.st_ctim : entry->status.st_mtim);
}

static uint64_t remote_size(const struct route *route, const struct entry *entry)
{
    if (entry->kind != ENTRY_LINK)
        return entry->size;
    /* A link's text may be rewritten on its way. */
    if (route->rule->kind == RULE_IN)
        return entry->version ? strtoull(entry->version, NULL, 10) : 0;
    return strlen(entry->link_text);
}

struct baseline baseline_of(const struct job_identity *identity, const struct job_plan *plan,
                            const struct route *route, const struct entry *entry,
                            const char *remote)
{
    bool is_input = route->rule->kind == RULE_IN;
    bool is_directory = entry->kind == ENTRY_DIRECTORY;
    return (struct baseline){
        .key = baseline_key(route, remote, is_directory),
        .fingerprint = fingerprint_of(&entry->status),
        .size = remote_size(route, entry),
        .modified = baseline_time_of(entry),
        .rule = (uint32_t)(route - plan->routes),
        .mode = entry->status.st_mode & ACCESSPERMS,
        .flags = is_directory                ? BASELINE_DIRECTORY
                 : entry->kind == ENTRY_LINK ? BASELINE_LINK
                                             : 0,
        .is_delivered = !is_input,
        .remote = (char *)remote,
        .local = (char *)path_below(identity->stage_dir, is_input ? entry->target : entry->source),
        .version = is_input && route->source.scheme != SCHEME_FILE ? entry->version : NULL};
}

/*
 * In the journal: "RULE FLAGS SIZE MODIFIED REMOTE DIGEST MODE LOCAL VERSION", in hexadecimal or
 * percent-encoded. Format 1 ends after REMOTE.
 */
void baseline_record(struct journal *journal, const struct baseline *baseline)
{
    AUTO_BUFFER struct buffer text = {0};
    buffer_add_hex_fields(
        &text, (uint64_t[]){baseline->rule, baseline->flags, baseline->size, baseline->modified},
        4);
    url_add_encoded(&text, baseline->remote, true);
    buffer_add_char(&text, ' ');
    buffer_add_hex_fields(&text, (uint64_t[]){baseline->digest, baseline->mode}, 2);
    url_add_encoded(&text, FIRST_OF(baseline->local, ""), true);
    buffer_add_char(&text, ' ');
    url_add_encoded(&text, FIRST_OF(baseline->version, ""), true);
    journal_put_described(journal, baseline->is_delivered ? TABLE_DELIVERED : TABLE_INPUTS,
                          baseline->key, baseline->fingerprint, text.data);
}

static uint64_t take_number(char **text)
{
    const char *field = strsep(text, " ");
    return field ? strtoull(field, NULL, 16) : 0;
}

static char *take_text(char **text)
{
    const char *field = strsep(text, " ");
    return field ? url_decode(field) : NULL;
}

static void free_texts(struct baseline *baseline)
{
    free(baseline->remote);
    free(baseline->local);
    free(baseline->version);
}

static void add(struct baselines *baselines, const struct described *line, uint32_t rule,
                char *rest)
{
    struct baseline read = {line->key, line->value, .rule = rule,
                            .is_delivered = line->table == TABLE_DELIVERED};
    read.flags = (uint16_t)take_number(&rest);
    read.size = take_number(&rest);
    read.modified = take_number(&rest);
    read.remote = take_text(&rest) ?: text_copy("");
    read.digest = take_number(&rest);
    read.mode = (uint16_t)take_number(&rest);
    read.local = take_text(&rest);
    read.version = rest && *rest ? take_text(&rest) : NULL;

    struct baseline *slot = (struct baseline *)baselines_find(baselines, read.key);
    if (!slot) {
        slot = ARRAY_APPEND(baselines->all, baselines->count);
        u64_map_put(&baselines->numbers, read.key, baselines->count);
    }
    read.input_rule = !read.is_delivered              ? rule + 1
                      : read.flags & BASELINE_REMOVED ? 0
                                                      : slot->input_rule;
    free_texts(slot);
    *slot = read;
    baselines->rule_has_any[rule] = true;
}

int baselines_load(struct job *job, const bool *wanted, struct error *error)
{
    struct baselines *baselines = job->tracking.baselines;
    /* A rule that was added may lead to inputs that were passed over. */
    if (baselines->rule_count != job->plan.count) {
        baselines_free(baselines);
        baselines->rule_count = job->plan.count;
        baselines->rule_has_any = memory_new(job->plan.count);
    }
    if (!memchr(wanted, true, job->plan.count) &&
        journal_count(&job->journal, TABLE_DELIVERED) == 0)
        return 0;

    FILE *stream = journal_read(&job->journal);
    if (!stream)
        return error_system(error, "cannot read the journal");
    bool failed = fseeko(stream, baselines->read_up_to, SEEK_SET) < 0;
    struct described line = {0};
    while (!failed && journal_next_described(stream, &line)) {
        char *rest = line.text;
        uint64_t rule = take_number(&rest);
        failed = rule >= job->plan.count || job->plan.expanded.rules[rule].kind !=
                                                (line.table == TABLE_INPUTS ? RULE_IN : RULE_OUT);
        if (!failed && (line.table == TABLE_DELIVERED || wanted[rule]))
            add(baselines, &line, (uint32_t)rule, rest);
    }
    free(line.buffer);
    failed |= ferror(stream) != 0;
    baselines->read_up_to = failed ? 0 : ftello(stream);
    fclose(stream);

    /* After a reboot, the journal no longer vouches for single deliveries. */
    for (size_t i = 0; i < baselines->count; i++)
        if (baselines->all[i].is_delivered)
            baselines->all[i].fingerprint =
                journal_get(&job->journal, TABLE_DELIVERED, baselines->all[i].key);
    return failed ? error_set(error, "the journal is damaged") : 0;
}

const struct baseline *baselines_find(const struct baselines *baselines, uint64_t key)
{
    uint64_t number = u64_map_get(&baselines->numbers, key);
    return number ? &baselines->all[number - 1] : NULL;
}

void baselines_free(struct baselines *baselines)
{
    for (size_t i = 0; i < baselines->count; i++)
        free_texts(&baselines->all[i]);
    free(baselines->all);
    free(baselines->rule_has_any);
    u64_map_free(&baselines->numbers);
    *baselines = (struct baselines){0};
}

bool baseline_matches(const struct baseline *baseline, const struct entry *entry)
{
    bool is_link = entry->kind == ENTRY_LINK;
    if (baseline->fingerprint == JOURNAL_UNSETTLED || (baseline->flags & BASELINE_REMOVED))
        return false;
    if (snapshot_marks(entry) & SAVED_UNCHANGED)
        return true;
    if (baseline->fingerprint == fingerprint_of(&entry->status) &&
        !(baseline->flags & BASELINE_UNRELIABLE))
        return true;
    return baseline->digest && is_link == ((baseline->flags & BASELINE_LINK) != 0) &&
           (is_link || entry->size == baseline->size) &&
           snapshot_digest(entry, DIGEST_WHOLE) == baseline->digest;
}

bool baseline_is_prefix(const struct baseline *baseline, const struct entry *entry)
{
    return baseline->digest && entry->size > baseline->size &&
           snapshot_digest(entry, baseline->size) == baseline->digest;
}

bool baseline_fingerprint_holds(struct journal *journal, const char *path,
                                const struct stat *status)
{
    uint64_t digest = journal_get(journal, TABLE_DIGESTS, fingerprint_of(status));
    return !digest || digest_of(path, false, DIGEST_WHOLE) == digest;
}
