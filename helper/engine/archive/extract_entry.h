/* Lands the members of one archive, and none outside its target. */
#pragma once

#include "engine/transfer/item.h"
#include "engine/archive/libarchive.h"

/* The archive is at fault, and `error` has not been set. */
#define MEMBER_UNREADABLE (-2)

struct members;

/* `item` is the archive, and `url` names it in messages. */
struct members *members_new(struct item *item, const char *url, struct archive *archive);
/* Reads the member whose header has just come. It may land later. */
int members_take(struct members *members, struct archive_entry *header, struct error *error);
/* Waits until all that were taken have landed. */
int members_settle(struct members *members, struct error *error);
/* Once settled. With `take_back`, removes what has landed, for another try. */
void members_free(struct members *members, bool take_back);
