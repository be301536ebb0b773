/* sstage report: what jobs moved, from their audit tokens. */
#include "cli/arguments.h"
#include "cli/commands.h"
#include "cli/report/report_live.h"
#include "cli/report/report_via.h"
#include "common/audit.h"
#include "common/path.h"
#include "common/units.h"
#include "config/json.h"
#include "config/site.h"
#include "job/recovery/moved.h"
#include "slurm/via_jobs.h"

#include <inttypes.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

/* A larger array shows only the tasks that need a look. */
#define MOST_ROWS 20
#define ROW_FORMAT "%-14s %-13s %-8s %10s %-8s %10s %9s %9s%s  %s\n"
#define USER_FORMAT "%-14s %7s %7s %10s %10s %10s %9s %9s\n"

struct invocation {
    const char *job;
    struct strings selection;
    bool as_json;
    bool has_user;
};

struct user_figures {
    const char *user;
    struct figures figures;
};

/* Returns an exit status. */
static int read_arguments(char **words, struct invocation *invocation)
{
    static const struct option OPTIONS[] = {{"since", required_argument, NULL, 's'},
                                            {"until", required_argument, NULL, 'e'},
                                            {"user", required_argument, NULL, 'u'},
                                            {"json", no_argument, NULL, 'j'},
                                            {0}};
    struct arguments arguments = {words, OPTIONS};
    while (*arguments.rest) {
        int kind = arguments_next(&arguments);
        const char *for_sacct = kind == 's'   ? "starttime"
                                : kind == 'e' ? "endtime"
                                : kind == 'u' ? "user"
                                              : NULL;
        invocation->has_user |= kind == 'u';
        if (for_sacct)
            strings_take(&invocation->selection,
                         text_format("--%s=%s", for_sacct, arguments.value));
        else if (kind == 'j')
            invocation->as_json = true;
        else if (!invocation->job && text_made_of(arguments.word, DIGITS "_"))
            invocation->job = arguments.word;
        else
            return arguments_refuse(&arguments, kind, "report");
    }
    if (!invocation->job == !invocation->selection.count)
        return command_misused("report", "give either a job id, or a time or a user");
    return EXIT_SUCCESS;
}

static double staging_seconds(const struct figures *figures)
{
    return figures->seconds[0] + figures->seconds[1];
}

/* Without the plugin, jobs of --via have only their states and times. */
static bool has_figures(const struct figures *figures)
{
    return figures->tokens > 0 || figures->via_jobs == 0;
}

static char *kept_field(const struct past_job *job)
{
    const char *token = past_job_computing(job)->token;
    return token ? audit_field(token, "kept") : NULL;
}

static bool needs_a_look(const struct past_job *job)
{
    AUTO_FREE char *kept = kept_field(job);
    return past_job_failed(job) || kept;
}

static bool is_of_job(const char *directory, const struct past_job *job)
{
    const char *name = path_name(directory);
    const char *id = past_job_computing(job)->id;
    return text_starts(name, id) && name[strlen(id)] == '.';
}

/*
 * No token follows when outputs that have left their nodes are recovered or discarded. Only their
 * owner can be sure to see them.
 */
static bool is_gone(const struct past_job *job, const struct strings *moved)
{
    AUTO_FREE char *kept = kept_field(job);
    if (!text_equal(kept, AUDIT_IN_RESCUE_DIR) && !text_equal(kept, AUDIT_IN_WORK_DIR))
        return false;
    for (size_t i = 0; i < moved->count; i++)
        if (is_of_job(moved->items[i], job))
            return false;
    const struct passwd *user = getpwuid(getuid());
    return user && text_equal(user->pw_name, job->user);
}

/* The token does not learn of every move: only the job's first node can change it. */
static char *describe_kept(const struct past_job *job, const struct strings *moved)
{
    AUTO_FREE char *kept = kept_field(job);
    if (!kept || is_gone(job, moved))
        return text_copy(kept ? "not found" : "-");
    AUTO_STRINGS struct strings named = {0};
    AUTO_STRINGS struct strings places = {0};
    strings_split(&named, kept, "+");
    for (size_t i = 0; i < named.count; i++) {
        AUTO_FREE char *end = text_format(".%s", named.items[i]);
        const char *place = named.items[i];
        for (size_t j = 0; j < moved->count; j++)
            if (is_of_job(moved->items[j], job) && text_ends(moved->items[j], end))
                place = strstr(moved->items[j], "/" SELECTION_KEPT_PREFIX) ? AUDIT_IN_WORK_DIR
                                                                           : AUDIT_IN_RESCUE_DIR;
        if (!strings_contain(&places, place))
            strings_add(&places, place);
    }
    return strings_join(&places, "+");
}

