/*
 * What the plugin runs as a job's user once the job is over. Requests to root go to stdout.
 *   sstage unmount DIRECTORY                   detaches the mounts that a killed agent left
 *   sstage epilog DIRECTORY SECONDS,[TIMING]   rescues; the deposited secrets come on stdin
 *   sstage tidy DIRECTORY [expired]            removes all that is not kept, or everything
 *   sstage tidy DIRECTORY move|discard         frees the node of what is kept
 */
#include "cli/commands.h"
#include "common/clock.h"
#include "common/io.h"
#include "common/mount_points.h"
#include "common/plugin_protocol.h"
#include "common/process.h"
#include "common/space/kept_protocol.h"
#include "job/recovery/close_attempt.h"
#include "job/recovery/rescue_dir.h"
#include "job/recovery/resume.h"
#include "job/recovery/watched.h"
#include "job/retention/kept_size.h"
#include "job/retention/retention.h"
#include "job/retention/undeclared.h"
#include "job/services/epilog_credentials.h"
#include "job/state/job_file.h"
#include "job/state/log.h"
#include "rpc/control_socket.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* With a rescue-dir, this share of the time is left for moving what could not be delivered. */
#define SHARE_FOR_MOVING 0.33
#define LOG_TIMEOUT_SECONDS 5
/* The sync of a large file shows no progress, so a move gets this many of stall-timeout=. */
#define STALLS_IN_A_MOVE 10
/* An eviction has a job's journal for a moment. */
#define LOCK_TIMEOUT 10.0
#define LOCK_POLL_INTERVAL 0.1

static void ask_root(char request, const char *text)
{
    printf("%c%s\n", request, text);
    fflush(stdout);
}

static void tell_syslog(const char *text)
{
    AUTO_FREE char *shown = text_printable(text);
    ask_root(REQUEST_LOG, shown);
}

static void interrupt(int number)
{
    (void)number;
}

static void append_to_job_log(const struct job_identity *identity)
{
    /* Without SA_RESTART, the alarm gets us past a file system that hangs, if it lets us. */
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = interrupt}, NULL);
    alarm(LOG_TIMEOUT_SECONDS);
    AUTO_CLOSE int log =
        identity->logs.count == 0
            ? -1
            : open(identity->logs.items[0], O_WRONLY | O_APPEND | O_NONBLOCK | O_CLOEXEC);
    alarm(0);
    dup2(log, STDERR_FILENO);
}

static int take_over(struct job *job, const char *directory, struct error *error)
{
    process_settle_user_command();
    signal(SIGPIPE, SIG_IGN);
    job_init(job);
    job->host.ask_root = ask_root;
    if (job_file_open(job, directory, error) < 0)
        return -1;
    /* Left by a killed agent, it would tell `sstage recover` that the script still runs. */
    AUTO_FREE char *socket = job_path(&job->identity, JOB_SOCKET);
    unlink(socket);
    return 0;
}

int command_unmount(int count, char **words)
{
    process_settle_user_command();
    if (count != 1)
        return EXIT_USAGE;
    if (mount_points_detach(words[0]))
        return EXIT_SUCCESS;
    tell_syslog("a mount could not be detached");
    return EXIT_FAILURE;
}

int command_epilog(int count, char **words)
{
    double started = clock_monotonic();
    double seconds;
    char *word = count == 2 ? words[1] : NULL;
    if (!word || !units_parse_duration(strsep(&word, ","), 1, &seconds))
        return EXIT_USAGE;
    enum timing timing = text_equal(word, EPILOG_IN_TIME) ? TIMING_IN_TIME
                         : text_equal(word, EPILOG_LATE)  ? TIMING_LATE
                                                          : TIMING_UNKNOWN;
    struct job job;
    struct error error;
    int status = take_over(&job, words[0], &error) < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
    const struct journal *journal = &job.journal;
    bool moves = job.plan.settings.text[SETTING_RESCUE_DIR] != NULL;
    if (status == EXIT_SUCCESS &&
        (!journal_field(journal, FIELD_CLOSED) || (moves && journal_field(journal, FIELD_KEEP)))) {
        AUTO_BUFFER struct buffer deposit = {0};
        io_read_all(STDIN_FILENO, REQUEST_SIZE_LIMIT, &deposit);
        epilog_credentials_restore(&job, buffer_text(&deposit));
        append_to_job_log(&job.identity);
        if (rescue_deliver(&job, started + seconds * (moves ? 1 - SHARE_FOR_MOVING : 1), timing))
            rescue_move(&job, started + seconds);
        else
            status = EXIT_EPILOG_WRITE_ONLY;
    }
    job_free(&job);
    return status;
}

