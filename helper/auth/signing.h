/* What AWS's and Azure's signatures are both made with. Each thread keeps what is dear to set up.
 */
#pragma once

#include <stddef.h>
#include <time.h>

#define SIGNATURE_SIZE 32

struct signing_date {
    time_t time;
    char compact[sizeof("20270101T000000Z")];
    char http[sizeof("Fri, 01 Jan 2027 00:00:00 GMT")];
};

/* Good until the thread's next call. */
const struct signing_date *signing_date(time_t time);
/* HMAC-SHA256. `signature` may be `key`. */
void signing_hmac(const void *key, size_t key_length, const char *text, size_t length,
                  unsigned char signature[SIGNATURE_SIZE]);
/* Sorts "name=value" parameters or "name:value" headers by name. */
void signing_sort(char **pairs, size_t count);
