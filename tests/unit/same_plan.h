/* Compares two plans field by field, but for their sample sheets. */
#pragma once

#include "plan/plan.h"

static inline bool same_rule(const struct rule *left, const struct rule *right)
{
    bool same = left->kind == right->kind && text_equal(left->path, right->path);
    for (size_t id = 0; same && id < OPTION_COUNT; id++) {
        same = left->values[id].count == right->values[id].count;
        for (size_t i = 0; same && i < left->values[id].count; i++)
            same = text_equal(left->values[id].items[i], right->values[id].items[i]);
    }
    return same;
}

static inline bool same_plan(const struct plan *left, const struct plan *right)
{
    bool same = left->count == right->count && left->skip_done == right->skip_done &&
                left->chdir == right->chdir && text_equal(left->report, right->report);
    for (size_t i = 0; same && i < left->count; i++)
        same = same_rule(&left->rules[i], &right->rules[i]);
    return same;
}
