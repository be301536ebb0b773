/* Keeps a job in its directory, for the epilog and for `sstage recover`. Holds no secrets. */
#pragma once

#include "common/script_env.h"
#include "job/state/job.h"

/* Makes the contents of the job's directory, which exists, and opens its journal. */
int job_file_create(struct job *job, struct error *error);
int job_file_save(struct job *job, struct error *error);
/* Reads the record into zeroed parts, and changes nothing else. ERROR_ABSENT if no job is there. */
int job_file_read(struct job_identity *identity, struct job_plan *plan, const char *directory,
                  struct error *error);
/* The same for those who need no plan. The identity is to be freed even on failure. */
int job_file_read_identity(struct job_identity *identity, const char *directory,
                           struct error *error);
int job_file_open_journal(const struct job_identity *identity, struct journal *journal,
                          struct error *error);
/* Takes a job over: reads its record, locks its journal, unmounts, and takes on its umask. */
int job_file_open(struct job *job, const char *directory, struct error *error);
/* Records that the script starts now. From then on, not even a power cut may lose the job. */
void job_file_note_start(const struct job_identity *identity, struct journal *journal);

/* What a follower needs to set up its own directory. */
struct json_object *job_file_describe(const struct job_identity *identity,
                                      const struct job_plan *plan, const char *node);
/* The job as it is on this node, signed URLs and all, for a process that serves it. */
struct json_object *job_file_describe_own(const struct job *job);
int job_file_from_description(struct job_identity *identity, struct job_plan *plan,
                              const char *directory, struct json_object *description,
                              struct error *error);
/* On a follower's node: creates the job, or replaces its plan. */
int job_file_adopt(struct job *job, const char *directory, struct json_object *description,
                   struct error *error);

/* Later steps read their variables from this file. It may hold a token, so it goes at the end. */
int job_file_save_script_env(const struct job_identity *identity,
                             const struct script_env *script_env, struct error *error);
bool job_file_read_script_env(const struct job_identity *identity, struct script_env *script_env);
void job_file_remove_script_env(const struct job_identity *identity);

/* Removes a job's directory, or as much of it as we may. */
int job_file_remove_directory(const char *directory, struct error *error);
