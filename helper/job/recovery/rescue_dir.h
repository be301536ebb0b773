/* Moves what a job keeps off its node, to rescue-dir= or the working directory. */
#pragma once

#include "job/state/job.h"

/* Copies to rescue_place(), records that and tells the user. False if nothing has moved. */
bool rescue_dir_move(struct job *job);
