/*
 * The outputs of all due rules on all nodes are one set, worked out before any is sent. Where two
 * files have one destination, an unchanged input yields, equal ones are sent once, and differing
 * ones fail their rules.
 */
#pragma once

#include "job/stage_out/steps.h"

struct output_set {
    struct round round;
    struct duplicates duplicates;
    struct error **clashes; /* for each rule; NULL if it has none */
    struct error *failure;  /* of the whole */
    bool lacks_nodes;
};

/* Fills in the round's number. */
void output_set_find(struct output_set *outputs, const struct round *round);
/* Takes the step for one rule, on every node. */
void output_set_step(const struct output_set *outputs, struct step step,
                     struct step_result *result);
/* Whether the step failed only for nodes that are lost, so that the others can go on. */
bool output_set_may_go_on(const struct output_set *outputs, const struct transfer *transfer);
/* The keys of all the destinations that will hold an output. */
struct u64_map output_set_keys(const struct output_set *outputs);
void output_set_free(struct output_set *outputs);
