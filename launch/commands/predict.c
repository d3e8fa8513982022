/* sheaf predict and sheaf eval */
#include "launch/commands/command.h"
#include "launch/run/scores.h"
#include "launch/run/trained.h"

typedef struct {
    sheaf_loss kind;    /* SHEAF_LOSS_MSE leaves outputs as they are */
    const char *header; /* until it is printed */
} printer;

static void print_header(printer *p) {
    fputs(p->header, stdout);
    p->header = "";
}

static void print_rows(const sheaf_batch *batch, const float *outputs, void *data) {
    printer *p = data;
    print_header(p);
    for (int64_t i = 0; i < batch->rows; i++)
        printf("%.9g\n", sheaf_loss_prediction(p->kind, outputs[i]));
}

static int predict(const sheaf_arguments *arguments, GError **error) {
    g_autoptr(sheaf_trained) model = sheaf_trained_open(arguments->operands[0], error);
    if (!model) return 0;
    printer p = {arguments->raw ? SHEAF_LOSS_MSE : model->job->objective.loss, "prediction\n"};
    if (sheaf_trained_apply(model, arguments->operands + 1, false, print_rows, &p, error))
        print_header(&p);
    return 0;
}

const sheaf_command sheaf_command_predict = {
    "predict", "RUN DATA...", "Print the trained model's prediction for each row.", "raw", predict};

static int eval(const sheaf_arguments *arguments, GError **error) {
    g_autoptr(sheaf_trained) model = sheaf_trained_open(arguments->operands[0], error);
    if (!model) return 0;
    g_autoptr(sheaf_metrics) metrics = sheaf_metrics_new(model->job->objective.loss);
    if (!sheaf_trained_apply(model, arguments->operands + 1, true, sheaf_sink_metrics, metrics,
                             error))
        return 0;
    json_auto_t *json = sheaf_metrics_json(metrics);
    json_dumpf(json, stdout, JSON_REAL_PRECISION(15));
    putchar('\n');
    return 0;
}

const sheaf_command sheaf_command_eval = {
    "eval", "RUN DATA...", "Print the trained model's metrics on the rows, as JSON.", "", eval};
