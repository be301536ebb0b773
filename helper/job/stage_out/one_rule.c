#include "job/stage_out/one_rule.h"

#include "common/message.h"
#include "common/path.h"
#include "job/nodes/leader.h"
#include "job/stage_out/delete.h"
#include "job/state/log.h"

#include <sys/param.h>
#include <unistd.h>

struct attempt {
    const struct output_union *outputs;
    struct job *job;
    const struct route *route;
    struct rule_delivery *delivery;
    struct step_result decided;
    struct extra_files extra;
    uint64_t removed;
};

static char *target_url(const struct route *route)
{
    return location_url(&route->target, route->target.path);
}

/* A directory that we made for the script, and that it left empty, is no output. */
static bool is_missing(const struct attempt *attempt, struct error *error)
{
    const struct step_result *decided = &attempt->decided;
    const struct rule *rule = attempt->route->rule;
    bool is_optional = attempt->delivery->may_be_absent || rule_option(rule, OPTION_OPTIONAL);
    /* Release 0.1 pruned the inputs of a rule that was still to be sent. */
    if (decided->has_files || !decided->is_tree || selection_is_glob(&attempt->route->selection) ||
        decided->has_removals ||
        (is_optional ? !rule_option(rule, OPTION_PACK)
                     : !decided->has_undeclared || attempt->job->identity.format == 1))
        return false;
    error_set_kind(error, ERROR_ABSENT,
                   "%s is empty, while the script wrote files that no rule declares; correct the "
                   "path, or add 'optional' if it may be empty",
                   rule->path);
    return true;
}

