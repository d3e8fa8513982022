/* The plain optimizer kernel. kernels.simd.c has its vector twins. */
#include "optim/optimizer.h"

void sheaf_optimize_plain(const sheaf_step_rule *rule, sheaf_rows rows) {
    for (size_t r = 0; r < rows.count; r++) {
        float *w = rows.rows[r];
        const float *totals = rows.gradients + r * rows.width;
        if (rule->type == SHEAF_ROWWISE_ADAGRAD)
            sheaf_step_rowwise_adagrad(rule, w, totals, rows.width);
        else
            for (size_t i = 0; i < rows.width; i++)
                sheaf_step_weight(rule, w + i, rows.pitch, totals[i]);
    }
}
