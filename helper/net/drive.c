#include "net/drive.h"

#include "common/clock.h"

#define CANCEL_CHECK_MILLISECONDS 100

int drive_exchange(struct connection_pool *pool, struct connection *connection,
                   const uint64_t *activity, double timeout, CURLcode *code, struct call *call)
{
    double last_heard = clock_monotonic();
    for (uint64_t seen = 0; call_check(call) == 0;) {
        if (connection_advance(connection, code))
            return 0;
        curl_off_t uploaded = 0;
        curl_easy_getinfo(connection->easy, CURLINFO_SIZE_UPLOAD_T, &uploaded);
        if (*activity + (uint64_t)uploaded != seen) {
            seen = *activity + (uint64_t)uploaded;
            last_heard = clock_monotonic();
        } else if (clock_monotonic() - last_heard > timeout) {
            return error_set_kind(&call->error, ERROR_TRANSIENT,
                                  "the connection stalled for %.0f s", timeout);
        }
        connection_pool_await(pool, connection, CANCEL_CHECK_MILLISECONDS);
    }
    return -1;
}
