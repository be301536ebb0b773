#include "mount/session.h"

#include "common/mount_points.h"
#include "engine/workers/stuck_threads.h"
#include "mount/lookups.h"
#include "mount/reads.h"

#include <errno.h>
#include <fcntl.h>
#include <fuse_lowlevel.h>
#include <unistd.h>

#define DEVICE "/dev/fuse"
#define MOST_THREADS 8U
/* The kernel's default would let only twelve readers wait for a distant store at once. */
#define MOST_BACKGROUND_REQUESTS 256

struct session {
    struct mount *mount;
    struct fuse_session *fuse;
    bool skips_open;
    bool skips_opendir;
};

static struct session *session_of(fuse_req_t kernel)
{
    return fuse_req_userdata(kernel);
}

static struct node *node_of(fuse_req_t kernel, fuse_ino_t inode)
{
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): the kernel returns the numbers that we gave. */
    return inode == FUSE_ROOT_ID ? session_of(kernel)->mount->tree.root : (struct node *)inode;
}

static void on_init(void *context, struct fuse_conn_info *connection)
{
    struct session *session = context;
    session->skips_open = connection->capable & FUSE_CAP_NO_OPEN_SUPPORT;
    session->skips_opendir = connection->capable & FUSE_CAP_NO_OPENDIR_SUPPORT;
    connection->want |= connection->capable & FUSE_CAP_CACHE_SYMLINKS;
    /* A large pipe for each worker would use up the user's quota, and shrink the script's pipes. */
    connection->want &=
        ~(unsigned)(FUSE_CAP_AUTO_INVAL_DATA | FUSE_CAP_SPLICE_READ | FUSE_CAP_SPLICE_WRITE);
    connection->max_background = MOST_BACKGROUND_REQUESTS;
    connection->congestion_threshold = MOST_BACKGROUND_REQUESTS;
    /* This also bounds a read. */
    connection->max_write = MIN(connection->max_write, MOUNT_BLOCK);
}

static void on_lookup(fuse_req_t kernel, fuse_ino_t parent, const char *name)
{
    lookups_find(session_of(kernel)->mount, node_of(kernel, parent), kernel, name);
}

static void on_getattr(fuse_req_t kernel, fuse_ino_t inode, struct fuse_file_info *file)
{
    (void)file;
    struct stat status = lookups_status(node_of(kernel, inode));
    fuse_reply_attr(kernel, &status, LOOKUPS_TIMEOUT);
}

static void on_readlink(fuse_req_t kernel, fuse_ino_t inode)
{
    fuse_reply_readlink(kernel, node_version(node_of(kernel, inode)));
}

/* An open file has no state. After ENOSYS, a kernel that can do so opens files without us. */
static void answer_open(fuse_req_t kernel, struct fuse_file_info *file, bool skips)
{
    file->keep_cache = file->cache_readdir = true;
    if (skips)
        fuse_reply_err(kernel, ENOSYS);
    else
        fuse_reply_open(kernel, file);
}

static void on_open(fuse_req_t kernel, fuse_ino_t inode, struct fuse_file_info *file)
{
    (void)inode;
    answer_open(kernel, file, session_of(kernel)->skips_open);
}

static void on_opendir(fuse_req_t kernel, fuse_ino_t inode, struct fuse_file_info *file)
{
    (void)inode;
    answer_open(kernel, file, session_of(kernel)->skips_opendir);
}

static void on_read(fuse_req_t kernel, fuse_ino_t inode, size_t size, off_t offset,
                    struct fuse_file_info *file)
{
    (void)file;
    reads_handle(session_of(kernel)->mount, node_of(kernel, inode), kernel, (uint64_t)offset, size);
}

static void on_readdir(fuse_req_t kernel, fuse_ino_t inode, size_t size, off_t offset,
                       struct fuse_file_info *file)
{
    (void)file;
    lookups_list(session_of(kernel)->mount, node_of(kernel, inode), kernel, size, (uint64_t)offset,
                 false);
}

static void on_readdirplus(fuse_req_t kernel, fuse_ino_t inode, size_t size, off_t offset,
                           struct fuse_file_info *file)
{
    (void)file;
    lookups_list(session_of(kernel)->mount, node_of(kernel, inode), kernel, size, (uint64_t)offset,
                 true);
}

/* The kernel's interrupts are ignored, so that a signal to a reader fails no read. */
static void *serve(void *fuse)
{
    struct fuse_buf buffer = {0};
    for (int result; (result = fuse_session_receive_buf(fuse, &buffer)) > 0 || result == -EINTR;)
        if (result > 0)
            fuse_session_process_buf(fuse, &buffer);
    return NULL;
}

int session_start(struct mount *mount, const char *point, struct error *error)
{
    static const struct fuse_lowlevel_ops OPERATIONS = {.init = on_init,
                                                        .lookup = on_lookup,
                                                        .getattr = on_getattr,
                                                        .readlink = on_readlink,
                                                        .open = on_open,
                                                        .opendir = on_opendir,
                                                        .read = on_read,
                                                        .readdir = on_readdir,
                                                        .readdirplus = on_readdirplus};
    if (access(DEVICE, R_OK | W_OK) < 0)
        return error_system(error, "'mount' needs FUSE, and this node's " DEVICE " cannot be used");
    struct session *session = memory_new(sizeof(*session));
    struct fuse_args arguments = FUSE_ARGS_INIT(
        2, ((char *[]){"sstage", "-oro,noatime,fsname=sstage,subtype=" MOUNT_SUBTYPE, NULL}));
    *session = (struct session){
        mount, fuse_session_new(&arguments, &OPERATIONS, sizeof(OPERATIONS), session)};
    fuse_opt_free_args(&arguments);
    if (!session->fuse || fuse_session_mount(session->fuse, point) < 0)
        return error_set(error,
                         "'mount' needs FUSE with a set-uid fusermount3, and mounting failed");
    for (unsigned i = 0; i < MIN(MAX(pool_processor_count(), 2), MOST_THREADS); i++)
        if (!stuck_threads_start(serve, session->fuse, false) && i == 0)
            return error_set(error, "cannot start a thread");
    return 0;
}
