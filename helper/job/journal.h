/*
 * What has happened in a job, appended to a file in its directory, so that another process can go
 * on after SIGKILL. A record that never reached the file only causes work to be done again.
 */
#pragma once

#include "common/error.h"
#include "common/text.h"
#include "job/ledger.h"

#include <pthread.h>
#include <stdio.h>

#define JOURNAL_FORMAT 1
/* In TABLE_DELIVERED: no stamp has this value, so the file is sent again. */
#define JOURNAL_UNSETTLED 1

/* Journals store these numbers: add to the end only. Times are nanoseconds since the epoch. */
enum fact {
    FACT_SCRIPT_STARTED, /* a time after which no input has been touched by us */
    FACT_VERDICT,
    FACT_MARKER_CLEARED,
    FACT_LAST_WRITE, /* the time at which a rule was last sent */
    FACT_COMPLETE,   /* everything that was due has been delivered */
    FACT_CLOSED,     /* the time at which this attempt stopped delivering */
    FACT_KEEP,
    FACT_EXPIRES,
    FACT_MOVED, /* the kept outputs are in rescue-dir */
    FACT_OUTPUT_MISSING,
    FACT_IN_STATE,
    FACT_IN_FILES,
    FACT_IN_BYTES,
    FACT_IN_MILLISECONDS,
    FACT_OUT_STATE,
    FACT_OUT_FILES,
    FACT_OUT_BYTES,
    FACT_OUT_MILLISECONDS,
    FACT_CACHE_HITS,
    FACT_CACHE_BYTES,
    FACT_LOG_SPARED,      /* an output was not sent, as it would have replaced the job's log */
    FACT_OUTPUT_EXCUSED,  /* a required output was missing, but the script had failed */
    FACT_LIKENESS_LOST,   /* the disk had no room for some record with a likeness */
    FACT_TARGET_SHARED,   /* an output can never be sent, as the whole array would write it */
    FACT_UNDECLARED_KEPT, /* files that no rule declared stay, until their space is needed */
    FACT_COUNT,
};

enum verdict {
    VERDICT_NONE,
    VERDICT_FAILURE,
    VERDICT_SUCCESS,
    VERDICT_PENDING, /* success, once every node has heard that it may be */
};

/* Tables of the journal. Their letters start its lines. */
enum table {
    TABLE_INPUTS = 'I',    /* source -> stamp of its copy */
    TABLE_DELIVERED = 'D', /* destination -> stamp of the file that it was made from */
    TABLE_RULES = 'R',     /* rule -> whether it has landed */
};

struct journal {
    int fd;
    pthread_mutex_t lock;
    struct buffer unwritten;
    bool likeness_is_unwritten;
    uint64_t facts[FACT_COUNT];
    struct ledger inputs;
    struct ledger delivered;
    struct ledger rules;
    struct ledger note_numbers;
    struct strings notes;
};

/* A line of TABLE_DELIVERED that also says how the destination should look. */
struct delivered {
    uint64_t key;
    uint64_t stamp;
    char *likeness;
};

void journal_init(struct journal *journal);
/* Creates or replays the file, and locks it. ERROR_TRANSIENT if another process has it. */
int journal_open(struct journal *journal, const char *path, struct error *error);
void journal_close(struct journal *journal);

/* These are safe to call from many threads. Facts, rules and notes are written at once. */
void journal_set(struct journal *journal, enum fact fact, uint64_t value);
void journal_add(struct journal *journal, enum fact fact, uint64_t amount);
void journal_put(struct journal *journal, enum table table, uint64_t key, uint64_t value);
/* `likeness` is one line of text, which is kept only in the file. */
void journal_put_delivered(struct journal *journal, uint64_t key, uint64_t stamp,
                           const char *likeness);
uint64_t journal_get(struct journal *journal, enum table table, uint64_t key);
void journal_remember(struct journal *journal, uint64_t key, const char *note);
char *journal_recall(struct journal *journal, uint64_t key);
void journal_flush(struct journal *journal);

/* A new stream on the file, for journal_next_delivered(). NULL with errno set on failure. */
FILE *journal_read(struct journal *journal);
/* False at the end. The caller frees the likeness. */
bool journal_next_delivered(FILE *stream, struct delivered *record);
