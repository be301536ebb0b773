/* Servers that have asked us to wait. A pause holds for all threads and stores of the process. */
#pragma once

#include "net/http_response.h"

struct pause;

/* The pause that `url`'s server is in, or NULL. A pause lives as long as the process. */
struct pause *pause_find(const char *url);
/* Begins or extends the server's pause, if this refusal names a time. Else returns NULL. */
struct pause *pause_learn(const char *url, const struct http_response *response);
/* On the monotonic clock. */
double pause_end(const struct pause *pause);
const char *pause_host(const struct pause *pause);
/* True for one caller, who tells the user. Pauses in quick succession count as one. */
bool pause_claim_note(struct pause *pause);
