/* The tasks of a job array. */
#pragma once

#include "plan/pattern.h"

struct array {
    uint64_t *tasks; /* each once */
    size_t count;
    bool is_exact; /* otherwise some of these may not belong to the array */
};

struct array_range {
    uint64_t first;
    uint64_t last; /* a task itself, whatever the step */
    uint64_t step;
};

/* Splits the value of --array. Returns how many ranges it has. */
size_t array_ranges(const char *text, struct array_range **ranges);
/* From the value of --array; NULL or "" has no tasks. */
void array_parse(struct array *array, const char *text);
/* From the variables of one of its tasks, which comes first. */
void array_of_job(struct array *array, const struct pattern_values *values);
void array_free(struct array *array);
