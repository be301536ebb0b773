#include "job/stage_out/one_rule.h"

#include "common/message.h"
#include "common/path.h"
#include "job/stage_out/delete.h"
#include "job/state/log.h"
#include "job/state/spool_notes.h"

#include <sys/param.h>
#include <unistd.h>

struct rule_run {
    const struct output_set *outputs;
    struct job *job;
    const struct route *route;
    struct rule_delivery *delivery;
    struct step_result decided;
    struct extra_files extra;
    uint64_t removed;
    struct transfer transfer;
    bool has_looked_for_extra;
    bool has_removals_left;
};

static char *target_url(const struct route *route)
{
    return location_url(&route->target, route->target.path);
}

/* A directory that we made for the script, and that it left empty, is no output. */
static bool is_missing(const struct rule_run *run, struct error *error)
{
    const struct step_result *decided = &run->decided;
    const struct rule *rule = run->route->rule;
    bool is_optional = run->delivery->may_be_absent || rule_option(rule, OPTION_OPTIONAL);
    /* Release 0.1 pruned the inputs of a rule that was still to be sent. */
    if (decided->has_files || !decided->is_tree || selection_is_glob(&run->route->selection) ||
        decided->has_removals ||
        (is_optional ? !rule_option(rule, OPTION_PACK)
                     : !decided->has_undeclared || run->job->identity.format == 1))
        return false;
    error_set_kind(error, ERROR_ABSENT,
                   "%s is empty, while the script wrote files that no rule declares; correct the "
                   "path, or add 'optional' if it may be empty",
                   rule->path);
    return true;
}

static int ask_about_removed(const struct rule_run *run, struct error *error)
{
    const struct named_files *files = &run->decided.decision.undecided;
    AUTO_FREE char *url = target_url(run->route);
    AUTO_FREE char *names = named_files_list(files);
    if (!run->outputs->round.script_runs)
        journal_set(&run->job->journal, FIELD_REMOVALS_UNDECIDED,
                    run->decided.decision.are_in_the_way ? REMOVALS_IN_THE_WAY : REMOVALS_MAY_STAY);
    if (run->decided.decision.are_in_the_way)
        return error_set(error,
                         "the script removed %s (%s), and one is in the way of an output at %s; "
                         "give the rule the option 'delete'",
                         units_files(files->count).text, names, url);
    return error_set(
        error,
        "the script removed %s that it staged in from %s (%s); add 'delete' to the rule "
        "to remove them there too, or 'delete=no' to leave them",
        units_files(files->count).text, url, names);
}

static void mention_left(const struct rule_run *run)
{
    const struct named_files *files = &run->decided.decision.left;
    struct journal *journal = &run->job->journal;
    uint64_t key = text_hash(&run->delivery->rule, sizeof(size_t), TABLE_REMOVED);
    if (files->count == 0 || journal_get(journal, TABLE_KNOWN, key))
        return;
    journal_put(journal, TABLE_KNOWN, key, true);
    AUTO_FREE char *url = target_url(run->route);
    AUTO_FREE char *names = named_files_list(files);
    message(
        "what the script removes stays at %s (%s); the rule's option 'delete' removes it there too",
        url, names);
}

static int refuse_torn(const struct rule_run *run, struct error *error)
{
    AUTO_FREE char *names = named_files_list(&run->decided.decision.torn);
    journal_set(&run->job->journal, FIELD_UNDELIVERABLE, true);
    return error_set(
        error,
        "the job was killed while it had %s open for writing; the destination keeps its "
        "earlier files, and the job's are kept",
        names);
}

/*
 * Nothing is removed unless every node has been heard. Nor for a failed script that left no file:
 * it may have been stopped between clearing a directory and filling it.
 */
static bool is_safe_to_remove(const struct rule_run *run)
{
    const struct round *round = &run->outputs->round;
    bool succeeded = journal_field(&run->job->journal, FIELD_VERDICT) == VERDICT_SUCCESS;
    return !run->outputs->lacks_nodes && run->job->role != ROLE_ALONE &&
           !run->delivery->has_torn_files && !run->delivery->sends_only_logs &&
           !run->delivery->replaces_nothing &&
           (run->decided.has_files || succeeded || round->script_runs);
}

static int find_extra(struct rule_run *run, struct error *error)
{
    const struct step_result *decided = &run->decided;
    size_t rule = run->delivery->rule;
    bool succeeded = journal_field(&run->job->journal, FIELD_VERDICT) == VERDICT_SUCCESS;
    if (rule_deletion(run->route->rule) != DELETE_ALL || !decided->is_tree ||
        !(decided->has_files || succeeded))
        return 0;
    run->has_looked_for_extra = true;
    struct u64_map keys = output_set_keys(run->outputs);
    int result = delete_find_extra(&run->outputs->round, rule, &keys, &run->extra, error);
    u64_map_free(&keys);
    return result;
}

