#include "engine/workers/log_writer.h"

#include "common/io.h"
#include "common/message.h"
#include "engine/workers/awake_clock.h"
#include "engine/workers/stuck_threads.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#define MOST_PENDING MIB
/* For messages before the settings have been read, or after they have gone. */
#define FALLBACK_SECONDS 30.0

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t written = PTHREAD_COND_INITIALIZER;
static const struct settings *current_settings;
static struct buffer pending;
static bool is_writing;
static double write_began;

static void *write_pending(void *unused)
{
    (void)unused;
    pthread_mutex_lock(&lock);
    while (pending.length > 0) {
        struct buffer lines = pending;
        pending = (struct buffer){0};
        write_began = awake_clock_read();
        pthread_mutex_unlock(&lock);
        io_write(STDERR_FILENO, lines.data, lines.length);
        buffer_free(&lines);
        pthread_mutex_lock(&lock);
    }
    is_writing = false;
    pthread_cond_broadcast(&written);
    pthread_mutex_unlock(&lock);
    return NULL;
}

/* A terminal or a pipe waits for its reader, who must miss nothing. */
static bool log_is_file(void)
{
    struct statx status;
    return statx(STDERR_FILENO, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_TYPE, &status) == 0 &&
           S_ISREG(status.stx_mode);
}

static bool write_line(const char *line)
{
    if (!log_is_file())
        return false;
    pthread_mutex_lock(&lock);
    if (!is_writing) {
        write_began = awake_clock_read();
        is_writing = stuck_threads_start(write_pending, NULL, false);
    }
    bool is_taken = is_writing;
    if (is_taken && pending.length < MOST_PENDING)
        buffer_add_text(&pending, line);
    double seconds = current_settings ? current_settings->stall_seconds : 0;
    while (is_writing &&
           awake_clock_read() - write_began < (seconds > 0 ? seconds : FALLBACK_SECONDS))
        awake_clock_wait(&written, &lock);
    if (is_writing)
        stuck_threads_skip_exit_handlers();
    pthread_mutex_unlock(&lock);
    return is_taken;
}

static void use_settings(const struct settings *settings)
{
    pthread_mutex_lock(&lock);
    current_settings = settings;
    pthread_mutex_unlock(&lock);
}

void log_writer_start(const struct settings *settings)
{
    use_settings(settings);
    message_write_with(write_line);
}

void log_writer_stop(void)
{
    use_settings(NULL);
}
