#include "job/snapshot/held_files.h"

#include "common/clock.h"
#include "common/io.h"
#include "common/message.h"
#include "common/path.h"
#include "common/process.h"
#include "fs/digest.h"
#include "fs/lease.h"
#include "fs/link_text.h"
#include "fs/tree.h"
#include "job/journal/fingerprint.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/sendfile.h>
#include <unistd.h>

/* In the job's directory. NUMBER is a file's bytes, and the link NUMBER.path says where it was. */
#define DIRECTORY "held"
#define PATH_SUFFIX ".path"
#define LARGEST_COPIED MIB
#define COPY_STEP (64 * MIB)
/* By default the kernel lets a writer in after 45 seconds, whatever we say. */
#define LONGEST_BREAK 40.0
#define SHARE_OF_DESCRIPTORS 4
#define TRIES 3

void held_files_init(struct held_files *files, struct job *job)
{
    *files = (struct held_files){job, PTHREAD_MUTEX_INITIALIZER, clock_nanoseconds()};
}

static char *new_name(struct held_files *files)
{
    AUTO_FREE char *directory = job_path(&files->job->identity, DIRECTORY);
    mkdir(directory, S_IRWXU);
    return text_format("%s/%016" PRIx64, directory, ++files->last_number);
}

static int copy_bytes(int from, int to, const struct stat *status, double deadline)
{
    for (off_t offset = 0; offset < status->st_size;) {
        size_t length = MIN((size_t)(status->st_size - offset), COPY_STEP);
        /* The first can share extents, but not every kernel and file system has it. */
        ssize_t count = copy_file_range(from, &offset, to, NULL, length, 0);
        if (count < 0)
            count = sendfile(to, from, &offset, length);
        if (count <= 0)
            return (int)count;
        errno = ETIME;
        if (clock_monotonic() > deadline)
            return -1;
    }
    return 0;
}

/* Returns the copy, open. It is short if the original has become so. */
static int copy_to(const char *name, int from, const struct stat *status, double deadline)
{
    int to = open(name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (to < 0 || copy_bytes(from, to, status, deadline) < 0 ||
        fchmod(to, (status->st_mode & ACCESSPERMS) | S_IRUSR) < 0 ||
        futimens(to, (struct timespec[]){status->st_atim, status->st_mtim}) < 0) {
        int cause = errno;
        io_close(&to);
        unlink(name);
        errno = cause;
    }
    return to;
}

/* An empty file takes its place, so that whoever sends it fails. */
static void give_up(struct held_file *file, const char *reason)
{
    AUTO_FREE char *path = link_text_read(file->content);
    message("the script rewrites %s, and the version being pushed cannot be set aside: %s",
            FIRST_OF(path, "an output"), reason);
    AUTO_CLOSE int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
    dup3(nothing, file->fd, O_CLOEXEC);
    if (file->name)
        unlink(file->name);
}

static void forget_lease(struct held_files *files, struct held_file *file)
{
    for (size_t i = 0; i < files->leased_count; i++)
        if (files->leased[i] == file)
            files->leased[i] = files->leased[--files->leased_count];
    file->is_leased = file->is_linked = false;
}

/* `content` names the copy before the writer goes on, so a reader of the original can tell. */
static void replace_by_copy(struct held_files *files, struct held_file *file)
{
    AUTO_CLOSE int original = fcntl(file->fd, F_DUPFD_CLOEXEC, 0);
    AUTO_FREE char *name = new_name(files);
    AUTO_CLOSE int copy = copy_to(name, file->fd, &file->status, clock_monotonic() + LONGEST_BREAK);
    if (copy < 0)
        give_up(file, strerror(errno));
    else
        dup3(copy, file->fd, O_CLOEXEC);
    if (copy >= 0 && (!file->name || rename(name, file->name) < 0))
        unlink(name);
    if (lease_release(original) < 0 && copy >= 0)
        give_up(file, "the writer did not wait for it");
    forget_lease(files, file);
}

static void *answer_breaks(void *context)
{
    struct held_files *files = context;
    sigset_t breaks;
    sigemptyset(&breaks);
    sigaddset(&breaks, LEASE_SIGNAL);
    pthread_sigmask(SIG_BLOCK, &breaks, NULL);
    files->thread_id = gettid();
    while (!files->stops) {
        sigwaitinfo(&breaks, NULL);
        pthread_mutex_lock(&files->lock);
        for (size_t i = files->leased_count; i-- > 0;)
            if (lease_is_broken(files->leased[i]->fd))
                replace_by_copy(files, files->leased[i]);
        pthread_mutex_unlock(&files->lock);
    }
    return NULL;
}

/* Fails with EAGAIN if the file is open for writing. */
static int take_lease(struct held_files *files, int fd)
{
    pthread_mutex_lock(&files->lock);
    if (!files->thread_id && pthread_create(&files->thread, NULL, answer_breaks, files) == 0)
        while (!files->thread_id)
            sched_yield();
    pthread_mutex_unlock(&files->lock);
    errno = ENOMEM;
    return files->thread_id ? lease_take(fd, files->thread_id) : -1;
}

static struct held_file *find_shared(struct held_files *files, const struct stat *status)
{
    pthread_mutex_lock(&files->lock);
    uint64_t address = u64_map_get(&files->shared, fingerprint_of(status));
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): the map holds numbers only. */
    struct held_file *file = (struct held_file *)address;
    if (file && !file->is_reliable && !file->is_leased)
        file = NULL;
    if (file)
        file->users++;
    pthread_mutex_unlock(&files->lock);
    return file;
}