static int remove_files(struct rule_run *run, bool first, struct error *error)
{
    const struct decision *decision = &run->decided.decision;
    size_t rule = run->delivery->rule;
    const struct strings *extra = first ? &run->extra.in_the_way : &run->extra.others;
    /* What the listing has found includes what the script removed. */
    uint64_t listed = 0;
    struct step_result result = {0};
    if ((first ? decision->early_removals : decision->removals) > 0)
        output_set_step(run->outputs,
                        (struct step){first ? REQUEST_REMOVE_FIRST : REQUEST_REMOVE, .rule = rule},
                        &result);
    decision_free(&result.decision);
    *error = result.transfer.error;
    int outcome = result.transfer.failed ? -1 : delete_extra(run->job, rule, extra, &listed, error);
    run->removed += MAX(result.removed, listed);
    return outcome;
}

static void send_files(struct rule_run *run, struct transfer *transfer)
{
    const struct rule_delivery *delivery = run->delivery;
    struct step step = {REQUEST_SEND, .rule = delivery->rule,
                        .restraint = delivery->sends_only_logs ? SEND_LOGS
                                     : delivery->has_torn_files || delivery->replaces_nothing
                                         ? SEND_NEW_AND_GROWN
                                         : SEND_ALL};
    struct step_result result;
    output_set_step(run->outputs, step, &result);
    decision_free(&result.decision);
    *transfer = result.transfer;
    if (transfer->failed)
        transfer->absent = false;
    else if (transfer->absent && run->job->fanout)
        error_append(&transfer->error, ", on every node");
}

/* A failure that is not the sending's own is returned. */
static int carry_out(struct rule_run *run, struct transfer *transfer, struct error *error)
{
    struct rule_delivery *delivery = run->delivery;
    const struct decision *decision = &run->decided.decision;
    bool is_required = !delivery->may_be_absent && !rule_option(run->route->rule, OPTION_OPTIONAL);
    output_set_step(run->outputs, (struct step){REQUEST_DECIDE, .rule = delivery->rule},
                    &run->decided);
    *error = run->decided.transfer.error;
    if (!output_set_may_go_on(run->outputs, &run->decided.transfer))
        return -1;
    if (!run->decided.transfer.failed && is_missing(run, error)) {
        transfer->absent = true;
        return is_required ? -1 : 0;
    }

    /* A required output that is absent fails in the sending, and nothing of it is removed. */
    bool is_absent = !run->decided.has_files && !run->decided.is_tree;
    delivery->has_torn_files = decision->torn.count > 0;
    if (decision->undecided.count > 0 && !(is_absent && is_required) && !delivery->has_torn_files &&
        !delivery->sends_only_logs && !delivery->replaces_nothing)
        return ask_about_removed(run, error);
    bool removes =
        is_safe_to_remove(run) && !run->decided.transfer.failed && !(is_absent && is_required);
    if (removes && (find_extra(run, error) < 0 || remove_files(run, true, error) < 0))
        return -1;

    send_files(run, transfer);
    *error = transfer->error;
    if (transfer->failed || (transfer->absent && is_required))
        return -1;
    if (delivery->has_torn_files)
        return refuse_torn(run, error);
    mention_left(run);
    run->has_removals_left = removes;
    return 0;
}

/* A new user's commonest mistake: the script wrote its output where it started. */
static void point_to_stray(const struct job_identity *identity, const struct job_plan *plan,
                           const struct route *route)
{
    const char *relative = path_below(identity->stage_dir, route->source.path);
    AUTO_FREE char *stray = relative && *relative ? path_join(identity->work_dir, relative) : NULL;
    if (stray && !plan->expanded.chdir && access(stray, F_OK) == 0)
        message("%s exists, but outputs are taken from $STAGE_DIR; write it there, or add "
                "--stage-chdir",
                stray);
}

int rule_delivery_send(const struct output_set *outputs, struct rule_delivery *delivery,
                       struct error *error)
{
    struct job *job = outputs->round.job;
    const struct route *route = &job->plan.routes[delivery->rule];
    struct rule_run *run = delivery->run = memory_new(sizeof(*run));
    *run = (struct rule_run){outputs, job, route, delivery, .transfer = {route}};
    int result = carry_out(run, &run->transfer, error);
    run->transfer.failed = result < 0;
    run->transfer.error = *error;
    delivery->is_absent = run->transfer.absent;
    return result;
}

int rule_delivery_end(struct rule_delivery *delivery, bool may_remove, struct error *error)
{
    AUTO_FREE struct rule_run *run = delivery->run;
    struct transfer *transfer = &run->transfer;
    int result = may_remove && run->has_removals_left ? remove_files(run, false, error) : 0;
    if (result == 0 && may_remove && run->has_looked_for_extra && run->has_removals_left)
        result = spool_notes_delete_all(run->route->rule, error);
    if (result < 0) {
        transfer->failed = true;
        transfer->error = *error;
    }
    transfer->tally.removed = run->removed;
    /* A push that the script's end cut short goes on in stage-out. */
    bool is_cut_short = run->outputs->round.is_background && transfer->failed &&
                        transfer->error.kind == ERROR_CANCELLED;
    (delivery->is_quiet || is_cut_short ? log_transfer_quietly : log_transfer)(run->job, transfer);
    if (transfer->failed && transfer->absent)
        point_to_stray(&run->job->identity, &run->job->plan, run->route);
    decision_free(&run->decided.decision);
    strings_free(&run->extra.in_the_way);
    strings_free(&run->extra.others);
    delivery->run = NULL;
    return result;
}
