/* The loss of a model that works out each row's loss itself, and gives that as its output. */
#include "graph/losses/loss.h"

static double value(const sheaf_scored_rows *rows, size_t row) {
    return rows->outputs[row];
}

static void gradient(const sheaf_scored_rows *rows, float scale, float *dx) {
    for (size_t i = 0; i < rows->count; i++) dx[i] = scale * rows->weights[i];
}

const sheaf_loss sheaf_loss_given = {
    .name = "the model's own",
    .kind = 5,
    .value = value,
    .gradient = gradient,
};
