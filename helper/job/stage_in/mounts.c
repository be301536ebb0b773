#include "job/stage_in/mounts.h"

#include "common/clock.h"
#include "common/io.h"
#include "common/message.h"
#include "common/path.h"
#include "common/plugin_protocol.h"
#include "fs/mkdirs.h"
#include "job/nodes/leader.h"
#include "job/state/log.h"
#include "job/state/mount_record.h"
#include "plan/checks/mount_clashes.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

static bool is_mount(const struct job *job, size_t rule)
{
    return rule_option(&job->plan.expanded.rules[rule], OPTION_MOUNT);
}

int mounts_begin(struct mounts *mounts, struct error *error)
{
    struct job *job = mounts->job;
    if (!plan_has_option(&job->plan.expanded, OPTION_MOUNT))
        return 0;
    mount_daemon_free(&mounts->daemon);
    return control_start(mounts->control, job->identity.directory, NULL, NULL, error) < 0
               ? -1
               : mount_daemon_start(&mounts->daemon, job, error);
}

static int make_point(const struct job *job, const char *point, bool is_file, struct error *error)
{
    const char *name = path_below(job->identity.stage_dir, point);
    if (!*name)
        return error_set(error, MOUNT_NEEDS_NAME);
    AUTO_FREE char *parent = path_parent(point);
    AUTO_FREE char *resolved = path_resolve(parent, NULL);
    AUTO_FREE char *stage_dir = path_resolve(job->identity.stage_dir, NULL);
    if (!path_below(stage_dir, resolved))
        return error_set(error, "cannot mount at %s: a link leads out of $STAGE_DIR", name);
    struct mkdirs directories;
    mkdirs_init(&directories);
    mkdirs_trust(&directories, job->identity.stage_dir);
    int result = mkdirs_ensure(&directories, parent, error);
    mkdirs_free(&directories);
    rmdir(point);
    if (result < 0 || (is_file ? mknod(point, S_IFREG | S_IRWXU, 0) : mkdir(point, S_IRWXU)) == 0)
        return result;
    if (errno == EEXIST)
        return error_set(error,
                         "cannot mount at %s: another input has put files there; leave them "
                         "out with exclude=, or choose another to=",
                         name);
    return error_system(error, "cannot mount at %s", name);
}

static int place(struct mounts *mounts, size_t rule, char **point, struct route_mounts *made,
                 struct error *error)
{
    struct job *job = mounts->job;
    const struct route *route = &job->plan.routes[rule];
    struct mount_report *report = &mounts->daemon.reports[rule];
    text_replace(point, report->is_file ? route_file_target(route) : text_copy(route->target.path));
    const char *name = path_below(job->identity.stage_dir, *point);
    for (size_t other = 0; *name && other < job->plan.count; other++)
        if (other != rule && mount_clashes_check(*point, &job->plan.routes[other], error) < 0)
            return -1;
    if (make_point(job, *point, report->is_file, error) < 0)
        return -1;
    text_fit(report->point, sizeof(report->point), *point);
    strings_add(&made->points, name);
    strings_add(&made->originals, route->source.scheme == SCHEME_FILE ? route->source.path : "");
    return mount_record_save(&job->identity, made, error);
}

static int await_step(struct mounts *mounts, struct transfer *transfers, struct error *error)
{
    if (mount_daemon_await(&mounts->daemon, mounts->job, error) < 0)
        return -1;
    for (size_t i = 0; i < mounts->daemon.count; i++) {
        const struct transfer *reported = &mounts->daemon.reports[i].transfer;
        transfers[i].absent |= reported->absent;
        if (reported->failed) {
            leader_fail_transfer(&transfers[i], &reported->error);
            *error = reported->error;
            return -1;
        }
    }
    return 0;
}

int mounts_attach(struct mounts *mounts, struct transfer *transfers, char **points,
                  struct error *error)
{
    struct job *job = mounts->job;
    if (!mounts->daemon.pid)
        return 0;
    struct route_mounts made = {0};
    int result = await_step(mounts, transfers, error);
    for (size_t i = 0; result == 0 && i < job->plan.count; i++)
        if (is_mount(job, i) && !transfers[i].absent &&
            (result = place(mounts, i, &points[i], &made, error)) < 0)
            leader_fail_transfer(&transfers[i], error);
    route_mounts_free(&made);
    mount_record_apply(&job->identity, job->plan.routes, job->plan.count);
    if (result == 0) {
        mount_daemon_mount(&mounts->daemon);
        result = await_step(mounts, transfers, error);
    }
    /* The kernel keeps the answer, so that a look at the point never waits for the daemon again. */
    struct stat status;
    for (size_t i = 0; result == 0 && i < job->plan.count; i++)
        if (is_mount(job, i) && !transfers[i].absent && stat(points[i], &status) < 0)
            result = error_system(error, "cannot mount at %s", points[i]);
    /* It is not scratch that others hold. */
    if (result < 0 && error->kind == ERROR_NO_SPACE)
        error->kind = ERROR_FAILED;
    return result;
}

/* Root kills it with a script that fills scratch. The job fails for that, and says so. */
static bool was_stopped_with_script(const struct job *job)
{
    AUTO_FREE char *trace = job_path(&job->identity, JOB_STOP_TRACE);
    return access(trace, F_OK) == 0;
}

void mounts_detach(struct mounts *mounts)
{
    struct job *job = mounts->job;
    struct error error;
    error_set(&error, MOUNT_DAEMON " was killed, so reads may have failed");
    bool has_died = !mount_daemon_stop(&mounts->daemon) && !was_stopped_with_script(job);
    for (size_t i = 0; has_died && i < mounts->daemon.count; i++)
        if (is_mount(job, i))
            leader_fail_transfer(&mounts->daemon.reports[i].transfer, &error);
    if (!plan_has_option(&job->plan.expanded, OPTION_MOUNT))
        return;
    mount_record_clear(&job->identity);
    mount_record_apply(&job->identity, job->plan.routes, job->plan.count);
}

struct json_object *mounts_describe(const struct mounts *mounts)
{
    struct json_object *outcomes = json_object_new_array();
    struct transfer lost = {.failed = true};
    error_set(&lost.error, "the node's agent was ended, and its mounts with it");
    for (size_t i = 0; i < mounts->job->plan.count; i++)
        json_object_array_add(
            outcomes, leader_describe_transfer(
                          i < mounts->daemon.count ? &mounts->daemon.reports[i].transfer : &lost));
    return outcomes;
}

int mounts_end(struct mounts *mounts)
{
    struct job *job = mounts->job;
    if (!mounts->daemon.pid)
        return 0;
    AUTO_JSON struct json_object *request =
        leader_new_request(&job->plan, &job->journal, REQUEST_UNMOUNT);
    struct error error;
    if (job->fanout)
        leader_request_all(job, request);
    mounts_detach(mounts);
    int result = job->fanout ? leader_wait(job, &error) : 0;
    if (result < 0)
        message("%s", error.text);
    uint64_t started = journal_field(&job->journal, FIELD_SCRIPT_STARTED);
    for (size_t rule = 0; rule < mounts->daemon.count; rule++) {
        struct transfer *transfer = &mounts->daemon.reports[rule].transfer;
        if (!is_mount(job, rule))
            continue;
        transfer->route = &job->plan.routes[rule];
        leader_merge_transfers(job, transfer, rule);
        transfer->seconds = (double)(MAX(clock_nanoseconds(), started) - started) / 1e9;
        if (!transfer->absent || transfer->failed)
            log_transfer(job, transfer);
        result = transfer->failed ? -1 : result;
    }
    return result;
}
