/* The files that a stage-out rule selects but does not send. */
#pragma once

#include "job/changes/change_set.h"

enum exclusion {
    NOT_EXCLUDED,
    EXCLUDED_HELD_BACK, /* a later rule sends it */
    EXCLUDED_LOG,       /* it would replace the job's own log */
    EXCLUDED_MARKER,    /* it has the marker's name */
};

struct exclusions {
    const struct job *job;
    const struct route *route;
    const struct route **later; /* due rules that could select the same files */
    size_t later_count;
    char *marker; /* its path or key, if it is in the same store as the rule's target */
};

/* Whether a later rule, if it is due, may take some of this one's files for itself. */
bool exclusion_may_hold_back(const struct route *route, const struct route *later);
/* Whether the remote sides of two routes lie in one bucket, or both on file systems. */
bool exclusion_is_same_store(const struct route *left, const struct route *right);
void exclusions_init(struct exclusions *exclusions, const struct round *round, size_t rule);
enum exclusion exclusions_find(const struct exclusions *exclusions, const struct entry *entry);
/* The last two kinds alone, for a path or key at the rule's target. */
enum exclusion exclusions_find_reserved(const struct exclusions *exclusions, const char *target);
void exclusions_free(struct exclusions *exclusions);
