/* Runs the evaluation graph over a set of rows, in order. */
#pragma once

#include "data/batch.h"
#include "rpc/exchange.h"

typedef void (*sheaf_output_sink)(const sheaf_batch *batch, const float *outputs, void *data);

/* `source` says which rows, and which share of them; its schedule gives just the batch size. Every
 * worker must call it after the same `step`. `exchange` is NULL in a job of one process. */
bool sheaf_evaluate(sheaf_executor *executor, sheaf_exchange *exchange, int64_t step,
                    sheaf_source source, sheaf_output_sink sink, void *data, GError **error);

/* The same for just one of the source's batches, which it fills into `batch`. */
bool sheaf_evaluate_batch(sheaf_executor *executor, sheaf_exchange *exchange, int64_t step,
                          const sheaf_source *source, int64_t number, sheaf_batch *batch,
                          sheaf_output_sink sink, void *data, GError **error);

/* A sink whose `data` is a sheaf_metrics. */
void sheaf_sink_metrics(const sheaf_batch *batch, const float *outputs, void *data);
