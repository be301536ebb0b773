/* The table of store operations for S3's protocol. */
#include "stores/s3/s3_protocol.h"
#include "stores/s3/s3_read.h"
#include "stores/s3/s3_upload.h"

static int s3_remove(struct store *store, const char *key, struct call *call)
{
    AUTO_REQUEST struct request request = {.method = "DELETE", .key = key};
    return request_send(store, &request, call) < 0 && call->error.kind != ERROR_ABSENT ? -1 : 0;
}

const struct store_operations S3_OPERATIONS = {
    .stat = s3_stat,
    .list = s3_list,
    .get = s3_get,
    .part_size = s3_part_size,
    .put = s3_put,
    .checks_crc = s3_checks_crc,
    .wants_digest = s3_wants_digest,
    .begin = s3_begin,
    .finish = s3_finish,
    .abort = s3_abort,
    .try_write = s3_try_write,
    .remove = s3_remove,
    .free = s3_store_free,
};
