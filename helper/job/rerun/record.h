/*
 * The journal of one `sstage cp` command, in a private directory, and the unfinished files that it
 * has noted. Whoever removes a record removes those too.
 */
#pragma once

#include "engine/transfer/context.h"
#include "job/journal/journal.h"

#define RECORD_DAYS 7

struct record {
    struct engine *engine;
    const struct route *route;
    uint64_t place; /* stands for the route's bucket on its server */
    char *directory;
    char *path;
    struct journal journal;
    struct stat status; /* these two, once it is open */
    atomic_bool is_open;
};

/* Touches no file. `path` stays NULL if there is nowhere to keep it. */
int record_init(struct record *record, struct engine *engine, const struct route *route,
                struct error *error);
/* Makes it if need be. False if that fails, or if another command has it. */
bool record_open(struct record *record);

/* Notes the session in which `target` is made from this version of a source. "" forgets it. The
 * parts of another version or session are removed. */
void record_put_session(struct record *record, const char *target, uint64_t version,
                        const char *session);
/* NULL if there is none. The parts of another version are removed. */
char *record_get_session(struct record *record, const char *target, uint64_t version);
size_t record_count_sessions(struct record *record);

void record_remove(struct record *record);
/* Removes other commands' records that are too old or too many. */
void record_remove_expired(const struct record *own);
void record_free(struct record *record);
