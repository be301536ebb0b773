#include "job/state/stage_report.h"

#include "common/clock.h"
#include "common/io.h"
#include "common/message.h"
#include "common/path.h"
#include "config/json.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#define FLUSH_SIZE (64 * KIB)

/* Each follower has a file of its own, so that a large job's nodes do not queue for one lock. */
int stage_report_open(struct stage_report *report, const struct job_identity *identity,
                      const struct job_plan *plan, struct error *error)
{
    if (!plan->expanded.report || report->fd >= 0)
        return 0;
    AUTO_FREE char *path = path_absolute(identity->work_dir, plan->expanded.report);
    if (!job_is_leader_node(identity))
        text_replace(&path, text_format("%s.%s", path, identity->node));
    report->fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, DEFFILEMODE);
    return report->fd < 0 ? error_system(error, "--stage-report: cannot write %s", path) : 0;
}

/* A file system that has no locks is left to keep appends whole by itself. */
static void set_lock(int fd, short type)
{
    TEMP_FAILURE_RETRY(fcntl(fd, F_OFD_SETLKW, &(struct flock){.l_type = type}));
}

/* The tasks of an array may share the file, and NFS finds its true end only under a lock. */
static void write_lines(struct stage_report *report)
{
    if (report->lines.length > 0 && report->fd >= 0) {
        set_lock(report->fd, F_WRLCK);
        if (io_write(report->fd, report->lines.data, report->lines.length) == 0) {
            set_lock(report->fd, F_UNLCK);
        } else {
            message("--stage-report is incomplete: %s", strerror(errno));
            io_close(&report->fd);
        }
    }
    buffer_truncate(&report->lines, 0);
}

void stage_report_add(struct stage_report *report, const struct job_identity *identity,
                      const struct job_plan *plan, const struct transfer *transfer,
                      const struct entry *entry)
{
    if (!plan->expanded.report || entry->kind == ENTRY_DIRECTORY)
        return;
    const struct route *route = transfer->route;
    AUTO_FREE char *source = location_url(&route->source, entry->source);
    AUTO_FREE char *target = route_final_url(route, entry->target);
    text_replace(&source, json_valid_text(source));
    text_replace(&target, json_valid_text(target));
    AUTO_JSON struct json_object *json = json_object_new_object();
    json_set_text(json, "time", units_timestamp(clock_wall()).text);
    json_set_text(json, "job", identity->id);
    json_set_number(json, "attempt", identity->attempt);
    json_set_text(json, "node", identity->node);
    json_set_text(json, "direction", route->rule->kind == RULE_IN ? "in" : "out");
    json_set_text(json, "source", source);
    json_set_text(json, "target", target);
    json_set_number(json, "bytes", entry->size);
    json_set_flag(json, "cached", entry->from_cache);
    pthread_mutex_lock(&report->lock);
    buffer_add_format(&report->lines, "%s\n", json_line(json));
    if (report->lines.length >= FLUSH_SIZE)
        write_lines(report);
    pthread_mutex_unlock(&report->lock);
}

void stage_report_flush(struct stage_report *report)
{
    pthread_mutex_lock(&report->lock);
    write_lines(report);
    pthread_mutex_unlock(&report->lock);
}

void stage_report_close(struct stage_report *report)
{
    io_close(&report->fd);
    buffer_free(&report->lines);
}
