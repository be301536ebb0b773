/* The sizes in which TLS is read. */
#pragma once

#include "common/units.h"

#define TLS_RECORD (16 * KIB)
/* No more, since after each record OpenSSL moves all the rest of what it has read. */
#define TLS_READ_AHEAD (2 * TLS_RECORD + KIB)