static void find_moved(const char *job, struct strings *moved)
{
    struct settings settings;
    struct error ignored;
    AUTO_STRINGS struct strings work_dirs = {0};
    site_load_settings(&settings, &ignored);
    moved_find_work_dirs(job, &work_dirs);
    moved_find(job, &settings, &work_dirs, moved);
    settings_free(&settings);
}

static void print_jobs(const struct accounting *accounting, const struct strings *moved)
{
    size_t rows = 0;
    for (size_t i = 0; i < accounting->count; i++) {
        const struct past_job *job = &accounting->jobs[i];
        if ((accounting->count > MOST_ROWS && !needs_a_look(job)) || rows++ >= MOST_ROWS)
            continue;
        if (rows == 1)
            printf(ROW_FORMAT, "JOB", "STATE", "IN", "", "OUT", "", "STAGING", "SCRIPT",
                   job->is_via ? REPORT_VIA_HEADINGS : "", "KEPT ON");
        struct figures figures = {0};
        figures_add(&figures, job);
        AUTO_FREE char *in = past_job_outcome(past_job_computing(job), "in");
        AUTO_FREE char *out = past_job_outcome(past_job_computing(job), "out");
        AUTO_FREE char *kept = describe_kept(job, moved);
        AUTO_FREE char *via = report_via_cells(&figures);
        bool shows = has_figures(&figures);
        printf(ROW_FORMAT, job->id, job->state,
               FIRST_OF(in, via_jobs_was_skipped(job) ? "skipped" : "-"),
               shows ? units_size(figures.bytes[0]).text : "-", FIRST_OF(out, "-"),
               shows ? units_size(figures.bytes[1]).text : "-",
               shows ? units_span(staging_seconds(&figures)).text : "-",
               units_span(figures.script_seconds).text, via, kept);
    }
    if (rows > MOST_ROWS)
        printf("... and %zu more; --json lists all\n", rows - MOST_ROWS);
}

static void print_figures(const struct figures *total)
{
    for (size_t i = 0; i < COUNT_OF(total->files); i++) {
        printf("%-5s%s, %s", i ? "out" : "in", units_files(total->files[i]).text,
               units_size(total->bytes[i]).text);
        uint64_t untimed = MIN(total->untimed_bytes[i], total->bytes[i]);
        uint64_t timed = total->bytes[i] - untimed;
        if (total->seconds[i] > 0 && untimed > 0 && timed > 0)
            printf(", of which %s", units_size(timed).text);
        if (total->seconds[i] > 0 && (untimed == 0 || timed > 0))
            printf(" in %s (%s/s per job)", units_span(total->seconds[i]).text,
                   units_size((uint64_t)((double)timed / total->seconds[i])).text);
        if (i == 0 && total->cache_bytes > 0)
            printf("; the cache saved %s", units_size(total->cache_bytes).text);
        putchar('\n');
    }
    double staging = staging_seconds(total);
    printf("time %s staging, %s computing (%.0f%% staging)\n", units_span(staging).text,
           units_span(total->script_seconds).text,
           100 * staging / MAX(staging + total->script_seconds, 1e-9));
}

static void print_totals(const struct figures *total)
{
    printf("\n%" PRIu64 " job%s, %" PRIu64 " failed\n", total->jobs, total->jobs == 1 ? "" : "s",
           total->failed);
    if (has_figures(total))
        print_figures(total);
    if (total->via_jobs > 0)
        printf("via  %s fetching, %s delivering\n", units_span(total->via_seconds[0]).text,
               units_span(total->via_seconds[1]).text);
}

