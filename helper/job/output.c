#include "job/output.h"

#include "common/message.h"
#include "common/path.h"
#include "job/recheck.h"
#include "job/report.h"
#include "job/stamp.h"
#include "job/union.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct sender {
    const struct output *output;
    struct job *job;
    const struct route **rivals; /* later due rules that could select the same files */
    size_t rival_count;
    uint64_t settled; /* a file changed after this time may change again unnoticed */
};

static char *destination_url(const struct route *route, const struct entry *entry)
{
    AUTO_FREE char *path = route_destination(route, entry->source, entry->kind == ENTRY_DIRECTORY);
    return path ? location_url(&route->target, path) : NULL;
}

static bool is_held_back(const struct sender *sender, const struct route *route,
                         const struct entry *entry)
{
    AUTO_FREE char *own = sender->rival_count > 0 ? destination_url(route, entry) : NULL;
    for (size_t i = 0; own && i < sender->rival_count; i++) {
        const struct route *rival = sender->rivals[i];
        AUTO_FREE char *other = destination_url(rival, entry);
        if (text_equal(own, other) && text_equal(rule_option(route->rule, OPTION_ENDPOINT),
                                                 rule_option(rival->rule, OPTION_ENDPOINT)))
            return true;
    }
    return false;
}

static void record_delivery(const struct sender *sender, const struct entry *entry, uint64_t key)
{
    struct journal *journal = &sender->job->journal;
    struct timespec changed = entry->status.st_ctim;
    /* A file system that counts whole seconds could hide a change for the rest of this one. */
    changed.tv_sec += changed.tv_nsec == 0;
    if (stamp_nanoseconds(changed) > sender->settled)
        journal_put(journal, TABLE_DELIVERED, key, JOURNAL_UNSETTLED);
    else if (entry->kind == ENTRY_DIRECTORY)
        journal_put(journal, TABLE_DELIVERED, key, stamp_of(&entry->status));
    else
        recheck_note(sender->output, entry, key);
}

static enum admission admit(struct transfer *transfer, const struct entry *entry,
                            struct error *error)
{
    const struct sender *sender = transfer->context;
    struct job *job = sender->job;
    const struct route *route = transfer->route;
    const struct output *output = sender->output;
    struct output_file file = {entry, stamp_key(route, entry->target)};
    uint64_t stamp = stamp_of(&entry->status);
    file.delivered = stamp_is_at(&job->journal, file.key, &entry->status);
    file.is_input = job->nodes.count > 1 && (entry->kind == ENTRY_DIRECTORY ||
                                             (entry->is_archive && entry->status.st_nlink == 0) ||
                                             journal_get(&job->journal, TABLE_INPUTS, stamp));
    /* With no word from the other nodes, one of them may have changed this input. */
    bool yields = (output->yielded && ledger_get(output->yielded, file.key)) ||
                  (file.is_input && (output->yielded ? output->lacks_nodes : job->is_alone));
    if (yields || (file.delivered && file.is_input) || is_held_back(sender, route, entry))
        return ADMIT_SKIP;
    if (route->target.scheme == SCHEME_FILE && strings_contain(&job->logs, entry->target)) {
        if (!output->inspect) {
            message("skipped %s: the job's own log is never replaced", entry->target);
            journal_set(&job->journal, FACT_LOG_SPARED, true);
        }
        return ADMIT_SKIP;
    }
    if (output->inspect)
        return output->inspect(output, &file, error) < 0 ? ADMIT_FAIL : ADMIT_SKIP;
    bool was_sent = journal_get(&job->journal, TABLE_DELIVERED, file.key);
    if (file.delivered && (!was_sent || output->script_runs))
        return ADMIT_SKIP;
    if (file.delivered) {
        record_delivery(sender, entry, file.key);
        return ADMIT_SYNC;
    }
    enum admission go = was_sent ? ADMIT_REPLACE : ADMIT_MOVE;
    if (*entry->name || entry->kind != ENTRY_FILE)
        return go;
    AUTO_FREE char *url = destination_url(route, entry);
    if (!strings_contain(&job->shared_targets, url))
        return go;
    journal_set(&job->journal, FACT_TARGET_SHARED, true);
    return error_set(error, "every task of the array would write %s; put %%a in its name", url);
}

