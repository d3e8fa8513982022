/* The squared error, as torch.nn.MSELoss. */
#include "graph/losses/loss.h"

static double value(const sheaf_scored_rows *rows, size_t row) {
    double difference = (double)rows->outputs[row] - rows->labels[row];
    return difference * difference;
}

static void gradient(const sheaf_scored_rows *rows, float scale, float *dx) {
    for (size_t i = 0; i < rows->count; i++)
        dx[i] = 2 * scale * rows->weights[i] * (rows->outputs[i] - rows->labels[i]);
}

static double of_best_constant(double mean G_GNUC_UNUSED, double variance) {
    return variance;
}

const sheaf_loss sheaf_loss_mse = {
    .name = "mse",
    .kind = 1,
    .value = value,
    .gradient = gradient,
    .of_best_constant = of_best_constant,
};
