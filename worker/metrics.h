/* Evaluation metrics that workers gather apart and then merge, in bounded memory.
 *
 * AUC comes from a histogram over the outputs' float bits. It starts with a bin for each value,
 * which is exact, and drops low bits only when the occupied bins pass a limit. So its resolution
 * follows the outputs, however narrow their range. */
#pragma once

#include "graph/ops/ops.h"
#include "rpc/sheaf.pb-c.h"

typedef struct {
    sheaf_loss kind;
    int64_t rows;
    double weight, loss; /* weighted sums */
    uint32_t shift;      /* low bits dropped */
    GArray *bins;
} sheaf_metrics;

sheaf_metrics *sheaf_metrics_new(sheaf_loss kind);
void sheaf_metrics_free(sheaf_metrics *metrics);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sheaf_metrics, sheaf_metrics_free)

void sheaf_metrics_add(sheaf_metrics *metrics, const float *outputs, const float *labels,
                       const float *weights, size_t count);

/* NaN if the rows are all of one class. */
double sheaf_metrics_auc(sheaf_metrics *metrics);

/* The caller frees the message with sheaf_message_free. */
Sheaf__Evaluation *sheaf_metrics_export(sheaf_metrics *metrics, int64_t step);
void sheaf_metrics_merge(sheaf_metrics *metrics, const Sheaf__Evaluation *share);
