#include "mount/killed_readers.h"

#include "common/process.h"

#include <errno.h>
#include <fuse_lowlevel.h>
#include <signal.h>

/* The kernel marks each thread of a process with SIGKILL, whichever signal is ending it. */
static bool is_killed(struct fuse_req *kernel)
{
    pid_t thread = fuse_req_ctx(kernel)->pid;
    return fuse_req_interrupted(kernel) && (process_has_signal(thread, "SigPnd:", SIGKILL) ||
                                            process_has_signal(thread, "ShdPnd:", SIGKILL));
}

void killed_readers_release(struct mount *mount)
{
    for (struct request **link = &mount->waiting, *request; (request = *link);) {
        if (!is_killed(request->kernel)) {
            link = &request->next;
            continue;
        }
        *link = request->next;
        fuse_reply_err(request->kernel, EINTR);
        free(request);
    }
}
