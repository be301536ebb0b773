#include "job/state/attempt_id.h"

#include <stdlib.h>
#include <string.h>

#define TIME_LENGTH 13
#define ATTEMPT_LENGTH 22
#define COPY_PART "-copy"
#define ALONE_PART "-solo"

void attempt_id_set(struct job_identity *identity)
{
    attempt_id_make(identity->attempt_id);
    if (identity->id && strchr(identity->id, '_')) {
        AUTO_FREE char *name = text_format("%s@%s", identity->attempt_id, identity->id);
        text_fit(identity->attempt_id, sizeof(identity->attempt_id), name);
    }
}

static char *with_part(const struct job_identity *identity, const char *kind, const char *text)
{
    return text_format("%.*s%s%08x%s", ATTEMPT_LENGTH, identity->attempt_id, kind,
                       (unsigned)text_hash(text, strlen(text), 0),
                       strchrnul(identity->attempt_id, '@'));
}

char *attempt_id_for_node(const struct job_identity *identity, const char *node)
{
    return with_part(identity, "-", node);
}

char *attempt_id_for_copy(const struct job_identity *identity)
{
    char chance[9];
    text_random(chance, sizeof(chance));
    return with_part(identity, COPY_PART, chance);
}

char *attempt_id_when_alone(const struct job_identity *identity)
{
    return with_part(identity, ALONE_PART, identity->node);
}

uint64_t attempt_id_began(const char *attempt_id)
{
    return strtoull(attempt_id, NULL, 10) * 1000000;
}

static bool is_sibling(const struct job_identity *identity, const struct job_plan *plan,
                       const char *attempt_id)
{
    const char *ours = strchr(identity->attempt_id, '@');
    const char *theirs = strchr(attempt_id, '@');
    return ours && theirs && strncmp(ours, theirs, strcspn(ours, "_") + 1) == 0 &&
           !text_equal(ours, theirs) &&
           /* Job ids come round again. The two clocks may differ a little. */
           attempt_id_began(attempt_id) / 1000000000 + 60 >= plan->expanded.submitted;
}

enum authorship attempt_id_compare(const struct job *job, const char *attempt_id)
{
    /* In a job of format 1, the names of an attempt's nodes shared only the time. */
    size_t shared =
        job->identity.format == 1 && job->identity.nodes.count > 1 ? TIME_LENGTH : ATTEMPT_LENGTH;
    if (strncmp(attempt_id, job->identity.attempt_id, shared) != 0)
        return is_sibling(&job->identity, &job->plan, attempt_id) ? AUTHOR_SIBLING
                                                                  : AUTHOR_STRANGER;
    if (strstr(attempt_id, COPY_PART))
        return AUTHOR_OWN_COPY;
    AUTO_FREE char *own = attempt_id_when_alone(&job->identity);
    return job->role == ROLE_ALONE && strstr(attempt_id, ALONE_PART) && !text_equal(attempt_id, own)
               ? AUTHOR_STRANGER
               : AUTHOR_THIS_ATTEMPT;
}
