/* Writes the entries of one archive, and none outside its target. */
#pragma once

#include "engine/archive/libarchive.h"
#include "engine/transfer/item.h"

/* The archive is at fault, and `error` has not been set. */
#define ENTRY_UNREADABLE (-2)

struct entry_writer;

/* `source` is the archive's path or key, and `url` names it in messages. */
struct entry_writer *extract_entry_new(struct active_transfer *active, const char *source,
                                       const char *url, struct archive *archive);
/* Reads the entry whose header has just come. It may land later. */
int extract_entry_take(struct entry_writer *entries, struct archive_entry *header,
                       struct error *error);
/* Waits until all that were taken have landed. */
int extract_entry_settle(struct entry_writer *entries, struct error *error);
/* Once settled. With `take_back`, removes what has landed, for another try. */
void extract_entry_free(struct entry_writer *entries, bool take_back);
