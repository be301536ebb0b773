#include "job/state/attempt_id.h"

#include <stdlib.h>
#include <string.h>

#define TIME_LENGTH 13
#define ATTEMPT_LENGTH 22
#define COPY_PART "-copy"
#define ALONE_PART "-solo"

void attempt_id_set(struct job *job)
{
    attempt_id_make(job->writer);
    if (job->id && strchr(job->id, '_')) {
        AUTO_FREE char *name = text_format("%s@%s", job->writer, job->id);
        text_fit(job->writer, sizeof(job->writer), name);
    }
}

static char *with_part(const struct job *job, const char *kind, const char *text)
{
    return text_format("%.*s%s%08x%s", ATTEMPT_LENGTH, job->writer, kind,
                       (unsigned)text_hash(text, strlen(text), 0), strchrnul(job->writer, '@'));
}

char *attempt_id_for_node(const struct job *job, const char *node)
{
    return with_part(job, "-", node);
}

char *attempt_id_for_copy(const struct job *job)
{
    char chance[9];
    text_random(chance, sizeof(chance));
    return with_part(job, COPY_PART, chance);
}

char *attempt_id_when_alone(const struct job *job)
{
    return with_part(job, ALONE_PART, job->node);
}

uint64_t attempt_id_began(const char *writer)
{
    return strtoull(writer, NULL, 10) * 1000000;
}

static bool is_sibling(const struct job *job, const char *writer)
{
    const char *ours = strchr(job->writer, '@');
    const char *theirs = strchr(writer, '@');
    return ours && theirs && strncmp(ours, theirs, strcspn(ours, "_") + 1) == 0 &&
           !text_equal(ours, theirs) &&
           /* Job ids come round again. The two clocks may differ a little. */
           attempt_id_began(writer) / 1000000000 + 60 >= job->plan.submitted;
}

enum authorship attempt_id_compare(const struct job *job, const char *writer)
{
    /* In a job of format 1, the names of an attempt's nodes shared only the time. */
    size_t shared = job->format == 1 && job->nodes.count > 1 ? TIME_LENGTH : ATTEMPT_LENGTH;
    if (strncmp(writer, job->writer, shared) != 0)
        return is_sibling(job, writer) ? WRITER_SIBLING : WRITER_STRANGER;
    if (strstr(writer, COPY_PART))
        return WRITER_OWN_COPY;
    AUTO_FREE char *own = attempt_id_when_alone(job);
    return job->is_alone && strstr(writer, ALONE_PART) && !text_equal(writer, own)
               ? WRITER_STRANGER
               : WRITER_THIS_ATTEMPT;
}
