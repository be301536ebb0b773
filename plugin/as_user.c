#include "as_user.h"

#include "common/audit.h"
#include "common/clock.h"
#include "common/io.h"
#include "common/mount_points.h"
#include "common/plugin_protocol.h"
#include "common/process.h"
#include "system_log.h"

#include <fcntl.h>
#include <grp.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#define OUTPUT_LIMIT (8 * MIB)
#define MOST_LOG_LINES 1000
/* The helper is outside the job's limits here, and must not inherit slurmd's protection. */
#define OOM_SCORE "1000"
#define UNMOUNT_TIMEOUT 10.0
#define NO_GROUP 65534U

void as_user_environment(char *const *variables, struct strings *environment)
{
    for (; variables && *variables; variables++) {
        bool is_held = text_starts(*variables, "LD_") || text_starts(*variables, "OPENSSL_");
        strings_take(environment, text_format("%s%s", is_held ? HELD_PREFIX : "", *variables));
    }
}

static int become_user(const void *context)
{
    const struct record *record = context;
    AUTO_CLOSE int score = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
    io_write(score, OOM_SCORE, strlen(OOM_SCORE));
    /* With two different groups, exec leaves it undumpable. See process_settle_user_command(). */
    gid_t other = record->gid == NO_GROUP ? NO_GROUP - 1 : NO_GROUP;
    /* To setresuid(), -1 would mean "stay root". */
    if (record->uid == (uid_t)-1 || record->gid == (gid_t)-1 || setsid() < 0 || chdir("/") < 0 ||
        setgroups(record->group_count, record->groups) < 0 ||
        setresgid(record->gid, other, other) < 0 ||
        setresuid(record->uid, record->uid, record->uid) < 0)
        return -1;
    return 0;
}

static int drop_privileges(const void *context)
{
    return become_user(context) < 0 ? -1 : prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
}

int as_user_start(const struct record *record, const struct settings *settings,
                  const char *directory, const struct user_command *user_command,
                  struct buffer *output, struct error *error)
{
    struct command command = {
        .argv = (char *[]){settings->text[SETTING_HELPER], (char *)user_command->command,
                           (char *)directory, (char *)user_command->argument, NULL},
        .environment = (char *[]){NULL},
        .input = user_command->input,
        .deadline = user_command->deadline,
        .output_limit = OUTPUT_LIMIT,
        .prepare = user_command->needs_set_uid ? become_user : drop_privileges,
        .context = record};
    return process_run(&command, output, error);
}

int as_user_run(const struct record *record, const struct settings *settings,
                const struct user_command *user_command, char **token)
{
    AUTO_FREE char *directory = record_job_directory(settings, record->name);
    AUTO_BUFFER struct buffer output = {0};
    struct error error;
    int status = as_user_start(record, settings, directory, user_command, &output, &error);
    size_t log_lines = 0;
    for (char *rest = output.data, *request; (request = strsep(&rest, "\n"));) {
        if (*request == REQUEST_LOG && log_lines++ < MOST_LOG_LINES)
            system_log(record, request + 1);
        else if (token && *request == REQUEST_TOKEN && audit_is_token(request + 1))
            text_replace(token, text_copy(request + 1));
    }
    if (log_lines > MOST_LOG_LINES) {
        AUTO_FREE char *note = text_format("%s: %zu more lines were not logged",
                                           user_command->command, log_lines - MOST_LOG_LINES);
        system_log(record, note);
    }
    if (status < 0) {
        error_prefix(&error, "%s", user_command->command);
        system_log(record, error.text);
    }
    return status;
}

/* The user chose the mount points, so it is the user's process that names them to the kernel. */
void as_user_unmount(const struct record *record, const struct settings *settings)
{
    AUTO_FREE char *directory = record_job_directory(settings, record->name);
    AUTO_STRINGS struct strings points = {0};
    mount_points_find(directory, &points);
    struct user_command command = {"unmount", .deadline = clock_monotonic() + UNMOUNT_TIMEOUT,
                                   .needs_set_uid = true};
    if (points.count > 0)
        as_user_run(record, settings, &command, NULL);
}
