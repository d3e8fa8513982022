#include "worker/evaluate.h"

#include <string.h>

#include "worker/metrics/tallies.h"

/* The model gives each row's heads side by side, and a sink takes each head's rows together. */
bool sheaf_evaluate_outputs(const sheaf_evaluator *evaluator, const sheaf_batch *batch,
                            GError **error) {
    const sheaf_tensor *outputs = sheaf_executor_output(evaluator->executor, SHEAF_OUTPUT_RAW);
    const sheaf_heads *heads = evaluator->heads;
    if (!outputs->data || outputs->count != (size_t)(batch->rows * sheaf_heads_width(heads)))
        return sheaf_refuse(error, "the model must give one number for each example");
    size_t count = (size_t)batch->rows;
    size_t pitch = (size_t)sheaf_heads_width(heads);
    g_autofree sheaf_scored_rows *rows = g_new(sheaf_scored_rows, (size_t)heads->count);
    g_autofree float *by_head = g_new(float, outputs->count + 1);
    size_t first = 0;
    for (int h = 0; h < heads->count; h++) {
        const sheaf_head *head = &heads->each[h];
        size_t width = (size_t)head->width;
        float *own = by_head + first * count;
        for (size_t i = 0; i < count; i++)
            memcpy(own + i * width, (const float *)outputs->data + i * pitch + first,
                   width * sizeof *own);
        rows[h] = (sheaf_scored_rows){.outputs = own,
                                      .labels = sheaf_batch_tensor(batch, head->labels)->data,
                                      .weights = sheaf_batch_tensor(batch, head->weights)->data,
                                      .count = count,
                                      .width = width};
        first += width;
    }
    evaluator->sink(batch, rows, evaluator->data);
    return true;
}

bool sheaf_evaluate_batch(const sheaf_evaluator *evaluator, const sheaf_source *source,
                          int64_t number, sheaf_batch *batch, GError **error) {
    sheaf_batch_fill(batch, source, number);
    if (evaluator->exchange)
        sheaf_exchange_begin(evaluator->exchange, SHEAF_ROUND_EVALUATE, evaluator->step, 0);
    return sheaf_executor_step(evaluator->executor, batch->feeds, NULL, error) &&
           sheaf_evaluate_outputs(evaluator, batch, error);
}

bool sheaf_evaluate(const sheaf_evaluator *evaluator, sheaf_source source, GError **error) {
    sheaf_train_options in_order = {.batch = source.schedule.options.batch, .epochs = 1};
    source.schedule = sheaf_schedule_of(in_order, source.rows->count);
    g_auto(sheaf_batch) batch = {0};
    for (int64_t i = 1; i <= source.schedule.steps; i++)
        if (!sheaf_evaluate_batch(evaluator, &source, i, &batch, error)) return false;
    return true;
}

void sheaf_sink_tallies(const sheaf_batch *batch G_GNUC_UNUSED, const sheaf_scored_rows *rows,
                        void *data) {
    sheaf_tallies_add(data, rows);
}
