/*
 * A job's agents.
 *   sstage agent DIRECTORY JOB_ID ATTEMPT SCRIPT_PID SETTING...
 *       is the batch task. The plugin has forked the script's process and holds it.
 *   sstage member [--monitored] DIRECTORY [NODE]
 *       runs on each other node; `--monitored` if the plugin has given it a channel to root.
 */
#include "cli/commands.h"
#include "common/io.h"
#include "common/plugin_protocol.h"
#include "job/agent/follower_main.h"
#include "job/agent/leader_main.h"
#include "job/agent/token_ticker.h"
#include "job/state/plan_codec.h"
#include "job/state/prepare.h"
#include "job/state/work_dir.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

/* The audit token is not worth holding a finished job up for longer. */
#define FLUSH_TIMEOUT_MILLISECONDS 15000

enum {
    WORD_DIRECTORY,
    WORD_ID,
    WORD_ATTEMPT,
    WORD_SCRIPT,
    WORD_SETTINGS
};

static void ask_root(char request, const char *text)
{
    AUTO_FREE char *packet = text_format("%c%.*s", request, REQUEST_SIZE_LIMIT - 2, text);
    send(AGENT_ROOT_FD, packet, strlen(packet), MSG_NOSIGNAL);
}

/* Without an answer there is only the disk itself to say no. */
static struct space_manager_answer ask_root_for_space(struct disk_usage wanted, bool trim)
{
    AUTO_FREE char *request =
        text_format("%" PRIu64 " %" PRIu64 " %d", wanted.bytes, wanted.inodes, trim);
    char reply[128] = "1";
    ask_root(REQUEST_SPACE, request);
    TEMP_FAILURE_RETRY(recv(AGENT_ROOT_FD, reply, sizeof(reply) - 1, 0));
    char *rest = reply + 1;
    struct space_manager_answer answer = {*reply == '1'};
    answer.available.bytes = strtoull(rest, &rest, 10);
    answer.available.inodes = strtoull(rest, &rest, 10);
    answer.reserve = strtoull(rest, NULL, 10);
    return answer;
}

static int prepare(struct job *job, int count, char **words, struct error *error)
{
    AUTO_BUFFER struct buffer text = {0};
    AUTO_CLOSE int fd = AGENT_PLAN_FD;
    if (io_read_all(fd, PLAN_SIZE_LIMIT, &text) < 0)
        return error_system(error, "cannot read the plan");
    bool good = plan_codec_unpack(text.data, &job->plan.declared, error) == 0 &&
                settings_apply_site(&job->plan.settings, (size_t)count - WORD_SETTINGS,
                                    words + WORD_SETTINGS, error) == 0 &&
                job_find_nodes(&job->identity, error) == 0 &&
                work_dir_find(&job->identity, &job->plan, error) == 0 &&
                job_prepare(job, words[WORD_DIRECTORY], error) == 0;
    return good ? 0 : -1;
}

int command_agent(int count, char **words)
{
    struct error error;
    uint64_t attempt;
    uint64_t script_pid;
    if (count < WORD_SETTINGS || !text_to_number(words[WORD_ATTEMPT], &attempt) ||
        !text_to_number(words[WORD_SCRIPT], &script_pid) ||
        fcntl(AGENT_ROOT_FD, F_SETFD, FD_CLOEXEC) < 0) {
        error_set(&error, "only the plugin starts the agent");
        return command_fail(EXIT_USAGE, &error);
    }
    struct script script;
    script_adopt(&script, (pid_t)script_pid, AGENT_SCRIPT_ENV_FD);
    struct job job;
    job_init(&job);
    struct agent agent;
    agent_init(&agent, &job);
    settings_init(&job.plan.settings);
    const char *node = getenv("SLURMD_NODENAME");
    job.identity.id = text_copy(words[WORD_ID]);
    job.identity.attempt = (unsigned)attempt;
    job.identity.node = text_copy(node ? node : "unknown");
    job.identity.has_plugin = true;
    job.host.ask_root = ask_root;
    agent.space.ask_root = ask_root_for_space;

    int status;
    if (prepare(&job, count, words, &error) == 0) {
        struct alarm ticker;
        token_ticker_start(&ticker, &agent.mounts);
        status = leader_run(&agent, &script);
        alarm_stop(&ticker);
    } else {
        status = W_EXITCODE(command_fail(EXIT_STAGE_IN, &error), 0);
        ask_root(REQUEST_TOKEN, "stage{in=failed,out=skipped}");
        script_wait(&script);
    }
    ask_root(REQUEST_FLUSH, "");
    agent_free(&agent);
    job_free(&job);
    poll(&(struct pollfd){.fd = AGENT_ROOT_FD, .events = POLLIN}, 1, FLUSH_TIMEOUT_MILLISECONDS);
    return script_exit_like(status);
}

int command_follower(int count, char **words)
{
    bool monitored = text_equal(words[0], "--monitored");
    words += monitored;
    const char *node = count > 1 + monitored ? words[1] : getenv("SLURMD_NODENAME");
    struct error error;
    if (!words[0] || !node) {
        error_set(&error, "only another agent starts this one");
        return command_fail(EXIT_USAGE, &error);
    }
    /* Signals for the job's steps, such as --signal's, are not meant for us. */
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    struct job job;
    job_init(&job);
    struct agent agent;
    agent_init(&agent, &job);
    job.identity.node = text_copy(node);
    job.host.ask_root =
        monitored && fcntl(AGENT_ROOT_FD, F_SETFD, FD_CLOEXEC) == 0 ? ask_root : NULL;
    agent.space.ask_root = job.host.ask_root ? ask_root_for_space : NULL;
    int result = follower_run(&agent, words[0], &error);
    agent_free(&agent);
    job_free(&job);
    return result < 0 ? command_fail(EXIT_FAILURE, &error) : EXIT_SUCCESS;
}
