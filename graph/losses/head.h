/* A head: one thing that a model predicts. It ties an output of the model to the inputs that hold
 * the rows' labels and weights, and to the loss that compares them. */
#pragma once

#include "graph/losses/loss.h"
#include "graph/models/models.h"

typedef struct {
    const char *output;           /* the name that evaluation fetches the raw output by */
    const char *labels, *weights; /* the names of two f32[batch] inputs */
    const sheaf_loss *loss;
} sheaf_head;

/* The head of a model that has one output and one label. */
static inline sheaf_head sheaf_only_head(const sheaf_loss *loss) {
    return (sheaf_head){.output = SHEAF_OUTPUT_RAW,
                        .labels = SHEAF_INPUT_LABELS,
                        .weights = SHEAF_INPUT_WEIGHTS,
                        .loss = loss};
}