static int ask_about_removed(const struct attempt *attempt, struct error *error)
{
    const struct named_files *files = &attempt->decided.decision.undecided;
    AUTO_FREE char *url = target_url(attempt->route);
    AUTO_FREE char *names = named_files_list(files);
    if (!attempt->outputs->round.script_runs)
        journal_set(&attempt->job->journal, FIELD_REMOVALS_UNDECIDED,
                    attempt->decided.decision.are_in_the_way ? REMOVALS_IN_THE_WAY
                                                             : REMOVALS_MAY_STAY);
    if (attempt->decided.decision.are_in_the_way)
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

static void mention_left(const struct attempt *attempt)
{
    const struct named_files *files = &attempt->decided.decision.left;
    struct journal *journal = &attempt->job->journal;
    uint64_t key = text_hash(&attempt->delivery->rule, sizeof(size_t), TABLE_REMOVED);
    if (files->count == 0 || journal_get(journal, TABLE_KNOWN, key))
        return;
    journal_put(journal, TABLE_KNOWN, key, true);
    AUTO_FREE char *url = target_url(attempt->route);
    AUTO_FREE char *names = named_files_list(files);
    message(
        "what the script removes stays at %s (%s); the rule's option 'delete' removes it there too",
        url, names);
}

static int refuse_torn(const struct attempt *attempt, struct error *error)
{
    AUTO_FREE char *names = named_files_list(&attempt->decided.decision.torn);
    journal_set(&attempt->job->journal, FIELD_UNDELIVERABLE, true);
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
static bool may_remove(const struct attempt *attempt)
{
    const struct round *round = &attempt->outputs->round;
    bool succeeded = journal_field(&attempt->job->journal, FIELD_VERDICT) == VERDICT_SUCCESS;
    return !attempt->outputs->lacks_nodes && attempt->job->role != ROLE_ALONE &&
           !attempt->delivery->has_torn_files && !attempt->delivery->sends_only_logs &&
           (attempt->decided.has_files || succeeded || round->script_runs);
}

static int find_extra(struct attempt *attempt, struct error *error)
{
    const struct step_result *decided = &attempt->decided;
    size_t rule = attempt->delivery->rule;
    bool succeeded = journal_field(&attempt->job->journal, FIELD_VERDICT) == VERDICT_SUCCESS;
    if (rule_deletion(attempt->route->rule) != DELETE_ALL || !decided->is_tree ||
        !(decided->has_files || succeeded))
        return 0;
    struct u64_map keys = all_nodes_keys(attempt->outputs);
    int result = delete_find_extra(&attempt->outputs->round, rule, &keys, &attempt->extra, error);
    u64_map_free(&keys);
    return result;
}

static int remove_files(struct attempt *attempt, bool first, struct error *error)
{
    const struct decision *decision = &attempt->decided.decision;
    size_t rule = attempt->delivery->rule;
    const struct strings *extra = first ? &attempt->extra.in_the_way : &attempt->extra.others;
    /* What the listing has found includes what the script removed. */
    uint64_t listed = 0;
    struct step_result result = {0};
    if ((first ? decision->early_removals : decision->removals) > 0)
        all_nodes_step(attempt->outputs,
                       (struct step){first ? REQUEST_REMOVE_FIRST : REQUEST_REMOVE, .rule = rule},
                       &result);
    decision_free(&result.decision);
    *error = result.transfer.error;
    int outcome =
        result.transfer.failed ? -1 : delete_of_extra(attempt->job, rule, extra, &listed, error);
    attempt->removed += MAX(result.removed, listed);
    return outcome;
}

static void send_files(struct attempt *attempt, struct transfer *transfer)
{
    const struct rule_delivery *delivery = attempt->delivery;
    struct step step = {REQUEST_SEND, .rule = delivery->rule,
                        .restraint = delivery->sends_only_logs  ? SEND_LOGS
                                     : delivery->has_torn_files ? SEND_NEW_AND_GROWN
                                                                : SEND_ALL};
    struct step_result result;
    all_nodes_step(attempt->outputs, step, &result);
    decision_free(&result.decision);
    *transfer = result.transfer;
    if (transfer->failed)
        transfer->absent = false;
    else if (transfer->absent && attempt->job->fanout)
        error_append(&transfer->error, ", on every node");
}

/* A failure that is not the sending's own is returned. */
static int carry_out(struct attempt *attempt, struct transfer *transfer, struct error *error)
{
    struct rule_delivery *delivery = attempt->delivery;
    const struct decision *decision = &attempt->decided.decision;
    bool is_required =
        !delivery->may_be_absent && !rule_option(attempt->route->rule, OPTION_OPTIONAL);
    all_nodes_step(attempt->outputs, (struct step){REQUEST_DECIDE, .rule = delivery->rule},
                   &attempt->decided);
    *error = attempt->decided.transfer.error;
    if (!all_nodes_may_go_on(attempt->outputs, &attempt->decided.transfer))
        return -1;
    if (!attempt->decided.transfer.failed && is_missing(attempt, error)) {
        transfer->absent = true;
        return is_required ? -1 : 0;
    }

    /* A required output that is absent fails in the sending, and nothing of it is removed. */
    bool is_absent = !attempt->decided.has_files && !attempt->decided.is_tree;
    delivery->has_torn_files = decision->torn.count > 0;
    if (decision->undecided.count > 0 && !(is_absent && is_required) && !delivery->has_torn_files &&
        !delivery->sends_only_logs)
        return ask_about_removed(attempt, error);
    bool removes =
        may_remove(attempt) && !attempt->decided.transfer.failed && !(is_absent && is_required);
    if (removes && (find_extra(attempt, error) < 0 || remove_files(attempt, true, error) < 0))
        return -1;

    send_files(attempt, transfer);
    *error = transfer->error;
    if (transfer->failed || (transfer->absent && is_required))
        return -1;
    if (delivery->has_torn_files)
        return refuse_torn(attempt, error);
    mention_left(attempt);
    return removes ? remove_files(attempt, false, error) : 0;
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

int rule_delivery_run(const struct output_union *outputs, struct rule_delivery *delivery,
                      struct error *error)
{
    struct job *job = outputs->round.job;
    const struct route *route = &job->plan.routes[delivery->rule];
    struct attempt attempt = {outputs, job, route, delivery};
    struct transfer transfer = {route};
    int result = carry_out(&attempt, &transfer, error);
    transfer.failed = result < 0;
    transfer.error = *error;
    transfer.tally.removed = attempt.removed;
    delivery->is_absent = transfer.absent;
    log_transfer(job, &transfer);
    if (transfer.failed && transfer.absent)
        point_to_stray(&job->identity, &job->plan, route);
    decision_free(&attempt.decided.decision);
    strings_free(&attempt.extra.in_the_way);
    strings_free(&attempt.extra.others);
    return result;
}
