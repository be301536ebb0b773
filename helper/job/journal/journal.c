#include "job/journal/journal.h"

#include "common/io.h"
#include "common/units.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define LINE_FORMAT "%c %" PRIx64 " %" PRIx64
#define FLUSH_SIZE (32 * KIB)
/* Allocated ahead of the end, so that a job which fills the disk can still record its ending. */
#define RESERVED_SIZE (128 * KIB)

/*
 * A line is a letter, a hexadecimal key and a value, and perhaps a description. Besides
 * the tables' letters, there are:
 */
enum {
    LINE_OPENED = 'J', /* format, boot */
    LINE_FIELD = 'F',
    LINE_NOTE = 'N',
};

/* Requests carry the leader's fields in this order, so add to the end of those. */
const struct field_owner FIELD_OWNERS[] = {
    {FIELD_VERDICT, OWNER_LEADER},
    {FIELD_MARKER_CLEARED, OWNER_LEADER},
    {FIELD_COMPLETE, OWNER_LEADER},
    {FIELD_OUTPUT_MISSING, OWNER_LEADER},
    {FIELD_EXPIRES, OWNER_LEADER},
    {FIELD_DELETION, OWNER_LEADER},
    {FIELD_KILLED, OWNER_LEADER},
    {FIELD_SCRIPT_ENDED, OWNER_LEADER},

    {FIELD_SCRIPT_STARTED, OWNER_NODE},
    {FIELD_LAST_WRITE, OWNER_NODE},
    {FIELD_CLOSED, OWNER_NODE},
    {FIELD_KEEP, OWNER_NODE},
    {FIELD_MOVED, OWNER_NODE},
    {FIELD_IN_STATE, OWNER_NODE},
    {FIELD_IN_FILES, OWNER_NODE},
    {FIELD_IN_BYTES, OWNER_NODE},
    {FIELD_IN_MILLISECONDS, OWNER_NODE},
    {FIELD_OUT_STATE, OWNER_NODE},
    {FIELD_OUT_FILES, OWNER_NODE},
    {FIELD_OUT_BYTES, OWNER_NODE},
    {FIELD_OUT_MILLISECONDS, OWNER_NODE},
    {FIELD_CACHE_HITS, OWNER_NODE},
    {FIELD_CACHE_BYTES, OWNER_NODE},
    {FIELD_LOG_SPARED, OWNER_NODE},
    {FIELD_OUTPUT_EXCUSED, OWNER_NODE},
    {FIELD_RECORDS_LOST, OWNER_NODE},
    {FIELD_UNDELIVERABLE, OWNER_NODE},
    {FIELD_REMOVALS_UNDECIDED, OWNER_NODE},
    {FIELD_WATCHED, OWNER_NODE},
    {FIELD_SIGNALLED, OWNER_NODE},
    {FIELD_SIGNALLED_BEFORE, OWNER_NODE},
    {FIELD_SYNCED, OWNER_NODE},
    {FIELD_UNSYNCED, OWNER_NODE},
    {FIELD_UNDECLARED_KEPT, OWNER_NODE},
    {FIELD_SCRIPT_DIED, OWNER_NODE},
    {FIELD_PASSED_ON, OWNER_NODE},
    {FIELD_IN_UNTIMED, OWNER_NODE},
    {FIELD_COPIED_OUT_FILES, OWNER_NODE},
    {FIELD_COPIED_OUT_BYTES, OWNER_NODE},
};

/* By the process that last had the journal. */
struct opening {
    uint64_t format;
    bool is_this_boot;
};

static uint64_t current_boot(void)
{
    AUTO_BUFFER struct buffer id = {0};
    struct error ignored;
    io_read_file("/proc/sys/kernel/random/boot_id", KIB, &id, &ignored);
    return text_hash(id.data, id.length, 0);
}

static struct u64_map *map_of(struct journal *journal, enum table table)
{
    return &journal->tables[strchr(TABLE_LETTERS, (int)table) - TABLE_LETTERS];
}

/* The map wants keys that are spread out, and rule numbers are not. */
static uint64_t spread(enum table table, uint64_t key)
{
    return table == TABLE_RULES ? text_hash(&key, sizeof(key), 0) : key;
}

static void keep_note(struct journal *journal, uint64_t key, const char *note)
{
    strings_add(&journal->notes, note);
    u64_map_put(&journal->note_numbers, key, journal->notes.count);
}

/*
 * Files are recorded before their directories are synced. After a reboot that may have been lost,
 * so only whole rules are believed then.
 */
