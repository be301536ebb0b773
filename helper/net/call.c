#include "net/call.h"

int call_check(struct call *call)
{
    if (call->cancelled && *call->cancelled)
        return error_set_kind(&call->error, ERROR_CANCELLED, "interrupted");
    return 0;
}
