/*
 * Notes in the journal when the script closes the outputs that are due even if it fails. A file
 * that was still open when its writer was killed may be half written.
 */
#pragma once

#include "common/text.h"
#include "common/u64_map.h"
#include "job/state/job.h"

#include <pthread.h>
#include <sys/stat.h>

struct write_watch {
    int events; /* -1 unless it runs */
    int stop;
    int signals;
    pthread_t thread;
    pthread_mutex_t lock;
    bool takes_signals;
    bool has_mounts;            /* which are not entered */
    dev_t disk;                 /* of $STAGE_DIR */
    struct strings sources;     /* of the rules that are watched */
    struct strings directories; /* by their watch descriptors */
    struct u64_map opened;      /* a path's hash -> when it was last opened after a signal */
    struct closed_file *closed; /* not yet in the journal */
    size_t closed_count;
    struct u64_map closed_numbers;
};

#define WRITE_WATCH_IDLE ((struct write_watch){-1, -1, -1, .lock = PTHREAD_MUTEX_INITIALIZER})

/* Also to be called after a rule was added. With `takes_signals`, no other thread reads SIGTERM. */
void write_watch_start(struct job *job, bool takes_signals);
/* The script's processes are about to get a signal that may end them. */
void write_watch_note_signal(struct job *job);
/* Sets a field to the present time, which is later than that of any opening or closing so far. */
void write_watch_note_time(struct job *job, enum field field);
void write_watch_stop(struct job *job);

/* A script ends within this many nanoseconds of the program in it that crashed. */
#define CRASH_LEAD UINT64_C(500000000)

/* When the file was last closed after writing, as far as has been noted; 0 if never. */
uint64_t write_watch_last_closed(struct journal *journal, const struct stat *status);
/* Whether the script failed in a way that may have left files half written. */
bool write_watch_was_interrupted(const struct journal *journal);
/* Whether the file was closed by its writer, rather than by that writer's death. */
bool write_watch_is_whole(struct journal *journal, const struct stat *status);
