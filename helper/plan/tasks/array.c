#include "plan/tasks/array.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

/* The most that MaxArraySize can allow. */
#define HIGHEST_TASK 4000000

size_t array_ranges(const char *text, struct array_range **ranges)
{
    AUTO_FREE char *list = text_slice(text, strcspn(text, "%"));
    AUTO_STRINGS struct strings pieces = {0};
    strings_split(&pieces, list, ",[]");
    *ranges = memory_new(pieces.count * sizeof(**ranges));
    for (size_t i = 0; i < pieces.count; i++) {
        char *rest;
        uint64_t first = strtoull(pieces.items[i], &rest, 10);
        uint64_t last = *rest == '-' ? strtoull(rest + 1, &rest, 10) : first;
        uint64_t step = *rest == ':' ? strtoull(rest + 1, NULL, 10) : 1;
        step = MAX(step, 1);
        (*ranges)[i] = (struct array_range){first, last - (last - first) % step, step};
    }
    return pieces.count;
}

static void add_ranges(struct array *array, const struct array_range *ranges, size_t count)
{
    AUTO_FREE unsigned char *seen = memory_new(HIGHEST_TASK / 8 + 1);
    for (size_t i = 0; i < count; i++)
        for (uint64_t task = ranges[i].first; task <= MIN(ranges[i].last, HIGHEST_TASK);
             task += MIN(ranges[i].step, HIGHEST_TASK + 1)) {
            if (!(seen[task / 8] >> task % 8 & 1))
                *ARRAY_APPEND(array->tasks, array->count) = task;
            seen[task / 8] |= (unsigned char)(1U << task % 8);
        }
}

void array_parse(struct array *array, const char *text)
{
    *array = (struct array){.is_exact = text != NULL};
    AUTO_FREE struct array_range *ranges = NULL;
    size_t count = text ? array_ranges(text, &ranges) : 0;
    if (count > 0)
        add_ranges(array, ranges, count);
}

static uint64_t read_number(const struct pattern_values *values, const char *name, uint64_t unset)
{
    uint64_t number;
    return text_to_number(pattern_variable(values, name), &number) ? number : unset;
}

void array_of_job(struct array *array, const struct pattern_values *values)
{
    *array = (struct array){0};
    uint64_t count = read_number(values, "SLURM_ARRAY_TASK_COUNT", 0);
    uint64_t own = read_number(values, "SLURM_ARRAY_TASK_ID", 0);
    if (count < 2)
        return;
    struct array_range ranges[] = {{own, own, 1},
                                   {read_number(values, "SLURM_ARRAY_TASK_MIN", own),
                                    read_number(values, "SLURM_ARRAY_TASK_MAX", own + 1), 1}};
    /* Slurm tells a task only the bounds, so a list such as 1,2,9 is taken for all of 1-9. */
    uint64_t step = read_number(values, "SLURM_ARRAY_TASK_STEP", 1);
    if (step > 1 && (ranges[1].last - ranges[1].first) / step + 1 == count)
        ranges[1].step = step;
    add_ranges(array, ranges, COUNT_OF(ranges));
    array->is_exact = array->count == count && pattern_variable(values, "SLURM_ARRAY_TASK_MAX");
}

void array_free(struct array *array)
{
    free(array->tasks);
    *array = (struct array){0};
}
