#include "serve/scores.h"

#include <math.h>

static json_t *number_or_null(double value) {
    return isfinite(value) ? json_real(value) : json_null();
}

json_t *sheaf_metrics_json(sheaf_metrics *metrics) {
    double loss = metrics->loss / metrics->weight;
    bool ranks = metrics->kind != SHEAF_LOSS_MSE;
    double score = ranks ? sheaf_metrics_auc(metrics) : sqrt(loss);
    const char *note = !metrics->rows         ? "there are no rows"
                       : metrics->weight <= 0 ? "every row has weight 0"
                       : !isfinite(loss)      ? "the model's output is not finite"
                       : isnan(score)         ? "AUC is undefined, as all rows are of one class"
                                              : NULL;
    bool weighted = metrics->weight != (double)metrics->rows;
    return json_pack("{s:I, s:o, s:o*, s:o, s:s*}", "rows", (json_int_t)metrics->rows, "loss",
                     number_or_null(loss), "loss_per_row",
                     weighted ? number_or_null(metrics->loss / (double)metrics->rows) : NULL,
                     ranks ? "auc" : "rmse", number_or_null(score), "note", note);
}

void sheaf_metrics_print(FILE *stream, json_t *valid) {
    for (void *at = json_object_iter(valid); at; at = json_object_iter_next(valid, at)) {
        json_t *value = json_object_iter_value(at);
        if (json_is_real(value))
            fprintf(stream, "  %s %.4f", json_object_iter_key(at), json_real_value(value));
        if (json_is_string(value)) fprintf(stream, "  (%s)", json_string_value(value));
    }
    fputc('\n', stream);
}
