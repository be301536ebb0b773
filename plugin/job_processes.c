#include "job_processes.h"

#include "common/io.h"
#include "common/lock.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define UNUSED_UID ((uid_t)-2)
/* A process may fork between our look and its signal. */
#define MOST_ROUNDS 4

/* The first two are also the length of a step's lock. */
enum role {
    ROLE_STEPD = 1,
    ROLE_STEPD_OF_AGENT = 2,
    ROLE_AGENT,
    ROLE_SCRIPT,
};

struct process {
    pid_t pid;
    pid_t parent;
    char state;
    enum role role; /* 0 outside the job */
};

struct table {
    struct process *rows; /* by pid */
    size_t count;
};

/* A pid has at most 22 bits. */
static uint64_t lock_start(uint32_t job_id, pid_t stepd)
{
    return (uint64_t)job_id << 24 | (uint64_t)stepd << 2;
}

void job_processes_announce(int steps, uint32_t job_id, pid_t stepd, bool has_agent)
{
    lock_take(steps, lock_start(job_id, stepd), has_agent ? ROLE_STEPD_OF_AGENT : ROLE_STEPD);
}

static int by_pid(const void *left, const void *right)
{
    return ((const struct process *)left)->pid - ((const struct process *)right)->pid;
}

static char *read_proc(pid_t pid, const char *file)
{
    AUTO_FREE char *path = text_format("/proc/%d/%s", pid, file);
    AUTO_BUFFER struct buffer text = {0};
    struct error ignored;
    io_read_file(path, 64 * KIB, &text, &ignored);
    return text_copy(buffer_text(&text));
}

static void read_table(struct table *table, int steps, uint32_t job_id)
{
    AUTO_STRINGS struct strings names = {0};
    io_list_directory("/proc", &names);
    for (size_t i = 0; i < names.count; i++) {
        uint64_t pid;
        if (!text_to_number(names.items[i], &pid))
            continue;
        /* "PID (NAME) STATE PARENT ...", where the user chose NAME. */
        AUTO_FREE char *line = read_proc((pid_t)pid, "stat");
        const char *rest = strrchr(line, ')');
        if (rest && strlen(rest) > 4)
            *ARRAY_APPEND(table->rows, table->count) =
                (struct process){(pid_t)pid, (pid_t)strtol(rest + 4, NULL, 10), rest[2],
                                 (enum role)lock_find(steps, lock_start(job_id, (pid_t)pid), 1)};
    }
    if (table->rows)
        qsort(table->rows, table->count, sizeof(struct process), by_pid);
}

static void find_descendants(struct table *table)
{
    for (bool found = true; found;) {
        found = false;
        for (struct process *row = table->rows; row < table->rows + table->count; row++) {
            const struct process *parent = bsearch(&(struct process){row->parent}, table->rows,
                                                   table->count, sizeof(*row), by_pid);
            if (row->role || !parent || !parent->role)
                continue;
            row->role = parent->role == ROLE_STEPD_OF_AGENT ? ROLE_AGENT : ROLE_SCRIPT;
            found = true;
        }
    }
}

/* A signal needs the sender's real or effective uid, so neither may stay root's. The real one is
 * not the user's either, who could then signal us. */
static bool signal_as_user(const struct record *record, pid_t pid, int number)
{
    if (record->uid == (uid_t)-1 || setresuid(UNUSED_UID, record->uid, 0) < 0)
        return false;
    bool sent = kill(pid, number) == 0;
    if (setresuid(0, 0, 0) < 0)
        _exit(EXIT_FAILURE);
    return sent;
}

static struct table find(int steps, const struct record *record)
{
    struct table table = {0};
    read_table(&table, steps, record->job_id);
    find_descendants(&table);
    return table;
}

static bool was_paused(const struct job_processes *processes, pid_t pid)
{
    for (size_t i = 0; i < processes->count; i++)
        if (processes->paused[i] == pid)
            return true;
    return false;
}

void job_processes_pause(struct job_processes *processes, int steps, const struct record *record)
{
    for (int round = 0; round < MOST_ROUNDS; round++) {
        size_t before = processes->count;
        struct table table = find(steps, record);
        processes->has_script = false;
        for (const struct process *row = table.rows; row < table.rows + table.count; row++) {
            processes->has_script |= row->role == ROLE_SCRIPT;
            if (row->role == ROLE_SCRIPT && row->state != 'T' &&
                signal_as_user(record, row->pid, SIGSTOP) && !was_paused(processes, row->pid))
                *ARRAY_APPEND(processes->paused, processes->count) = row->pid;
        }
        free(table.rows);
        if (processes->count == before)
            return;
    }
}

void job_processes_kill(int steps, const struct record *record)
{
    struct table table = find(steps, record);
    for (const struct process *row = table.rows; row < table.rows + table.count; row++)
        if (row->role >= ROLE_AGENT)
            signal_as_user(record, row->pid, row->role == ROLE_AGENT ? SIGCONT : SIGKILL);
    free(table.rows);
}

void job_processes_resume(struct job_processes *processes, const struct record *record)
{
    /* Children first, so that a shell with job control finds none of them stopped. */
    while (processes->count > 0)
        signal_as_user(record, processes->paused[--processes->count], SIGCONT);
    free(processes->paused);
    processes->paused = NULL;
}
