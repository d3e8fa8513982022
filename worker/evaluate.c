#include "worker/evaluate.h"

#include "worker/metrics/tally.h"

bool sheaf_evaluate_batch(const sheaf_evaluator *evaluator, const sheaf_source *source,
                          int64_t number, sheaf_batch *batch, GError **error) {
    const sheaf_head *head = evaluator->head;
    const sheaf_tensor *outputs = sheaf_executor_output(evaluator->executor, head->output);
    sheaf_batch_fill(batch, source, number);
    if (evaluator->exchange)
        sheaf_exchange_begin(evaluator->exchange, SHEAF_ROUND_EVALUATE, evaluator->step, 0);
    if (!sheaf_executor_step(evaluator->executor, batch->feeds, NULL, error)) return false;
    if (!outputs->data || outputs->count != (size_t)batch->rows)
        return sheaf_refuse(error, "the model must give one number for each example");
    sheaf_scored_rows rows = {.outputs = outputs->data,
                              .labels = sheaf_batch_tensor(batch, head->labels)->data,
                              .weights = sheaf_batch_tensor(batch, head->weights)->data,
                              .count = outputs->count};
    evaluator->sink(batch, &rows, evaluator->data);
    return true;
}

bool sheaf_evaluate(const sheaf_evaluator *evaluator, sheaf_source source, GError **error) {
    sheaf_train_options in_order = {.batch = source.schedule.options.batch, .epochs = 1};
    source.schedule = sheaf_schedule_of(in_order, source.rows->count);
    g_auto(sheaf_batch) batch = {0};
    for (int64_t i = 1; i <= source.schedule.steps; i++)
        if (!sheaf_evaluate_batch(evaluator, &source, i, &batch, error)) return false;
    return true;
}

void sheaf_sink_tally(const sheaf_batch *batch G_GNUC_UNUSED, const sheaf_scored_rows *rows,
                      void *data) {
    sheaf_tally_add(data, rows);
}
