#include "job/stage_out/resume_hooks.h"

#include "engine/transfer/parts.h"
#include "job/stage_out/resume_notes.h"
#include "job/stage_out/sender.h"

/* A file that may change and keep its fingerprint is resumed only if its digest is the same. */
void resume_hooks_remember(struct transfer *transfer, const struct entry *entry, const char *name,
                           const char *value)
{
    struct sender *sender = transfer->context;
    struct job *job = sender->job;
    if (!sender->round->script_runs) {
        resume_notes_put(job, resume_notes_file(transfer->route, entry), name, value);
        return;
    }
    struct reading reading = sender_last_reading(sender, sender_key(transfer, entry));
    /* One that is not held may also have changed back since its digest was taken. */
    if ((reading.traits & READ_UNRELIABLE) && text_equal(name, PARTS_SESSION) && *value)
        resume_notes_require(job, transfer->route, entry,
                             entry->saved && entry->saved->is_protected ? reading.digest : 0);
    resume_notes_track(job, transfer->route, entry, name, value);
}

char *resume_hooks_recall(struct transfer *transfer, const struct entry *entry, const char *name)
{
    const struct sender *sender = transfer->context;
    return resume_notes_recall(sender->job, transfer->route, entry, name);
}