static void landed(struct transfer *transfer, const struct entry *entry)
{
    const struct sender *sender = transfer->context;
    file_report_add(sender->job, transfer, entry);
    record_delivery(sender, entry, stamp_key(transfer->route, entry->target));
}

static uint64_t note_key(const struct transfer *transfer, const struct entry *entry,
                         const char *name)
{
    uint64_t file = stamp_key(transfer->route, entry->target) ^ stamp_of(&entry->status);
    return text_hash(name, strlen(name), file);
}

static void remember(struct transfer *transfer, const struct entry *entry, const char *name,
                     const char *value)
{
    const struct sender *sender = transfer->context;
    journal_remember(&sender->job->journal, note_key(transfer, entry, name), value);
}

static char *recall(struct transfer *transfer, const struct entry *entry, const char *name)
{
    const struct sender *sender = transfer->context;
    return journal_recall(&sender->job->journal, note_key(transfer, entry, name));
}

/* A walk from `outer` enters no link, so it would miss what `inner` names through one. */
static bool is_behind_link(const char *outer, const char *inner)
{
    AUTO_FREE char *root = path_resolve(outer, NULL);
    AUTO_FREE char *walked = path_join(root, path_below(outer, inner));
    AUTO_FREE char *real = path_resolve(inner, NULL);
    return !text_equal(walked, real);
}

/* A later rule holds back the part that it picks out. One that sweeps up the rest does not. */
static bool is_rival(const struct route *route, const struct route *later)
{
    const char *inside = path_below(later->source.path, route->source.path);
    if (!inside)
        return path_below(route->source.path, later->source.path);
    if (selection_is_glob(&later->selection) || later->selection.include.count > 0)
        return !is_behind_link(later->source.path, route->source.path);
    return !*inside && rule_when(route->rule) == rule_when(later->rule);
}

static void find_rivals(struct sender *sender, const struct route *route)
{
    const struct output *output = sender->output;
    for (size_t i = output->rule + 1; i < sender->job->route_count; i++) {
        const struct route *later = &sender->job->routes[i];
        if (output->due[i] && is_rival(route, later))
            *ARRAY_APPEND(sender->rivals, sender->rival_count) = later;
    }
}

void output_run_here(const struct output *output, struct transfer *transfer)
{
    static const struct transfer_hooks HOOKS = {admit, landed, remember, recall};
    struct job *job = output->job;
    struct sender sender = {.output = output,
                            .job = job,
                            .settled = output->script_runs && !output->inspect ? stamp_barrier()
                                                                               : UINT64_MAX};
    *transfer = (struct transfer){.route = &job->routes[output->rule],
                                  .mode = output->inspect ? TRANSFER_LIST : TRANSFER_MOVE,
                                  .hooks = &HOOKS,
                                  .context = &sender,
                                  .writer = job->writer};
    find_rivals(&sender, transfer->route);
    struct error ignored;
    if (!output->inspect)
        file_report_open(job, &ignored);
    job_run_transfers(job, "stage-out", transfer, 1, &ignored);
    free(sender.rivals);
    transfer->context = NULL;
    if (transfer->absent && output->may_be_absent)
        transfer->failed = false;
}

/* A new user's commonest mistake: the script wrote its output where it started. */
static void point_to_stray(const struct job *job, const struct route *route)
{
    const char *relative = path_below(job->stage_dir, route->source.path);
    AUTO_FREE char *stray = relative && *relative ? path_join(job->work_dir, relative) : NULL;
    if (stray && !job->plan.chdir && access(stray, F_OK) == 0)
        message("%s exists, but outputs are taken from $STAGE_DIR; write it there, or add "
                "--stage-chdir",
                stray);
}

int output_run(const struct output *output, bool *absent, struct error *error)
{
    struct transfer transfer;
    (output->job->team ? union_run : output_run_here)(output, &transfer);
    *absent = transfer.absent;
    *error = transfer.error;
    if (!output->inspect)
        report_transfer(output->job, &transfer);
    if (!output->inspect && transfer.failed && transfer.absent)
        point_to_stray(output->job, &output->job->routes[output->rule]);
    return transfer.failed ? -1 : 0;
}
