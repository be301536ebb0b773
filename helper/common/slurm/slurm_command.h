/* Runs Slurm's own commands, which work the same on every version, and splits their output. */
#pragma once

#include "common/error.h"
#include "common/text.h"

/* The absolute path of `name`, such as "squeue", unless it is one already. */
char *slurm_command_path(const char *name);
/*
 * Runs argv[0] with only TZ and the variables by which it finds the cluster, since others, such as
 * SQUEUE_STATES, change the answer. Fails unless it exits 0. The last newline is dropped.
 */
int slurm_command_run(const char *const *argv, double deadline, struct buffer *output,
                      struct error *error);
/* The same, with one more NAME=VALUE. */
int slurm_command_run_with(const char *const *argv, const char *variable, double deadline,
                           struct buffer *output, struct error *error);

#define AUTO_SLURM_TABLE __attribute__((cleanup(slurm_table_free)))
#define SLURM_MOST_COLUMNS 9

/* What squeue or sacct printed. Start with a zeroed one. */
struct slurm_table {
    struct slurm_row {
        const char *cells[SLURM_MOST_COLUMNS]; /* "" where Slurm has no value */
    } * rows;
    size_t count;
    struct buffer output; /* holds the cells */
};

/* Runs argv[0], "squeue" or "sacct", for `columns` such as "State,Comment". Replaces the rows. */
int slurm_table_read(struct slurm_table *table, const char *const *argv, const char *columns,
                     double deadline, struct error *error);
/* Asks squeue about one job, in whatever state. Returns the number of rows, and 0 on failure. */
size_t slurm_table_read_job(struct slurm_table *table, const char *job, const char *columns,
                            double deadline);
void slurm_table_free(struct slurm_table *table);
