/* Sends a file, or the marker of an empty directory, to a store. */
#pragma once

#include "engine/transfer/parts.h"

/* Ends the item, now or later. */
void upload_item(struct item *item);

/* Its steps, for other senders. The first enforces no-clobber. */
int upload_prepare(struct item *item, struct upload *upload, struct error *error);
/* `fd` is the open source, or -1 for a stream. */
int upload_begin(const struct item *item, struct upload *upload, int fd, struct error *error);
/* Sends a part or, if `number` is 0, the whole object. */
int upload_send(const struct item *item, const struct upload *upload, unsigned number,
                struct payload payload, char **receipt, struct error *error);
/* The upload's id within the name of a session of parts. */
const char *upload_id_of_session(const char *session);
void upload_abort(struct active_transfer *active, const struct upload *upload);
/* Finishes or aborts an upload that was begun, frees its id, and ends the item. `parts` is NULL for
 * a stream, which cannot be resumed. */
void upload_conclude(struct item *item, struct upload *upload, char *const *receipts, size_t count,
                     const struct error *failure, const struct parts *parts);
