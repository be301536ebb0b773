/* Scratch space and the cache for `sstage cp`, from the agent of the job that it runs in. */
#pragma once

#include "cache/cache_hooks.h"

struct space_loan {
    struct allowance allowance;
    struct keeping keeping;
    char *shelf;
};

/* Does nothing unless the transfer writes to the scratch of the job that we are in. */
int space_borrow(struct space_loan *loan, struct transfer *transfer, struct engine *engine,
                 struct error *error);
void space_repay(struct space_loan *loan);
