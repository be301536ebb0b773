/* Keeps a job in its directory, for the epilog and for `sstage recover`. Holds no secrets. */
#pragma once

#include "common/script_env.h"
#include "job/state/job.h"

/* Makes the contents of the job's directory, which exists, and opens its journal. */
int job_file_create(struct job *job, struct error *error);
int job_file_save(struct job *job, struct error *error);
/* Reads all but the journal into an initialised job. ERROR_ABSENT if no job is there. */
int job_file_read(struct job *job, const char *directory, struct error *error);
int job_file_open_journal(struct job *job, struct error *error);
/* The last two in one. */
int job_file_open(struct job *job, const char *directory, struct error *error);
/* Records that the script starts now. From then on, not even a power cut may lose the job. */
void job_file_note_start(struct job *job);

/* What another node needs to set up its own directory. */
struct json_object *job_file_describe(const struct job *job, const char *node);
/* On that node: creates the job, or replaces its plan. */
int job_file_adopt(struct job *job, const char *directory, struct json_object *description,
                   struct error *error);

/* Later steps read their variables from this file. It may hold a token, so it goes at the end. */
int job_file_save_script_env(const struct job *job, const struct script_env *script_env,
                             struct error *error);
bool job_file_read_script_env(const struct job *job, struct script_env *script_env);
void job_file_remove_script_env(const struct job *job);