static bool claim_descriptor(struct held_files *files)
{
    uint64_t most = process_raise_descriptor_limit() / SHARE_OF_DESCRIPTORS;
    pthread_mutex_lock(&files->lock);
    bool is_free = files->descriptors < most;
    files->descriptors += is_free;
    pthread_mutex_unlock(&files->lock);
    return is_free;
}

/* A second name saves the bytes if we are killed. An input needs none, and keeps its fingerprint.
 */
static void hold_open(struct held_files *files, const struct hold_request *request, int *taken,
                      struct held_file *file)
{
    int fd = file->fd = *taken;
    *taken = -1;
    file->content = text_format("/proc/self/fd/%d", fd);
    file->is_protected = file->is_leased;
    if (!request->is_owed ||
        journal_get(&files->job->journal, TABLE_INPUTS, fingerprint_of(&file->status)))
        return;
    file->name = new_name(files);
    file->is_linked = linkat(AT_FDCWD, file->content, AT_FDCWD, file->name, AT_SYMLINK_FOLLOW) == 0;
    fstat(fd, &file->status);
}

static int hold_copy(struct held_files *files, const struct hold_request *request, int fd,
                     struct held_file *file, struct error *error)
{
    file->name = new_name(files);
    file->content = text_copy(file->name);
    file->is_protected = true;
    bool was_leased = file->is_leased;
    file->is_leased = false;
    AUTO_CLOSE int copy = copy_to(file->name, fd, &file->status, __builtin_inf());
    struct stat now;
    if (copy < 0 || fstat(fd, &now) < 0)
        return error_system(error, "cannot set aside a copy of %s", request->path);
    if (was_leased || fingerprint_of(&now) == fingerprint_of(&file->status))
        return 0;
    AUTO_FREE char *original = text_format("/proc/self/fd/%d", fd);
    file->was_growing = now.st_size > file->status.st_size &&
                        digest_of(original, false, (uint64_t)file->status.st_size) ==
                            digest_of(file->name, false, DIGEST_WHOLE);
    return file->was_growing ? 0
                             : error_set_kind(error, ERROR_CHANGED, "%s changed while it was read",
                                              request->path);
}

static void free_file(struct held_file *file)
{
    AUTO_FREE char *note = file->name ? text_format("%s" PATH_SUFFIX, file->name) : NULL;
    if (note) {
        unlink(note);
        unlink(file->name);
    }
    io_close(&file->fd);
    free(file->name);
    free(file->content);
    free(file);
}

static void publish(struct held_files *files, const struct hold_request *request,
                    struct held_file *file)
{
    AUTO_FREE char *note =
        request->is_owed && file->name ? text_format("%s" PATH_SUFFIX, file->name) : NULL;
    if (note && symlink(path_below(files->job->identity.stage_dir, request->path), note) < 0)
        message("%s is lost if the script removes it and the job is killed: %s", request->path,
                strerror(errno));
    pthread_mutex_lock(&files->lock);
    if (note)
        u64_map_put(&files->shared, fingerprint_of(&file->status), (uintptr_t)file);
    if (file->is_leased)
        *ARRAY_APPEND(files->leased, files->leased_count) = file;
    /* Its signal may have come before the file was on the list. */
    if (file->is_leased && lease_is_broken(file->fd))
        replace_by_copy(files, file);
    pthread_mutex_unlock(&files->lock);
}

static struct held_file *try_to_hold(struct held_files *files, const struct hold_request *request,
                                     struct error *error)
{
    AUTO_CLOSE int fd = open(request->path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    bool is_leased = fd >= 0 && take_lease(files, fd) == 0;
    bool has_writer = !is_leased && errno == EAGAIN;
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0) {
        error_system(error, "cannot read %s", request->path);
        return NULL;
    }
    if (!S_ISREG(status.st_mode) || (has_writer && request->must_be_whole)) {
        error_set_kind(error, has_writer ? ERROR_TRANSIENT : ERROR_CHANGED,
                       "%s changed while it was read", request->path);
        return NULL;
    }
    struct held_file *file = find_shared(files, &status);
    if (file)
        return file;

