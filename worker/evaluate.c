#include "worker/evaluate.h"

#include "graph/models/models.h"
#include "worker/metrics.h"

bool sheaf_evaluate_batch(sheaf_executor *executor, sheaf_exchange *exchange, int64_t step,
                          const sheaf_source *source, int64_t number, sheaf_batch *batch,
                          sheaf_output_sink sink, void *data, GError **error) {
    const sheaf_tensor *outputs = sheaf_executor_output(executor, SHEAF_OUTPUT_RAW);
    sheaf_batch_fill(batch, source, number);
    if (exchange) sheaf_exchange_begin(exchange, SHEAF_ROUND_EVALUATE, step, 0);
    if (!sheaf_executor_step(executor, batch->feeds, NULL, error)) return false;
    if (!outputs->data || outputs->count != (size_t)batch->rows)
        return sheaf_refuse(error, "the model must give one number for each example");
    sink(batch, outputs->data, data);
    return true;
}

bool sheaf_evaluate(sheaf_executor *executor, sheaf_exchange *exchange, int64_t step,
                    sheaf_source source, sheaf_output_sink sink, void *data, GError **error) {
    sheaf_train_options in_order = {.batch = source.schedule.options.batch, .epochs = 1};
    source.schedule = sheaf_schedule_of(in_order, source.blocks->count);
    g_auto(sheaf_batch) batch = {0};
    for (int64_t i = 1; i <= source.schedule.steps; i++)
        if (!sheaf_evaluate_batch(executor, exchange, step, &source, i, &batch, sink, data, error))
            return false;
    return true;
}

void sheaf_sink_metrics(const sheaf_batch *batch, const float *outputs, void *data) {
    sheaf_metrics_add(data, outputs, batch->labels, batch->weights, (size_t)batch->rows);
}
