/* Reads the lists of a job's inputs at submission, as far as their names can be told. */
#pragma once

#include "plan/checks/prediction.h"
#include "plan/tasks/array.h"

int input_lists_check(const struct prediction *prediction, const struct array *array,
                      struct error *error);
