/* Which attempt of which job this is, on which node, and where its directories are. */
#pragma once

#include "engine/transfer/transfer.h"

#define JOB_RECORD "job.json"
#define JOB_JOURNAL "journal"

struct job_identity {
    char *id; /* as Slurm's commands take it, such as "12" or "12_3"; NULL outside Slurm */
    unsigned attempt;
    char attempt_id[ATTEMPT_ID_SIZE]; /* starts with the time, so later attempts sort after it */
    char *node;
    struct strings nodes;    /* all of them, the leader first; empty if there is only one */
    bool leads_from_outside; /* the leader is a login node, which takes no share of the work */
    bool has_plugin;         /* the plugin started the job, and not `sstage run` */
    unsigned format;         /* of the job's record, when it was first written */
    mode_t umask;
    char *directory;
    char *stage_dir;
    char *work_dir;
    struct strings logs; /* the files behind standard error and output, in that order */
};

/* Asks Slurm's variables for the nodes of the allocation. */
int job_find_nodes(struct job_identity *identity, struct error *error);
bool job_is_leader_node(const struct job_identity *identity);
char *job_list_nodes(const struct job_identity *identity, const char *separator);
struct places job_places(const struct job_identity *identity);
char *job_path(const struct job_identity *identity, const char *name);
void job_identity_free(struct job_identity *identity);
