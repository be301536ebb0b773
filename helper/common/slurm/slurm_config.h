/* Reads Slurm's configuration files directly, which needs no controller. */
#pragma once

#include "common/text.h"

/* Whether slurm.conf is a file on this machine, or SLURM_CONF says that it is. */
bool slurm_config_is_here(void);
/* The path of `name` in Slurm's configuration directory, unless it is absolute. */
char *slurm_config_path(const char *name);
/* Adds the lines of a file and of those it includes, without comments. Missing files are empty. */
void slurm_config_lines(const char *path, struct strings *lines);
/* Adds each value that a file gives to KEY=. */
void slurm_config_values(const char *path, const char *key, struct strings *values);
/* The value of KEY= in slurm.conf, or NULL. */
char *slurm_config_value(const char *key);
bool slurm_config_mentions(const char *key, const char *word);
