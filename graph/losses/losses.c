/* The list of losses, and what they share. */
#include <string.h>

#include "graph/losses/loss.h"

extern const sheaf_loss sheaf_loss_bce, sheaf_loss_mse, sheaf_loss_softmax;

const sheaf_loss *const sheaf_loss_list[] = {
    &sheaf_loss_bce,
    &sheaf_loss_mse,
    &sheaf_loss_softmax,
    NULL,
};

const sheaf_loss *sheaf_loss_of_kind(int64_t kind) {
    if (kind == sheaf_loss_given.kind) return &sheaf_loss_given;
    for (const sheaf_loss *const *listed = sheaf_loss_list; *listed; listed++)
        for (const sheaf_loss *loss = *listed; loss; loss = loss->of_probability)
            if (loss->kind == kind) return loss;
    g_assert_not_reached();
}

double sheaf_limited_log(double probability) {
    enum { LEAST_LOG = -100 };
    double logarithm = log(probability);
    return logarithm < LEAST_LOG ? LEAST_LOG : logarithm;
}

bool sheaf_check_probabilities(const sheaf_scored_rows *rows, GError **error) {
    for (size_t i = 0; i < rows->count * rows->width; i++)
        if (rows->outputs[i] < 0 || rows->outputs[i] > 1)
            return sheaf_refuse(error,
                                "the model gave %.9g, which is no probability; check model.output",
                                rows->outputs[i]);
    return true;
}

void sheaf_loss_predict(const sheaf_loss *loss, const sheaf_scored_rows *rows, float *predictions) {
    if (loss->predict)
        loss->predict(rows, predictions);
    else if (rows->count)
        memcpy(predictions, rows->outputs, rows->count * rows->width * sizeof *predictions);
}
