#include "job/stage_out/append_hooks.h"

#include "fs/log_file.h"
#include "job/changes/destination.h"
#include "job/snapshot/snapshot.h"
#include "job/stage_out/sender.h"

#include <unistd.h>

bool append_hooks_accept_start(struct transfer *transfer, const struct entry *entry)
{
    struct sender *sender = transfer->context;
    uint64_t key = sender_key(transfer, entry);
    sender_set_trait(sender, key, READ_UNRELIABLE, true);
    return sender_is_as_read(sender, entry, key) &&
           ((snapshot_marks(entry) & SAVED_LOG) || sender_extends_destination(sender, entry, key));
}

/* Any file but a log must never be seen in part, so it is replaced even if it has only grown. */
uint64_t append_hooks_offset(struct transfer *transfer, const struct entry *entry)
{
    struct sender *sender = transfer->context;
    struct job *job = sender->job;
    const struct rule *rule = transfer->route->rule;
    if (rule_when(rule) != WHEN_ALWAYS || !rule_option(rule, OPTION_EVERY) ||
        job_shares_target(&job->plan, sender->rule))
        return 0;
    uint64_t key = sender_key(transfer, entry);
    const struct baseline *baseline = sender_baseline(sender, key);
    bool appends = baseline && baseline->size > 0 &&
                   baseline->mode == (entry->status.st_mode & ACCESSPERMS) &&
                   ((snapshot_marks(entry) & SAVED_LOG) || log_file_seems_one(entry->source)) &&
                   sender_extends_destination(sender, entry, key) &&
                   destination_begin_append(job, transfer->route, entry->target, baseline);
    /* A target that cannot be written to is replaced after all. */
    sender_set_trait(sender, key, READ_APPENDED, appends && access(entry->target, W_OK) == 0);
    return appends ? baseline->size : 0;
}

void append_hooks_landed(struct transfer *transfer, const struct entry *entry)
{
    const struct sender *sender = transfer->context;
    if (rule_option(transfer->route->rule, OPTION_EVERY))
        destination_end_append(sender->job, transfer->route, entry->target);
}
