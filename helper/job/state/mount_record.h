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
/* Notes where they are now: a script can rename a directory above one. True if any has moved. */
bool mount_record_follow(const struct job_identity *identity);
/* Detaches the mounts, and removes their points. */
void mount_record_clear(const struct job_identity *identity);
