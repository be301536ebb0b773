/* What an operation that waits needs from its caller, and where it reports failure. */
#pragma once

#include "common/error.h"

#include <stdatomic.h>
#include <stdbool.h>

struct call {
    const atomic_bool *cancelled; /* NULL: never */
    struct error error;
    bool accepts_page; /* the caller wants a web page, whatever the URL looks like */
    /* Of the latest request: the server has asked us to wait, and whether that kept it unsent. */
    struct pause *pause;
    bool is_held_back;
};

/* Fails with ERROR_CANCELLED if the call has been cancelled. */
int call_check(struct call *call);
