#include "engine/transfer/range_checksum.h"

#include "common/io.h"
#include "engine/workers/shared_hasher.h"

#include <errno.h>
#include <sys/param.h>

int range_checksum(const struct active_transfer *active, enum checksum_algorithm algorithm,
                   const struct payload *range, char *block, struct checksum *checksum)
{
    AUTO_FREE char *own = block ? NULL : block_new(range->length);
    block = block ?: own;
    struct shared_hasher hasher;
    /* Sending ahead has a low priority, and others should not wait for its turn on a core. */
    shared_hasher_start(&hasher, algorithm,
                        active->transfer->lane == LANE_AHEAD ? 0 : range->length);
    int cause = 0;
    for (uint64_t done = 0; !cause && done < range->length; done += BLOCK_SIZE) {
        ssize_t count = io_read_at(range->fd, block, MIN(range->length - done, BLOCK_SIZE),
                                   range->offset + done);
        if (count < 0)
            cause = errno;
        else if (done > 0 && active->run->cancelled)
            cause = ECANCELED;
        else
            shared_hasher_add(&hasher, block, (size_t)count);
    }
    *checksum = shared_hasher_finish(&hasher);
    errno = cause;
    return cause ? -1 : 0;
}
