/* The record of where a job's mounts are, by which stage-out stays out of them. */
#pragma once

#include "job/state/identity.h"
#include "plan/route.h"

int mount_record_save(const struct job_identity *identity, const struct route_mounts *mounts,
                      struct error *error);
/* Has each output leave out the mounts that lie in it. */
void mount_record_apply(const struct job_identity *identity, struct route *routes, size_t count);
/* Adds the absolute path of each point. */
void mount_record_list(const struct job_identity *identity, struct strings *points);
/* Notes where they are now: a script can rename a directory above one. */
void mount_record_follow(const struct job_identity *identity);
/* Detaches the mounts, and removes their points. */
void mount_record_clear(const struct job_identity *identity);

/* Fails if the script has made an output's own path a link into a mount. */
int mount_record_check_source(const struct job_identity *identity, const struct route *route,
                              struct error *error);
/*
 * For a thread beside the one that owns the routes: a view of an output's route, with the mounts as
 * they are now. It fails as that check does, and must be freed even then.
 */
int mount_record_view(const struct job_identity *identity, const struct route *route,
                      struct route *view, struct error *error);
void mount_record_free_view(struct route *view);
#define AUTO_ROUTE_VIEW __attribute__((cleanup(mount_record_free_view)))
