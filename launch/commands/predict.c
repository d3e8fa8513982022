/* sheaf predict and sheaf eval */
#include <inttypes.h>

#include "launch/commands/command.h"
#include "launch/plan/explain.h"
#include "launch/run/console.h"
#include "launch/run/trained.h"
#include "serve/metrics_report.h"

typedef struct {
    const sheaf_loss *loss; /* NULL to print raw outputs */
    const char *header;     /* until it is printed */
    int64_t rows, not_finite;
    int64_t first_not_finite; /* counted from 1 */
} printer;

static void print_header(printer *p) {
    fputs(p->header, stdout);
    p->header = "";
}

static void print_rows(const sheaf_batch *batch, const sheaf_scored_rows *rows, void *data) {
    printer *p = data;
    print_header(p);
    g_autofree float *predictions = g_new(float, rows->count);
    if (p->loss) sheaf_loss_predict(p->loss, rows, predictions);
    for (int64_t i = 0; i < batch->rows; i++) {
        float prediction = p->loss ? predictions[i] : rows->outputs[i];
        printf("%.9g\n", prediction);
        p->rows++;
        if (!isfinite(prediction) && !p->not_finite++) p->first_not_finite = p->rows;
    }
}

static int predict(const sheaf_arguments *arguments, GError **error) {
    g_autoptr(sheaf_trained) model = sheaf_trained_open(arguments->operands[0], error);
    if (!model) return 0;
    sheaf_explain_doubts(model->job, sheaf_warn);
    printer p = {.loss = arguments->raw ? NULL : model->job->objective.head.loss,
                 .header = "prediction\n"};
    if (!sheaf_trained_apply(model, arguments->operands + 1, false, print_rows, &p, error))
        return 0;
    print_header(&p);
    if (p.not_finite)
        g_set_error(error, SHEAF_ERROR, SHEAF_ERROR_FAILED,
                    "the model's output is not finite for %" PRId64 " of %" PRId64
                    " rows, first for row %" PRId64 "; look for extreme numbers there, or for "
                    "training that diverged",
                    p.not_finite, p.rows, p.first_not_finite);
    return 0;
}

const sheaf_command sheaf_command_predict = {
    "predict", "RUN DATA...", "Print the trained model's prediction for each row.", "raw", predict};

static int eval(const sheaf_arguments *arguments, GError **error) {
    g_autoptr(sheaf_trained) model = sheaf_trained_open(arguments->operands[0], error);
    if (!model) return 0;
    sheaf_explain_doubts(model->job, sheaf_warn);
    g_autoptr(sheaf_tally) tally =
        sheaf_tally_new(&model->job->objective.head, SHEAF_VALIDATION_BINS);
    if (!sheaf_trained_apply(model, arguments->operands + 1, true, sheaf_sink_tally, tally, error))
        return 0;
    json_auto_t *json = sheaf_metrics_json(tally);
    json_dumpf(json, stdout, JSON_REAL_PRECISION(15));
    putchar('\n');
    return 0;
}

const sheaf_command sheaf_command_eval = {
    "eval", "RUN DATA...", "Print the trained model's metrics on the rows, as JSON.", "", eval};
