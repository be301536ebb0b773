/*
 * What a job last knew to be at a path outside scratch: the file that it staged in from there, or
 * delivered there. Stage-out compares both scratch and the destination with this.
 */
#pragma once

#include "engine/transfer/transfer.h"
#include "job/journal/journal.h"
#include "job/state/job.h"

/* Journals store these numbers. */
enum {
    BASELINE_PUSHED = 1,     /* delivered while the script ran */
    BASELINE_UNRELIABLE = 2, /* the file in scratch can change and keep its fingerprint */
    BASELINE_LINK = 4,
    BASELINE_DIRECTORY = 8,
    BASELINE_REMOVED = 16, /* by us, at the destination */
};

struct baseline {
    uint64_t key;
    uint64_t
        fingerprint; /* of the file in scratch; JOURNAL_UNSETTLED if it changed as it was sent */
    uint64_t digest; /* 0 if none was taken */
    uint64_t size;   /* these two as on a file system at the destination */
    uint64_t modified;
    uint32_t rule;
    uint32_t input_rule; /* one more than the rule that staged it in, or 0 */
    uint16_t mode;       /* in scratch */
    uint16_t flags;
    bool is_delivered;
    char *remote;  /* path or key */
    char *local;   /* below $STAGE_DIR; NULL in a journal of format 1 */
    char *version; /* of an object that was staged in */
};

/* Those of the journal's baselines that stage-out may need. */
struct baselines {
    struct baseline *all;
    size_t count;
    struct u64_map numbers;
    bool *rule_has_any;
    size_t rule_count;
    off_t read_up_to; /* in the journal */
};

/* Directories have keys of their own, so that one can replace a file. */
uint64_t baseline_key(const struct route *route, const char *remote, bool is_directory);
/* Never 0, so that a journal table can hold it. */
uint64_t baseline_path_hash(const char *path);
/* The modification time that the entry gets when it is delivered to a file system. */
uint64_t baseline_time_of(const struct entry *entry);
/* Describes an entry that has landed, in scratch or at its destination. Owns no text. */
struct baseline baseline_of(const struct job_identity *identity, const struct job_plan *plan,
                            const struct route *route, const struct entry *entry,
                            const char *remote);
/* From any thread. */
void baseline_record(struct journal *journal, const struct baseline *baseline);

/* Takes in what has been recorded since the last call. Inputs count only for the rules `wanted`. */
int baselines_load(struct job *job, const bool *wanted, struct error *error);
const struct baseline *baselines_find(const struct baselines *baselines, uint64_t key);
void baselines_free(struct baselines *baselines);

/* Whether the entry in scratch has the baseline's content. */
bool baseline_matches(const struct baseline *baseline, const struct entry *entry);
/* Whether it has that content and more after it, as a log would. */
bool baseline_is_prefix(const struct baseline *baseline, const struct entry *entry);
/* For a file whose fingerprint is in the journal: false if it has been written to all the same. */
bool baseline_fingerprint_holds(struct journal *journal, const char *path,
                                const struct stat *status);
