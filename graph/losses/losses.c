/* The list of losses. */
#include <string.h>

#include "graph/losses/loss.h"

extern const sheaf_loss sheaf_loss_bce, sheaf_loss_mse;

const sheaf_loss *const sheaf_loss_list[] = {
    &sheaf_loss_bce,
    &sheaf_loss_mse,
    NULL,
};

const sheaf_loss *sheaf_loss_of_kind(int64_t kind) {
    for (const sheaf_loss *const *listed = sheaf_loss_list; *listed; listed++)
        for (const sheaf_loss *loss = *listed; loss; loss = loss->of_probability)
            if (loss->kind == kind) return loss;
    g_assert_not_reached();
}

void sheaf_loss_predict(const sheaf_loss *loss, const sheaf_scored_rows *rows, float *predictions) {
    if (loss->predict)
        loss->predict(rows, predictions);
    else if (rows->count)
        memcpy(predictions, rows->outputs, rows->count * sizeof *predictions);
}
