#include "job/stage_in/dry_run.h"

#include "common/path.h"

#include <stdio.h>

static void print_line(const char *kind, const char *what, const char *remark)
{
    AUTO_FREE char *shown = text_printable(what);
    printf("%-4s %s (%s)\n", kind, shown, remark);
}

static enum admission print_input(struct transfer *transfer, const struct entry *entry,
                                  struct error *error)
{
    (void)error;
    const struct job *job = transfer->context;
    AUTO_FREE char *source = location_url(&transfer->route->source, entry->source);
    AUTO_FREE char *what = text_format(
        "%s -> %s", source,
        entry->is_archive ? "its contents" : path_below(job->identity.stage_dir, entry->target));
    print_line("in", what,
               entry->kind == ENTRY_FILE   ? units_size(entry->size).text
               : entry->kind == ENTRY_LINK ? "link"
                                           : "empty directory");
    return ADMIT_MOVE;
}

static void print_rule(const struct job_identity *identity, const struct route *route,
                       const char *kind, const char *remark)
{
    struct places places = job_places(identity);
    AUTO_FREE char *what = route_describe(route, &places);
    print_line(kind, what, remark);
}

int dry_run_print(struct job *job, struct error *error)
{
    static const struct transfer_hooks HOOKS = {.admit = print_input};
    static const char *const WHEN[] = {"on success", "on failure", "always"};
    uint64_t files = 0;
    uint64_t bytes = 0;
    for (size_t i = 0; i < job->plan.count; i++) {
        struct transfer transfer = {&job->plan.routes[i], TRANSFER_LIST, &HOOKS, job,
                                    .scratch = job->identity.stage_dir};
        if (job->plan.expanded.rules[i].kind != RULE_IN)
            continue;
        if (rule_option(transfer.route->rule, OPTION_MOUNT)) {
            print_rule(&job->identity, transfer.route, "in", "mounted");
            continue;
        }
        if (engine_run(&job->engine, &transfer, 1, error) < 0)
            return -1;
        if (transfer.absent)
            print_rule(&job->identity, transfer.route, "in", "absent, optional");
        files += transfer.tally.files_found;
        bytes += transfer.tally.bytes_found;
    }
    for (size_t i = 0; i < job->plan.count; i++)
        if (job->plan.expanded.rules[i].kind == RULE_OUT)
            print_rule(&job->identity, &job->plan.routes[i], "out",
                       WHEN[rule_when(&job->plan.expanded.rules[i])]);
    if (job_marker(&job->plan))
        print_rule(&job->identity, job_marker(&job->plan), "done", "last, on success");
    printf("would stage in %s, %s\n", units_files(files).text, units_size(bytes).text);
    return 0;
}
