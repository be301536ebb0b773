/*
 * What has happened in a job, appended to a file in its directory, so that another process can go
 * on after SIGKILL. A record that never reached the file only causes work to be done again.
 */
#pragma once

#include "common/error.h"
#include "common/text.h"
#include "common/u64_map.h"

#include <pthread.h>
#include <stdio.h>

/* Format 2 added baselines, the tables after TABLE_RULES and the fields after FIELD_UNDELIVERABLE.
 */
#define JOURNAL_FORMAT 2
/* In TABLE_DELIVERED: no fingerprint has this value, so the file is sent again. */
#define JOURNAL_UNSETTLED 1

/* Journals store these numbers: add to the end only. Times are nanoseconds since the epoch. */
enum field {
    FIELD_SCRIPT_STARTED, /* a time after which no input has been touched by us */
    FIELD_VERDICT,
    FIELD_MARKER_CLEARED,
    FIELD_LAST_WRITE, /* no longer used, but older journals have it */
    FIELD_COMPLETE,   /* everything that was due has been delivered */
    FIELD_CLOSED,     /* the time at which this attempt stopped delivering */
    FIELD_KEEP,
    FIELD_EXPIRES,
    FIELD_MOVED, /* the kept outputs are in rescue-dir or the working directory */
    FIELD_OUTPUT_MISSING,
    FIELD_IN_STATE,
    FIELD_IN_FILES,
    FIELD_IN_BYTES,
    FIELD_IN_MILLISECONDS,
    FIELD_OUT_STATE,
    FIELD_OUT_FILES,
    FIELD_OUT_BYTES,
    FIELD_OUT_MILLISECONDS,
    FIELD_CACHE_HITS,
    FIELD_CACHE_BYTES,
    FIELD_LOG_SPARED,         /* an output was not sent, as it would have replaced the job's log */
    FIELD_OUTPUT_EXCUSED,     /* a required output was missing, but the script had failed */
    FIELD_RECORDS_LOST,       /* the disk had no space for some record of a file */
    FIELD_UNDELIVERABLE,      /* an output cannot be sent, however often that is tried */
    FIELD_DELETION,           /* what `sstage recover` was told to do with removed files */
    FIELD_REMOVALS_UNDECIDED, /* a rule failed for want of that answer */
    FIELD_WATCHED,            /* TABLE_CLOSED has been kept since the script started */
    FIELD_SIGNALLED,          /* the last time that this node's processes were told to end */
    FIELD_SIGNALLED_BEFORE,
    FIELD_KILLED, /* the time at which the script crashed, or what it left was killed */
    FIELD_SCRIPT_ENDED,
    FIELD_SYNCED,           /* what is kept is safely on the disk */
    FIELD_UNSYNCED,         /* the node went down before that */
    FIELD_UNDECLARED_KEPT,  /* files that no rule declared stay, until their space is needed */
    FIELD_SCRIPT_DIED,      /* the time at which a signal that it did not catch ended the script */
    FIELD_PASSED_ON,        /* the time at which the agent last passed such a signal on */
    FIELD_IN_UNTIMED,       /* those of FIELD_IN_BYTES that mounts and `sstage cp` read */
    FIELD_COPIED_OUT_FILES, /* by `sstage cp`; FIELD_OUT_FILES has only those of rules */
    FIELD_COPIED_OUT_BYTES,
    FIELD_COUNT,
};

struct field_owner {
    enum field field;
    enum owner {
        OWNER_NODE,   /* each node has a value of its own */
        OWNER_LEADER, /* every request carries the leader's value, which replaces the follower's */
    } owner;
};

/* One row for each field. */
extern const struct field_owner FIELD_OWNERS[FIELD_COUNT];

enum verdict {
    VERDICT_NONE,
    VERDICT_FAILURE,
    VERDICT_SUCCESS,
    VERDICT_PENDING, /* success, once every node has heard that it may be */
};

/* For FIELD_REMOVALS_UNDECIDED. */
enum {
    REMOVALS_MAY_STAY = 1,
    REMOVALS_IN_THE_WAY
};

/* Tables of the journal. Their letters start its lines. */
enum table {
    TABLE_INPUTS = 'I',    /* source -> fingerprint of its copy */
    TABLE_DELIVERED = 'D', /* destination -> fingerprint of the file that it was made from */
    TABLE_RULES = 'R',     /* rule -> whether it has landed */
    TABLE_DIGESTS =
        'H', /* fingerprint -> digest, of a file that can change and keep its fingerprint */
    TABLE_KNOWN = 'K',   /* destinations and versions that another node delivered for this one */
    TABLE_REMOVED = 'X', /* destination -> whether its input, which landed elsewhere, was removed */
    TABLE_CLOSED = 'C',  /* inode -> when it was last closed after writing */
};

#define TABLE_LETTERS "IDRHKXC"

struct journal {
    int fd;
    bool trusts_other_boots; /* set before opening, by one who checks what each record says */
    pthread_mutex_t lock;
    struct buffer unwritten;
    bool has_unwritten_records;
    _Atomic uint64_t fields[FIELD_COUNT]; /* written under the lock; read by journal_field() */
    struct u64_map tables[sizeof(TABLE_LETTERS) - 1];
    struct u64_map note_numbers;
    struct strings notes;
};

/* A line of a table, with a description that is kept only in the file. */
struct described {
    enum table table;
    uint64_t key;
    uint64_t value;
    char *text;
    char *buffer; /* for the caller to free after the last line */
    size_t capacity;
};

void journal_init(struct journal *journal);
/* Creates or replays the file, and locks it. ERROR_TRANSIENT if another process has it. */
int journal_open(struct journal *journal, const char *path, struct error *error);
void journal_close(struct journal *journal);

/* These are safe to call from many threads. Fields, rules and notes are written at once. */
uint64_t journal_field(const struct journal *journal, enum field field);
void journal_set(struct journal *journal, enum field field, uint64_t value);
void journal_add(struct journal *journal, enum field field, uint64_t amount);
void journal_put(struct journal *journal, enum table table, uint64_t key, uint64_t value);
/* `text` is one line. */
void journal_put_described(struct journal *journal, enum table table, uint64_t key, uint64_t value,
                           const char *text);
size_t journal_count(struct journal *journal, enum table table);
uint64_t journal_get(struct journal *journal, enum table table, uint64_t key);
void journal_remember(struct journal *journal, uint64_t key, const char *note);
char *journal_recall(struct journal *journal, uint64_t key);
/* Adds every note that has ever been made with this start. */
void journal_list_notes(struct journal *journal, const char *start, struct strings *notes);
void journal_flush(struct journal *journal);

/* A new stream on the file, for journal_next_described(). NULL with errno set on failure. */
FILE *journal_read(struct journal *journal);
/* False at the end. */
bool journal_next_described(FILE *stream, struct described *line);