static int tidy_job(struct job *job, bool expired, struct error *error)
{
    const struct journal *journal = &job->journal;
    retention_drop_blocks(job);
    AUTO_FREE char *place =
        retention_is_in_rescue_dir(job) ? rescue_dir_place(&job->identity, &job->plan) : NULL;
    if (expired)
        return (place && job_file_remove_directory(place, error) < 0) ||
                       job_file_remove_directory(job->identity.directory, error) < 0
                   ? EXIT_FAILURE
                   : EXIT_SUCCESS;
    if (journal_field(journal, FIELD_CLOSED)) {
        log_token(job);
    } else {
        append_to_job_log(&job->identity);
        rescue_close(job);
    }
    if (!retention_has_declared(&job->journal) && !journal_field(journal, FIELD_UNDECLARED_KEPT) &&
        !place)
        return job_file_remove_directory(job->identity.directory, error) < 0 ? EXIT_FAILURE
                                                                             : EXIT_SUCCESS;
    undeclared_settle(job);
    kept_size_note(job);
    close_attempt_sync(&job->journal);
    return EXIT_TIDY_KEPT;
}

static int move_and_tidy(struct job *job)
{
    struct error error;
    AUTO_FREE char *place = rescue_dir_place(&job->identity, &job->plan);
    int moved = rescue_dir_give_way(job, &error);
    if (moved > 0) {
        AUTO_FREE char *line = text_format("kept outputs moved to %s", place);
        tell_syslog(line);
    }
    int status = moved < 0 ? EXIT_FAILURE : tidy_job(job, false, &error);
    if (status == EXIT_FAILURE)
        tell_syslog(error.text);
    if (moved != 0)
        append_to_job_log(&job->identity);
    if (moved > 0)
        rescue_dir_tell(job);
    if (moved < 0)
        rescue_dir_tell_failure(job, &error);
    return status;
}

static int give_way(struct job *job)
{
    struct error error;
    int status = watched_run(job, move_and_tidy,
                             STALLS_IN_A_MOVE * job->plan.settings.stall_seconds, &error);
    if (status >= 0)
        return status;
    AUTO_FREE char *place = rescue_dir_place(&job->identity, &job->plan);
    error_prefix(&error, "the move to %s", place);
    tell_syslog(error.text);
    return EXIT_FAILURE;
}

static int take_over_soon(struct job *job, const char *directory, struct error *error)
{
    double deadline = clock_monotonic() + LOCK_TIMEOUT;
    while (take_over(job, directory, error) < 0) {
        if (error->kind != ERROR_TRANSIENT || clock_monotonic() > deadline)
            return -1;
        job_free(job);
        clock_sleep(LOCK_POLL_INTERVAL);
    }
    return 0;
}

int command_tidy(int count, char **words)
{
    if (count < 1)
        return EXIT_USAGE;
    bool moves = text_equal(words[1], TIDY_MOVE);
    bool discards = text_equal(words[1], TIDY_DISCARD);
    bool expired = discards || text_equal(words[1], TIDY_EXPIRED);
    struct job job;
    struct error error;
    int status;
    if ((moves || discards ? take_over_soon : take_over)(&job, words[0], &error) == 0) {
        if (moves) {
            status = give_way(&job);
            job_free(&job);
            return status;
        }
        /* What is in rescue-dir takes none of the node's space, and is left to expire. */
        if (discards && retention_is_in_rescue_dir(&job)) {
            journal_set(&job.journal, FIELD_UNDECLARED_KEPT, false);
            expired = false;
        }
        status = tidy_job(&job, expired, &error);
    } else if (error.kind == ERROR_TRANSIENT) {
        status = EXIT_FAILURE;
    } else {
        /* With no readable record, what the script may have written is kept until it expires. */
        bool had_script = rmdir(job.identity.stage_dir) < 0 && errno != ENOENT;
        status = had_script && !expired                            ? EXIT_TIDY_KEPT
                 : job_file_remove_directory(words[0], &error) < 0 ? EXIT_FAILURE
                                                                   : EXIT_SUCCESS;
    }
    if (status == EXIT_FAILURE)
        tell_syslog(error.text);
    job_free(&job);
    return status;
}
