/*
 * Notes in the journal on the parts of a file that have moved, with which a later round or another
 * process goes on. Parts that moved while the script ran are removed if nobody does.
 */
#pragma once

#include "job/state/job.h"

/* Whether the rule's large files are sent ahead, unseen. */
bool resume_notes_go_ahead(const struct rule *rule);

/* Stands for one version of a file on its way to one destination. */
uint64_t resume_notes_file(const struct route *route, const struct entry *entry);
void resume_notes_put(struct job *job, uint64_t file, const char *name, const char *value);
/* For the caller to free; NULL if there is none. */
char *resume_notes_get(struct job *job, uint64_t file, const char *name);

/* As the hook `remember`, for parts that must not be left behind. */
void resume_notes_track(struct job *job, const struct route *route, const struct entry *entry,
                        const char *name, const char *value);
/* The file can change and keep its fingerprint, so its parts are good only for this content. */
void resume_notes_require(struct job *job, const struct route *route, const struct entry *entry,
                          uint64_t digest);
/* Removes the file's parts unless they were made from content with this digest. */
void resume_notes_compare(struct job *job, const struct route *route, const struct entry *entry,
                          uint64_t digest);
/* As the hook `recall`. */
char *resume_notes_recall(struct job *job, const struct route *route, const struct entry *entry,
                          const char *name);
void resume_notes_landed(struct job *job, const struct route *route, const struct entry *entry);

/* Removes the rule's tracked parts whose files have changed or gone since. */
void resume_notes_discard_stale(struct job *job, size_t rule, engine_watch *watch, void *context);
/* Removes all tracked parts that are left. */
void resume_notes_discard_all(struct job *job);
