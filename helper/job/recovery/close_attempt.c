#include "job/recovery/close_attempt.h"

#include "common/message.h"
#include "job/nodes/leader.h"
#include "job/state/job_file.h"
#include "job/state/log.h"
#include "job/journal/fingerprint.h"

#include <unistd.h>

void keep_announce(const struct job *job, const char *directory)
{
    const uint64_t *facts = job->journal.facts;
    AUTO_FREE char *until =
        facts[FACT_EXPIRES]
            ? text_format(" until %s", units_date((double)facts[FACT_EXPIRES] / 1e9).text)
            : text_copy("");
    const char *handle = job->has_plugin ? job->id : directory;
    bool is_local = text_equal(directory, job->directory);
    AUTO_FREE char *nodes = job_list_nodes(job, ",");
    if (!job_is_leader(job))
        return;
    message("kept%s%s in %s/data%s", is_local ? " on " : "", is_local ? nodes : "", directory,
            until);
    if (facts[FACT_REMOVALS_UNDECIDED]) {
        message("to finish, and remove those files there too, run: sstage recover %s --delete",
                handle);
        if (facts[FACT_REMOVALS_UNDECIDED] == REMOVALS_MAY_STAY)
            message("to finish, and leave them, run: sstage recover %s --delete=no", handle);
    } else if (facts[FACT_KEEP] != KEEP_UNDECLARED && !facts[FACT_COMPLETE] &&
               !facts[FACT_OUTPUT_MISSING] && !facts[FACT_UNDELIVERABLE] &&
               !facts[FACT_LIKENESS_LOST] && !facts[FACT_UNSYNCED]) {
        message("to finish the stage-out, run: sstage recover %s", handle);
    }
    message("to copy what is kept, run: sstage recover %s --to=DEST", handle);
}

void keep_sync(struct job *job)
{
    struct journal *journal = &job->journal;
    if (journal->facts[FACT_SYNCED] || journal->facts[FACT_UNSYNCED] || syncfs(journal->fd) < 0)
        return;
    journal_set(journal, FACT_SYNCED, true);
    fdatasync(journal->fd);
}

void keep_close_member(struct job *job, bool any_node_keeps)
{
    if (any_node_keeps && job->journal.facts[FACT_KEEP] == KEEP_NOTHING)
        journal_set(&job->journal, FACT_KEEP, KEEP_DECLARED);
    journal_set(&job->journal, FACT_CLOSED, stamp_now());
    job_file_remove_launch(job);
}

/* If one node keeps something, all keep their records. A node that is lost may keep anything. */
static enum keep take_stock_everywhere(struct job *job)
{
    struct error error;
    AUTO_JSON struct json_object *stock = crew_new_order(job, "stock");
    crew_order_all(job, stock);
    enum keep keep = stock_take(job);
    const uint64_t *facts = job->journal.facts;
    bool unsure = crew_wait(job, &error) < 0 && facts[FACT_SCRIPT_STARTED] &&
                  !(facts[FACT_VERDICT] == VERDICT_SUCCESS && facts[FACT_COMPLETE]);
    bool keeps = keep != KEEP_NOTHING || unsure;
    for (size_t i = 0; i < job->team->count; i++)
        keeps |= json_flag(job->team->members[i].reply.head, "keeps");
    AUTO_JSON struct json_object *close = crew_new_order(job, "close");
    json_set_flag(close, "keeps", keeps);
    crew_order_all(job, close);
    crew_wait(job, &error);
    return keeps && keep == KEEP_NOTHING ? KEEP_DECLARED : keep;
}

void keep_close(struct job *job, enum audit_state state)
{
    struct journal *journal = &job->journal;
    uint64_t now = stamp_now();
    if (job->has_plugin && !journal->facts[FACT_EXPIRES])
        journal_set(journal, FACT_EXPIRES, now + (uint64_t)(job->settings.keep_seconds * 1e9));
    job_stop_when(job, NULL, NULL);
    enum keep keep = job->team ? take_stock_everywhere(job) : stock_take(job);
    journal_set(journal, FACT_KEEP, keep);
    if (keep != KEEP_NOTHING && state != AUDIT_FAILED)
        state = AUDIT_KEPT;
    journal_set(journal, FACT_OUT_STATE, state);
    journal_set(journal, FACT_CLOSED, now);
    job_file_remove_launch(job);
    if (keep != KEEP_NOTHING)
        keep_announce(job, job->directory);
    report_token(job);
}
