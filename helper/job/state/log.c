#include "job/state/log.h"

#include "common/clock.h"
#include "common/message.h"
#include "common/plugin_protocol.h"

#include <inttypes.h>
#include <string.h>

static void tell_syslog(struct job *job, const struct route *route, const char *outcome)
{
    if (!job->host.ask_root)
        return;
    const struct location *remote = route_remote(route);
    AUTO_FREE char *url = location_url(remote, remote->path);
    AUTO_FREE char *shown = text_printable(url);
    AUTO_FREE char *line =
        text_format("%s %s url=%s", RULE_KIND_NAMES[route->rule->kind], outcome, shown);
    job->host.ask_root(REQUEST_LOG, line);
}

static void tell_user(struct job *job, const struct route *route, const char *outcome)
{
    struct places places = job_places(&job->identity);
    AUTO_FREE char *description = route_describe(route, &places);
    AUTO_FREE char *where = job->role == ROLE_ALONE ? text_format(" on %s", job->identity.node)
                            : job->fanout && route->rule->kind != RULE_DONE
                                ? text_format(" on %zu nodes", job->identity.nodes.count)
                                : text_copy("");
    const char *way = !route->rule->spool            ? ""
                      : route->rule->kind == RULE_IN ? ", from the spool"
                                                     : ", as far as the spool";
    message("%s %s%s%s: %s", RULE_KIND_NAMES[route->rule->kind], description, where, way, outcome);
}

void log_rule(struct job *job, const struct route *route, const char *outcome)
{
    AUTO_FREE char *state = text_format("state=%.*s", (int)strcspn(outcome, " ,:"), outcome);
    tell_user(job, route, outcome);
    tell_syslog(job, route, state);
}

static void clear_progress(struct job *job)
{
    pthread_mutex_lock(&job->token.lock);
    job->token.audit.progress = (struct audit_progress){0};
    pthread_mutex_unlock(&job->token.lock);
}

static void count_transfer(struct job *job, const struct transfer *transfer)
{
    const struct tally *tally = &transfer->tally;
    bool is_input = transfer->route->rule->kind == RULE_IN;
    clear_progress(job);
    if (rule_option(transfer->route->rule, OPTION_MOUNT))
        journal_add(&job->journal, FIELD_IN_UNTIMED, tally->bytes);
    journal_add(&job->journal, is_input ? FIELD_IN_FILES : FIELD_OUT_FILES, tally->files);
    journal_add(&job->journal, is_input ? FIELD_IN_BYTES : FIELD_OUT_BYTES, tally->bytes);
    journal_add(&job->journal, FIELD_CACHE_HITS, tally->cache_hits);
    journal_add(&job->journal, FIELD_CACHE_BYTES, tally->cache_bytes);

    const char *state = transfer->failed ? "failed" : transfer->absent ? "absent" : "ok";
    AUTO_FREE char *figures =
        text_format("state=%s files=%" PRIu64 " bytes=%" PRIu64 " secs=%.1f", state,
                    (uint64_t)tally->files, (uint64_t)tally->bytes, transfer->seconds);
    tell_syslog(job, transfer->route, figures);
}

void log_transfer(struct job *job, const struct transfer *transfer)
{
    AUTO_FREE char *outcome = NULL;
    if (transfer->failed && transfer->error.kind == ERROR_CANCELLED)
        outcome = text_format("stopped after %s", units_files(transfer->tally.files).text);
    else if (transfer->failed)
        outcome = text_format("failed: %s", transfer->error.text);
    else
        outcome = transfer->absent ? text_copy("absent, passed over") : progress_summary(transfer);
    tell_user(job, transfer->route, outcome);
    count_transfer(job, transfer);
}

void log_transfer_quietly(struct job *job, const struct transfer *transfer)
{
    if (transfer->tally.files + transfer->tally.removed > 0 ||
        (transfer->failed && transfer->error.kind != ERROR_CANCELLED))
        count_transfer(job, transfer);
}

/* A phase's fields are its state, files, bytes and time, in that order. */
static struct audit_phase read_phase(const struct journal *journal, enum field first)
{
    uint64_t state = journal_field(journal, first);
    return (struct audit_phase){state <= AUDIT_REQUEUED ? (enum audit_state)state : AUDIT_FAILED,
                                journal_field(journal, first + 1),
                                journal_field(journal, first + 2),
                                (double)journal_field(journal, first + 3) / 1000};
}

