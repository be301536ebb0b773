#include "engine/workers/priority.h"

#include <linux/ioprio.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Not the very lowest: a script that keeps every core busy must not stop its checkpoints. */
#define NICENESS 10
#define LAST_IO_LEVEL 7

void priority_lower(void)
{
    id_t thread = (id_t)gettid();
    setpriority(PRIO_PROCESS, thread, MAX(getpriority(PRIO_PROCESS, thread), NICENESS));
    syscall(SYS_ioprio_set, IOPRIO_WHO_PROCESS, thread,
            IOPRIO_PRIO_VALUE(IOPRIO_CLASS_BE, LAST_IO_LEVEL));
}