    file = memory_new(sizeof(*file));
    *file =
        (struct held_file){.status = status,
                           .is_reliable = is_leased && request->times_are_reliable &&
                                          digest_time_is_settled(status.st_ctim, request->settled),
                           .fd = -1,
                           .key = request->key,
                           .users = 1,
                           .is_leased = is_leased && !request->is_log};
    if ((uint64_t)status.st_size > LARGEST_COPIED && (is_leased || request->is_log) &&
        claim_descriptor(files)) {
        if (is_leased && request->is_log)
            lease_release(fd);
        hold_open(files, request, &fd, file);
    } else if (hold_copy(files, request, fd, file, error) < 0) {
        free_file(file);
        return NULL;
    }
    publish(files, request, file);
    return file;
}

struct held_file *held_files_add(struct held_files *files, const struct hold_request *request,
                                 struct error *error)
{
    struct held_file *file = try_to_hold(files, request, error);
    for (int tries = 1; !file && error->kind == ERROR_CHANGED && tries < TRIES; tries++)
        file = try_to_hold(files, request, error);
    return file;
}

/* Removing our link sets the change time, which must not make a delivered file look new. */
static void remove_link(struct journal *journal, const struct held_file *file)
{
    struct stat now;
    uint64_t before = fingerprint_of(&file->status);
    if (unlink(file->name) < 0 || fstat(file->fd, &now) < 0 ||
        now.st_mode != file->status.st_mode ||
        clock_to_nanoseconds(now.st_mtim) != clock_to_nanoseconds(file->status.st_mtim) ||
        journal_get(journal, TABLE_DELIVERED, file->key) != before)
        return;
    uint64_t digest = journal_get(journal, TABLE_DIGESTS, before);
    if (digest)
        journal_put(journal, TABLE_DIGESTS, fingerprint_of(&now), digest);
    journal_put(journal, TABLE_DELIVERED, file->key, fingerprint_of(&now));
}

void held_files_release(struct held_files *files, struct held_file *file)
{
    pthread_mutex_lock(&files->lock);
    bool is_last = --file->users == 0;
    if (is_last) {
        uint64_t fingerprint = fingerprint_of(&file->status);
        if (file->is_linked)
            remove_link(&files->job->journal, file);
        if (u64_map_get(&files->shared, fingerprint) == (uintptr_t)file)
            u64_map_put(&files->shared, fingerprint, 0);
        if (file->is_leased)
            forget_lease(files, file);
        files->descriptors -= file->fd >= 0;
    }
    pthread_mutex_unlock(&files->lock);
    if (is_last)
        free_file(file);
}

void held_files_free(struct held_files *files)
{
    files->stops = true;
    if (files->thread_id) {
        pthread_kill(files->thread, LEASE_SIGNAL);
        pthread_join(files->thread, NULL);
    }
    free(files->leased);
    u64_map_free(&files->shared);
    held_files_init(files, files->job);
}

static void make_parents(const char *path)
{
    AUTO_FREE char *parent = path_parent(path);
    if (mkdir(parent, ACCESSPERMS) == 0 || errno != ENOENT)
        return;
    make_parents(parent);
    mkdir(parent, ACCESSPERMS);
}

static int newest_first(const void *left, const void *right)
{
    return strcmp(*(char *const *)right, *(char *const *)left);
}

void held_files_restore(const struct job_identity *identity)
{
    AUTO_FREE char *directory = job_path(identity, DIRECTORY);
    AUTO_STRINGS struct strings names = {0};
    io_list_directory(directory, &names);
    if (names.count == 0)
        return;
    qsort(names.items, names.count, sizeof(char *), newest_first);
    uint64_t count = 0;
    for (size_t i = 0; i < names.count; i++) {
        AUTO_FREE char *name = path_join(directory, names.items[i]);
        AUTO_FREE char *note = text_format("%s" PATH_SUFFIX, name);
        AUTO_FREE char *below = link_text_read(note);
        AUTO_FREE char *path = below ? path_join(identity->stage_dir, below) : NULL;
        struct stat status;
        if (!path || lstat(path, &status) == 0 || errno != ENOENT)
            continue;
        make_parents(path);
        count += rename(name, path) == 0;
    }
    struct error ignored;
    tree_empty(directory, &ignored);
    if (count > 0)
        message("put back %s that the script removed before their push had ended",
                units_files(count).text);
}