static void add_untimed(struct audit_phase *phase, uint64_t files, uint64_t bytes)
{
    phase->files += files;
    phase->bytes += bytes;
    phase->untimed_bytes += bytes;
}

static char *format_token(const struct job *job)
{
    AUTO_FREE char *nodes = job_list_nodes(&job->identity, "+");
    const struct journal *journal = &job->journal;
    struct audit audit = {.in = read_phase(journal, FIELD_IN_STATE),
                          .out = read_phase(journal, FIELD_OUT_STATE),
                          .cache_hits = journal_field(journal, FIELD_CACHE_HITS),
                          .cache_bytes = journal_field(journal, FIELD_CACHE_BYTES),
                          .from = job->token.audit.from,
                          .to = job->token.audit.to};
    audit.in.untimed_bytes = journal_field(journal, FIELD_IN_UNTIMED);
    add_untimed(&audit.out, journal_field(journal, FIELD_COPIED_OUT_FILES),
                journal_field(journal, FIELD_COPIED_OUT_BYTES));
    if (!journal_field(journal, FIELD_SCRIPT_ENDED))
        add_untimed(&audit.in, job->token.mounted.files, job->token.mounted.bytes);
    /* The final token comes from the journal alone, so that the epilog arrives at the same. */
    if (!journal_field(journal, FIELD_CLOSED)) {
        audit.progress = job->token.audit.progress;
        audit.push = job->token.audit.push;
    }
    if (journal_field(journal, FIELD_KEEP))
        audit.kept = nodes;
    /* Each node gives way alone, so the first cannot speak for the others. */
    if (audit.kept && journal_field(journal, FIELD_MOVED))
        audit.kept = job->plan.settings.text[SETTING_RESCUE_DIR] ? AUDIT_IN_RESCUE_DIR
                     : job->identity.nodes.count < 2             ? AUDIT_IN_WORK_DIR
                                                                 : nodes;
    return audit_format(&audit);
}

/* With the token's lock held, so that root gets the tokens in order. */
static void send_token(struct job *job)
{
    char *token = format_token(job);
    if (!text_equal(token, job->token.sent))
        job->host.ask_root(REQUEST_TOKEN, token);
    text_replace(&job->token.sent, token);
}

void log_token(struct job *job)
{
    if (!job->host.ask_root || !job_is_leader_node(&job->identity))
        return;
    struct audit *audit = &job->token.audit;
    pthread_mutex_lock(&job->token.lock);
    for (size_t i = 0; i < job->plan.count; i++) {
        struct strings *list =
            job->plan.expanded.rules[i].kind == RULE_IN ? &audit->from : &audit->to;
        AUTO_FREE char *name = location_public_name(route_remote(&job->plan.routes[i]));
        if (!strings_contain(list, name))
            strings_add(list, name);
    }
    send_token(job);
    pthread_mutex_unlock(&job->token.lock);
}

void log_push_ended(struct job *job, bool ok)
{
    struct audit_push *push = &job->token.audit.push;
    clear_progress(job);
    pthread_mutex_lock(&job->token.lock);
    push->state = ok ? AUDIT_OK : AUDIT_FAILED;
    if (ok)
        push->last_success = (uint64_t)clock_wall();
    if (job->token.sent)
        send_token(job);
    pthread_mutex_unlock(&job->token.lock);
}

void log_figures(struct job *job, uint64_t mounted_files, uint64_t mounted_bytes)
{
    pthread_mutex_lock(&job->token.lock);
    job->token.mounted = (struct audit_phase){.files = mounted_files, .bytes = mounted_bytes};
    if (job->token.sent)
        send_token(job);
    pthread_mutex_unlock(&job->token.lock);
}

void log_place(const struct job_identity *identity)
{
    if (identity->has_plugin)
        message("$STAGE_DIR is %s:%s; to look inside: sstage exec %s", identity->node,
                identity->stage_dir, identity->id);
}

void log_state(struct job *job, enum field phase, enum audit_state state)
{
    clear_progress(job);
    journal_set(&job->journal, phase, state);
    log_token(job);
}
