/* What a job's stage-out rules make of a path in $STAGE_DIR, once the job is over. */
#pragma once

#include "job/state/job.h"

#include <sys/stat.h>

enum file_status {
    FILE_UNDECLARED,
    FILE_DISPENSABLE,    /* delivered, or an input that would only go back to where it came from */
    FILE_NEEDED_BY_RULE, /* at its destination already, but needed to complete its rule */
    FILE_UNDELIVERED,
};

struct output_rules {
    struct job *job;
    struct declaration *declarations; /* sorted by their source */
    size_t count;
    struct strings lists; /* of files=: the undelivered rules', or all if the job succeeded */
    bool succeeded;       /* and delivered all */
    bool has_undelivered_rules;
};

void file_status_init(struct output_rules *rules, struct job *job);
void file_status_free(struct output_rules *rules);

enum file_status file_status_of(const struct output_rules *rules, const char *path,
                                const struct stat *status);
/* Whether an undelivered rule's path goes through the link. */
bool file_status_leads_to_output(const struct output_rules *rules, const char *link);
/* Whether no rule is rooted above the directory, at it or in it. */
bool file_status_is_outside_rules(const struct output_rules *rules, const char *directory);
bool file_status_is_delivered_whole(const struct output_rules *rules, const char *directory);
