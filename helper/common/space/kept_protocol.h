/* What the plugin and the helper agree on, for kept outputs that give way. */
#pragma once

/* `sstage survey` then prints "NAME BYTES INODES" for each job whose outputs could move. */
#define KEPT_WORD "kept,"
/* Arguments of `sstage tidy`. */
#define TIDY_EXPIRED "expired"
#define TIDY_MOVE "move"
#define TIDY_DISCARD "discard"

/* For a job's NAME: dated when root last started to move its outputs, or saw that end. */
#define MOVE_MARK_KIND "move"
#define MOVE_MARK_FORMAT "/run/slurm-stage/%s." MOVE_MARK_KIND

/* With the id that it was given, the name of the job that `sstage recover` starts. */
#define RECOVERY_JOB_PREFIX "sstage-recover."
