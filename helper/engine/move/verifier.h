/*
 * Checks a file that arrives as ranges, in any order, against its object's checksum. Bytes are
 * hashed as they pass where the checksum allows. The rest is read back as soon as all before it in
 * its part has arrived.
 */
#pragma once

#include "engine/transfer/parts.h"

struct verifier;

/* These two also serve an object that comes in one reply. */
const struct checksum *verifier_expected(const struct item *item, const struct object *object);
/*
 * Compares the checksums of the object's parts, or the one of its whole, with what is expected.
 * ERROR_TRANSIENT means that another read could pass.
 */
int verifier_compare(struct item *item, const struct object *object, const struct checksum *pieces,
                     size_t count, struct error *error);

/* Asks the store how the object was divided, if its checksum is one of parts. */
struct verifier *verifier_new(const struct parts *ranges, const struct object *object, int fd,
                              struct error *error);
int verifier_range_arrived(struct verifier *verifier, const struct part *range,
                           struct error *error);
/* The same for an object that is not written to a file, and whose bytes are fed in order. */
struct verifier *verifier_new_for_stream(struct item *item, const struct object *object,
                                         struct error *error);
void verifier_feed(struct verifier *verifier, uint64_t offset, const char *bytes, size_t length);
/* Once all ranges have arrived. ERROR_CHANGED has the file fetched again. */
int verifier_conclude(struct verifier *verifier, struct error *error);
void verifier_free(struct verifier *verifier);