static void print_users(const struct user_figures *users, size_t count)
{
    printf(USER_FORMAT, "USER", "JOBS", "FAILED", "IN", "OUT", "CACHED", "STAGING", "SCRIPT");
    for (size_t i = 0; i < count; i++) {
        const struct figures *figures = &users[i].figures;
        AUTO_FREE char *jobs = text_format("%" PRIu64, figures->jobs);
        AUTO_FREE char *failed = text_format("%" PRIu64, figures->failed);
        printf(USER_FORMAT, users[i].user, jobs, failed, units_size(figures->bytes[0]).text,
               units_size(figures->bytes[1]).text, units_size(figures->cache_bytes).text,
               units_span(staging_seconds(figures)).text, units_span(figures->script_seconds).text);
    }
}

static void set_seconds(struct json_object *json, const char *key, double seconds)
{
    AUTO_FREE char *text = text_format("%.1f", seconds);
    json_object_object_add(json, key, json_object_new_double_s(seconds, text));
}

static struct json_object *figures_to_json(const struct figures *figures, bool of_many)
{
    struct json_object *json = json_object_new_object();
    if (of_many) {
        json_set_number(json, "jobs", figures->jobs);
        json_set_number(json, "failed", figures->failed);
    }
    json_set_number(json, "in_files", figures->files[0]);
    json_set_number(json, "in_bytes", figures->bytes[0]);
    set_seconds(json, "in_secs", figures->seconds[0]);
    json_set_number(json, "out_files", figures->files[1]);
    json_set_number(json, "out_bytes", figures->bytes[1]);
    set_seconds(json, "out_secs", figures->seconds[1]);
    set_seconds(json, "script_secs", figures->script_seconds);
    json_set_number(json, "cache_bytes", figures->cache_bytes);
    if (figures->via_jobs > 0) {
        set_seconds(json, "fetch_secs", figures->via_seconds[0]);
        set_seconds(json, "deliver_secs", figures->via_seconds[1]);
    }
    return json;
}

static struct json_object *job_to_json(const struct past_job *job, const struct strings *moved,
                                       const char *spool)
{
    static const char *const KEYS[] = {"kept", "from", "to"};
    struct figures figures = {0};
    figures_add(&figures, job);
    struct json_object *json = figures_to_json(&figures, false);
    json_set_text(json, "id", job->id);
    json_set_text(json, "user", job->user);
    json_set_text(json, "state", job->state);
    AUTO_FREE char *in = past_job_outcome(past_job_computing(job), "in");
    AUTO_FREE char *out = past_job_outcome(past_job_computing(job), "out");
    json_set_text(json, "in", in);
    json_set_text(json, "out", out);
    report_live_describe(job, json);
    report_via_describe(job, spool, json);
    const char *token = past_job_computing(job)->token;
    for (size_t i = 0; token && i < COUNT_OF(KEYS); i++) {
        AUTO_FREE char *value = audit_field(token, KEYS[i]);
        json_set_text(json, KEYS[i], value);
    }
    AUTO_STRINGS struct strings own = {0};
    for (size_t i = 0; i < moved->count; i++)
        if (is_of_job(moved->items[i], job))
            strings_add(&own, moved->items[i]);
    if (own.count > 0)
        json_set_strings(json, "moved", &own);
    return json;
}

static void print_how_to_recover(const struct accounting *accounting, const struct strings *moved,
                                 const char *id)
{
    bool any_kept = false;
    bool any_unfinished = false;
    for (size_t i = 0; i < accounting->count; i++) {
        const struct past_job *job = &accounting->jobs[i];
        AUTO_FREE char *kept = kept_field(job);
        AUTO_FREE char *out = past_job_outcome(past_job_computing(job), "out");
        bool keeps = kept && !is_gone(job, moved);
        any_kept |= keeps;
        any_unfinished |= keeps && text_equal(out, "failed");
    }
    /* The log cannot say this if it shares a full file system with the destination. */
    if (any_unfinished)
        printf("a stage-out failed; if the log does not say why, its file system may be full\n"
               "to finish the stage-out: sstage recover %s\n",
               id);
    if (any_kept)
        printf("to get what was kept: sstage recover %s [--to=DEST]\n", id);
}

/* With --via, the id of one of the jobs, for the same tasks as the user asked about. */
static char *id_of(const char *id, const struct invocation *invocation)
{
    return text_format("%.*s%s", (int)strcspn(id, "_"), id, strchrnul(invocation->job, '_'));
}