static int replay_line(struct journal *journal, const char *line, uint64_t boot,
                       struct opening *opening, struct error *error)
{
    char *rest = NULL;
    uint64_t key = *line ? strtoull(line + 1, &rest, 16) : 0;
    if (!rest || *rest++ != ' ')
        return 0;
    uint64_t value = strtoull(rest, NULL, 16);
    if (*line == LINE_OPENED && key > JOURNAL_FORMAT)
        return error_set(error, "the journal was written by a newer sstage; upgrade this one");
    if (*line == LINE_OPENED)
        *opening = (struct opening){key, value == boot || journal->trusts_other_boots};
    else if (*line == LINE_FIELD && key < FIELD_COUNT)
        journal->fields[key] = value;
    else if (*line == LINE_NOTE && opening->is_this_boot)
        keep_note(journal, key, rest);
    else if (strchr(TABLE_LETTERS, *line))
        u64_map_put(map_of(journal, (enum table) * line), spread((enum table) * line, key),
                    *line != TABLE_DELIVERED || opening->is_this_boot ? value : JOURNAL_UNSETTLED);
    return 0;
}

/* Also cuts off a last line that a kill left unfinished. */
static int replay(struct journal *journal, uint64_t boot, struct opening *last, struct error *error)
{
    FILE *file = journal_read(journal);
    if (!file)
        return error_system(error, "cannot read the journal");
    AUTO_FREE char *line = NULL;
    size_t capacity = 0;
    off_t whole = 0;
    int result = 0;
    for (ssize_t length; result == 0 && (length = getline(&line, &capacity, file)) > 0;) {
        if (line[length - 1] != '\n') {
            result = ftruncate(journal->fd, whole) < 0
                         ? error_system(error, "cannot repair the journal")
                         : 0;
            break;
        }
        whole += length;
        line[length - 1] = '\0';
        result = replay_line(journal, line, boot, last, error);
    }
    fclose(file);
    return result;
}

/* Leaves no torn line, since two halves would read as one. */
static bool write_lines(struct journal *journal, const char *lines, size_t length)
{
    off_t whole = lseek(journal->fd, 0, SEEK_END);
    if (io_write(journal->fd, lines, length) == 0)
        return true;
    if (ftruncate(journal->fd, whole) < 0)
        io_close(&journal->fd);
    return false;
}

static void write_vital(struct journal *journal, int letter, uint64_t key, uint64_t value)
{
    AUTO_FREE char *line = text_format(LINE_FORMAT "\n", letter, key, value);
    write_lines(journal, line, strlen(line));
}

static bool allocate_ahead(const struct journal *journal, size_t length)
{
    off_t end = lseek(journal->fd, 0, SEEK_END);
    return fallocate(journal->fd, FALLOC_FL_KEEP_SIZE, end, (off_t)length) == 0 ||
           (errno != ENOSPC && errno != EDQUOT);
}

/* Records of files may use up half of the reserve. Past that they are dropped. */
static void flush(struct journal *journal)
{
    struct buffer *lines = &journal->unwritten;
    if (lines->length == 0)
        return;
    bool has_space = allocate_ahead(journal, lines->length + RESERVED_SIZE) ||
                     allocate_ahead(journal, lines->length + RESERVED_SIZE / 2);
    bool written = has_space && write_lines(journal, lines->data, lines->length);
    if (!written && journal->has_unwritten_records && !journal->fields[FIELD_RECORDS_LOST]) {
        journal->fields[FIELD_RECORDS_LOST] = 1;
        write_vital(journal, LINE_FIELD, FIELD_RECORDS_LOST, 1);
    }
    journal->has_unwritten_records = false;
    buffer_truncate(lines, 0);
}

static void append(struct journal *journal, int letter, uint64_t key, uint64_t value)
{
    bool is_vital = letter == TABLE_RULES || !strchr(TABLE_LETTERS, letter);
    if (is_vital || journal->unwritten.length >= FLUSH_SIZE)
        flush(journal);
    if (is_vital)
        write_vital(journal, letter, key, value);
    else
        buffer_add_format(&journal->unwritten, LINE_FORMAT "\n", letter, key, value);
    journal->has_unwritten_records |= letter == TABLE_REMOVED;
}

void journal_init(struct journal *journal)
{
    *journal = (struct journal){.fd = -1};
    pthread_mutex_init(&journal->lock, NULL);
}

