#include "serve/metrics_report.h"

#include <math.h>

#include "worker/metrics/metric.h"

#define NO_ROWS "there are no rows"

/* The note stays the last member, which is where a printed line wants it. */
void sheaf_metrics_set(json_t *metrics, const char *name, double value, const char *undefined) {
    json_t *note = json_incref(json_object_get(metrics, "note"));
    if (!note && !isfinite(value) && undefined) note = json_string(undefined);
    json_object_del(metrics, "note");
    json_object_set_new(metrics, name, isfinite(value) ? json_real(value) : json_null());
    if (note) json_object_set_new(metrics, "note", note);
}

static json_t *loss_json(int64_t rows, double weight, double sum, const char *no_rows) {
    json_t *metrics = json_pack("{s:I}", "rows", (json_int_t)rows);
    sheaf_metrics_set(metrics, "loss", sum / weight,
                      !rows         ? no_rows
                      : weight <= 0 ? "every row has weight 0"
                                    : "the model's output is not finite");
    if (weight != (double)rows)
        sheaf_metrics_set(metrics, "loss_per_row", sum / (double)rows, NULL);
    return metrics;
}

static json_t *head_json(sheaf_tally *tally) {
    json_t *metrics = loss_json(tally->rows, tally->weight, tally->loss,
                                tally->head.name ? "no row has its label" : NO_ROWS);
    double loss = tally->loss / tally->weight;
    sheaf_histogram_sort(&tally->histogram);
    for (size_t m = 0; sheaf_metric_list[m]; m++) {
        const sheaf_metric *metric = sheaf_metric_list[m];
        if (sheaf_metric_suits(metric, tally->head.loss))
            sheaf_metrics_set(metrics, metric->name,
                              isfinite(loss) ? metric->value(tally, tally->sums[m]) : NAN,
                              metric->undefined);
    }
    return metrics;
}

json_t *sheaf_metrics_json(sheaf_tallies *tallies) {
    if (!tallies->each[0]->head.name) return head_json(tallies->each[0]);
    json_t *metrics =
        loss_json(tallies->rows, tallies->weight, sheaf_tallies_loss(tallies), NO_ROWS);
    json_t *tasks = json_object();
    for (int h = 0; h < tallies->count; h++)
        json_object_set_new(tasks, tallies->each[h]->head.name, head_json(tallies->each[h]));
    json_object_set_new(metrics, "tasks", tasks);
    return metrics;
}

json_t *sheaf_metrics_of_head(json_t *metrics, const sheaf_head *head) {
    return head->name ? json_object_get(json_object_get(metrics, "tasks"), head->name) : metrics;
}

static void print_line(FILE *stream, json_t *metrics) {
    for (void *at = json_object_iter(metrics); at; at = json_object_iter_next(metrics, at)) {
        const char *name = json_object_iter_key(at);
        json_t *value = json_object_iter_value(at);
        if (json_is_real(value) && !g_str_equal(name, sheaf_metric_constant_loss.name))
            fprintf(stream, "  %s %.4f", name, json_real_value(value));
        if (json_is_string(value)) fprintf(stream, "  (%s)", json_string_value(value));
    }
    fputc('\n', stream);
}

void sheaf_metrics_print(FILE *stream, json_t *metrics) {
    print_line(stream, metrics);
    json_t *tasks = json_object_get(metrics, "tasks");
    for (void *at = json_object_iter(tasks); at; at = json_object_iter_next(tasks, at)) {
        fprintf(stream, "  %s:", json_object_iter_key(at));
        print_line(stream, json_object_iter_value(at));
    }
}

bool sheaf_metrics_no_better_than_constant(const json_t *metrics) {
    double constant = json_real_value(json_object_get(metrics, sheaf_metric_constant_loss.name));
    return constant > 0 && json_real_value(json_object_get(metrics, "loss")) >= constant;
}