static void report_job(const struct accounting *accounting, const struct invocation *invocation)
{
    struct figures total = {0};
    bool any_kept = false;
    for (size_t i = 0; i < accounting->count; i++) {
        figures_add(&total, &accounting->jobs[i]);
        AUTO_FREE char *kept = kept_field(&accounting->jobs[i]);
        any_kept |= kept != NULL;
    }
    const struct past_job *first = &accounting->jobs[0];
    AUTO_FREE char *shown_id = id_of(first->id, invocation);
    AUTO_FREE char *keeper =
        first->is_via ? id_of(via_jobs_user_job(first), invocation) : text_copy(invocation->job);
    AUTO_STRINGS struct strings moved = {0};
    if (any_kept)
        find_moved(keeper, &moved);
    AUTO_FREE char *spool = report_via_find_spool(accounting);
    AUTO_FREE char *failed = accounting_failed_tasks(accounting);
    if (!invocation->as_json) {
        print_jobs(accounting, &moved);
        report_via_print_failures(accounting, MOST_ROWS);
        report_live_print(accounting, MOST_ROWS);
        print_totals(&total);
        if (*failed)
            printf("to run the failed tasks again: --array=%s\n", failed);
        for (size_t i = 0; i < MIN(moved.count, MOST_ROWS); i++) {
            AUTO_FREE char *shown = text_printable(moved.items[i]);
            printf("moved to %s/data\n", shown);
        }
        print_how_to_recover(accounting, &moved, keeper);
        report_via_print_recovery(accounting, spool, shown_id);
        return;
    }
    AUTO_JSON struct json_object *json = json_object_new_object();
    struct json_object *jobs = json_object_new_array();
    json_object_object_add(json, "total", figures_to_json(&total, true));
    json_set_text(json, "failed_tasks", failed);
    json_object_object_add(json, "jobs", jobs);
    for (size_t i = 0; i < accounting->count; i++)
        json_object_array_add(jobs, job_to_json(&accounting->jobs[i], &moved, spool));
    puts(json_line(json));
}

static int by_user(const void *left, const void *right)
{
    return strcmp(((const struct past_job *)left)->user, ((const struct past_job *)right)->user);
}

static void report_users(struct accounting *accounting, const struct invocation *invocation)
{
    AUTO_FREE struct user_figures *users = NULL;
    size_t count = 0;
    struct figures total = {0};
    if (accounting->count > 0)
        qsort(accounting->jobs, accounting->count, sizeof(struct past_job), by_user);
    for (size_t i = 0; i < accounting->count; i++) {
        const struct past_job *job = &accounting->jobs[i];
        if (!job->token && !job->compute)
            continue;
        if (count == 0 || !text_equal(users[count - 1].user, job->user))
            ARRAY_APPEND(users, count)->user = job->user;
        figures_add(&users[count - 1].figures, job);
        figures_add(&total, job);
    }
    if (!invocation->as_json) {
        print_users(users, count);
        print_totals(&total);
        return;
    }
    AUTO_JSON struct json_object *json = json_object_new_object();
    struct json_object *each = json_object_new_object();
    json_object_object_add(json, "total", figures_to_json(&total, true));
    json_object_object_add(json, "users", each);
    for (size_t i = 0; i < count; i++)
        json_object_object_add(each, users[i].user, figures_to_json(&users[i].figures, true));
    puts(json_line(json));
}

int command_report(int count, char **words)
{
    (void)count;
    struct invocation invocation = {0};
    if (read_arguments(words, &invocation) != EXIT_SUCCESS) {
        strings_free(&invocation.selection);
        return EXIT_USAGE;
    }
    if (invocation.job)
        strings_take(&invocation.selection, text_format("--jobs=%s", invocation.job));
    else if (!invocation.has_user)
        strings_add(&invocation.selection, "--allusers");
    struct accounting accounting;
    struct error error;
    int result = accounting_load(&accounting, &invocation.selection, invocation.job, &error);
    if (result == 0)
        via_jobs_join(&accounting, invocation.job);
    if (result == 0 && invocation.job)
        report_job(&accounting, &invocation);
    else if (result == 0)
        report_users(&accounting, &invocation);
    accounting_free(&accounting);
    strings_free(&invocation.selection);
    return result < 0 ? command_fail(EXIT_FAILURE, &error) : EXIT_SUCCESS;
}