int journal_open(struct journal *journal, const char *path, struct error *error)
{
    journal->fd = open(path, O_RDWR | O_CREAT | O_APPEND | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (journal->fd < 0)
        return error_system(error, "cannot open %s", path);
    if (flock(journal->fd, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK) {
        io_close(&journal->fd);
        return error_set_kind(error, ERROR_TRANSIENT, "another sstage is working on %s", path);
    }
    struct stat status;
    if (fstat(journal->fd, &status) < 0 || !S_ISREG(status.st_mode))
        return error_set(error, "%s is not a regular file", path);
    uint64_t boot = current_boot();
    struct opening last = {0};
    if (replay(journal, boot, &last, error) < 0)
        return -1;
    allocate_ahead(journal, RESERVED_SIZE);

    /* Format 1 did not record a sync, so what it had closed and kept is believed. */
    const _Atomic uint64_t *fields = journal->fields;
    if (last.format == 1 && fields[FIELD_CLOSED])
        journal_set(journal, FIELD_SYNCED, true);
    if (!last.is_this_boot && fields[FIELD_SCRIPT_STARTED] && !fields[FIELD_SYNCED])
        journal_set(journal, FIELD_UNSYNCED, true);
    append(journal, LINE_OPENED, JOURNAL_FORMAT, boot);
    return 0;
}

void journal_close(struct journal *journal)
{
    flush(journal);
    io_close(&journal->fd);
    buffer_free(&journal->unwritten);
    for (size_t i = 0; i < COUNT_OF(journal->tables); i++)
        u64_map_free(&journal->tables[i]);
    u64_map_free(&journal->note_numbers);
    strings_free(&journal->notes);
    pthread_mutex_destroy(&journal->lock);
}

uint64_t journal_field(const struct journal *journal, enum field field)
{
    return journal->fields[field];
}

void journal_set(struct journal *journal, enum field field, uint64_t value)
{
    pthread_mutex_lock(&journal->lock);
    journal->fields[field] = value;
    append(journal, LINE_FIELD, field, value);
    pthread_mutex_unlock(&journal->lock);
}

void journal_add(struct journal *journal, enum field field, uint64_t amount)
{
    if (amount == 0)
        return;
    pthread_mutex_lock(&journal->lock);
    journal->fields[field] += amount;
    append(journal, LINE_FIELD, field, journal->fields[field]);
    pthread_mutex_unlock(&journal->lock);
}

void journal_put(struct journal *journal, enum table table, uint64_t key, uint64_t value)
{
    pthread_mutex_lock(&journal->lock);
    u64_map_put(map_of(journal, table), spread(table, key), value);
    append(journal, (int)table, key, value);
    pthread_mutex_unlock(&journal->lock);
}

void journal_put_described(struct journal *journal, enum table table, uint64_t key, uint64_t value,
                           const char *text)
{
    pthread_mutex_lock(&journal->lock);
    u64_map_put(map_of(journal, table), key, value);
    if (journal->unwritten.length >= FLUSH_SIZE)
        flush(journal);
    buffer_add(&journal->unwritten, (char[]){(char)table, ' '}, 2);
    buffer_add_hex_fields(&journal->unwritten, (uint64_t[]){key, value}, 2);
    buffer_add_text(&journal->unwritten, text);
    buffer_add_char(&journal->unwritten, '\n');
    journal->has_unwritten_records = true;
    pthread_mutex_unlock(&journal->lock);
}

size_t journal_count(struct journal *journal, enum table table)
{
    pthread_mutex_lock(&journal->lock);
    size_t count = map_of(journal, table)->count;
    pthread_mutex_unlock(&journal->lock);
    return count;
}

uint64_t journal_get(struct journal *journal, enum table table, uint64_t key)
{
    pthread_mutex_lock(&journal->lock);
    uint64_t value = u64_map_get(map_of(journal, table), spread(table, key));
    pthread_mutex_unlock(&journal->lock);
    return value;
}

void journal_remember(struct journal *journal, uint64_t key, const char *note)
{
    if (strchr(note, '\n'))
        return;
    pthread_mutex_lock(&journal->lock);
    keep_note(journal, key, note);
    buffer_add_format(&journal->unwritten, "%c %" PRIx64 " %s\n", LINE_NOTE, key, note);
    flush(journal);
    pthread_mutex_unlock(&journal->lock);
}

char *journal_recall(struct journal *journal, uint64_t key)
{
    pthread_mutex_lock(&journal->lock);
    uint64_t number = u64_map_get(&journal->note_numbers, key);
    char *note = number ? text_copy(journal->notes.items[number - 1]) : NULL;
    pthread_mutex_unlock(&journal->lock);
    return note;
}

void journal_list_notes(struct journal *journal, const char *start, struct strings *notes)
{
    pthread_mutex_lock(&journal->lock);
    for (size_t i = 0; i < journal->notes.count; i++)
        if (text_starts(journal->notes.items[i], start))
            strings_add(notes, journal->notes.items[i]);
    pthread_mutex_unlock(&journal->lock);
}

void journal_flush(struct journal *journal)
{
    pthread_mutex_lock(&journal->lock);
    flush(journal);
    pthread_mutex_unlock(&journal->lock);
}

FILE *journal_read(struct journal *journal)
{
    journal_flush(journal);
    /* A duplicate would share its position with our writes. */
    AUTO_FREE char *path = text_format("/proc/self/fd/%d", journal->fd);
    return fopen(path, "re");
}

bool journal_next_described(FILE *stream, struct described *line)
{
    for (ssize_t length; (length = getline(&line->buffer, &line->capacity, stream)) > 0;) {
        /* Another thread is still writing this line. */
        if (line->buffer[length - 1] != '\n') {
            fseeko(stream, -length, SEEK_CUR);
            return false;
        }
        char *rest = line->buffer + 1;
        line->buffer[length - 1] = '\0';
        line->table = (enum table)line->buffer[0];
        if (line->table != TABLE_INPUTS && line->table != TABLE_DELIVERED)
            continue;
        line->key = strtoull(rest, &rest, 16);
        line->value = strtoull(rest, &rest, 16);
        line->text = rest + 1;
        if (*rest == ' ')
            return true;
    }
    return false;
}
