/* sheaf predict and sheaf eval */
#include "launch/commands/command.h"
#include "launch/plan/explain.h"
#include "launch/run/console.h"
#include "launch/run/trained.h"
#include "serve/assessment.h"
#include "serve/predictions.h"
#include "serve/unseen.h"

/* `predict` needs the share of unseen ids only for a warning, so it looks at this many rows. */
enum { ROWS_CHECKED_FOR_UNSEEN_IDS = 10000 };

/* The list is a line of CSV, so a name that has a comma can be given in quotes. */
static bool split_names(const char *list, GPtrArray *names, GError **error) {
    g_autoptr(GString) name = g_string_new(NULL);
    bool quoted = false;
    for (const char *at = list;; at++) {
        if (!*at || (*at == ',' && !quoted)) {
            if (quoted || !name->len)
                return sheaf_refuse(error, "--keep takes columns' names with commas between them");
            g_ptr_array_add(names, g_strdup(name->str));
            g_string_truncate(name, 0);
            if (!*at) return true;
        } else if (*at == '"' && quoted && at[1] == '"') {
            g_string_append_c(name, *at++);
        } else if (*at == '"' && (quoted || !name->len)) {
            quoted = !quoted;
        } else {
            g_string_append_c(name, *at);
        }
    }
}

static sheaf_trained *open_model(const sheaf_arguments *arguments, const sheaf_feature *extra,
                                 GError **error) {
    int64_t threads = 0;
    if (!sheaf_flag_number("threads", arguments->threads, 1, SHEAF_MOST_THREADS, &threads, error))
        return NULL;
    sheaf_trained *model =
        sheaf_trained_open(arguments->operands[0], extra, arguments->plug_ins, error);
    if (!model) return NULL;
    if (threads) model->scorer->options.threads = (int)threads;
    sheaf_explain_doubts(model->job, sheaf_warn);
    return model;
}

static bool print_predictions(const sheaf_trained *model, const sheaf_arguments *arguments,
                              GError **error) {
    sheaf_scorer *scorer = model->scorer;
    g_autoptr(sheaf_row_set) rows =
        sheaf_trained_read(model, arguments->operands + 1, false, error);
    if (!rows) return false;
    g_autofree sheaf_unseen_count *counts =
        sheaf_unseen_count_rows(scorer, rows, ROWS_CHECKED_FOR_UNSEEN_IDS);
    sheaf_unseen_warn(scorer, counts, sheaf_warn);
    g_autoptr(sheaf_prediction_printer) printer =
        sheaf_prediction_printer_new(stdout, rows->schema, scorer->options.heads, arguments->raw);
    return sheaf_scorer_score(scorer, rows, sheaf_sink_predictions, printer, error) &&
           sheaf_prediction_printer_finish(printer, error);
}

static int predict(const sheaf_arguments *arguments, GError **error) {
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
    if (arguments->keep && !split_names(arguments->keep, names, error)) return 0;
    g_autoptr(GPtrArray) tensors = g_ptr_array_new_with_free_func(g_free);
    g_autofree sheaf_feature *kept = g_new0(sheaf_feature, names->len + 1);
    for (guint i = 0; i < names->len; i++) {
        g_ptr_array_add(tensors, g_strdup_printf("kept%u", i));
        kept[i] = (sheaf_feature){
            .type = &sheaf_feature_text, .name = names->pdata[i], .tensor = tensors->pdata[i]};
    }
    g_autoptr(sheaf_trained) model = open_model(arguments, kept, error);
    if (model) print_predictions(model, arguments, error);
    return 0;
}

const sheaf_command sheaf_command_predict = {
    .name = "predict",
    .operands = "RUN DATA...",
    .summary = "Print the trained model's prediction for each row.",
    .flags = "keep raw threads plug-in",
    .run = predict,
};

static bool print_metrics(const sheaf_trained *model, const sheaf_arguments *arguments,
                          GError **error) {
    const sheaf_heads *heads = model->scorer->options.heads;
    bool has_auc = false;
    for (int h = 0; h < heads->count; h++) has_auc |= heads->each[h].loss->binary_labels;
    if (arguments->group_by && !has_auc)
        return sheaf_refuse(
            error,
            "--group-by gives an AUC, which needs labels of two classes, but %s was "
            "trained with loss: %s",
            arguments->operands[0], heads->each[0].loss->name);
    g_autoptr(sheaf_row_set) rows = sheaf_trained_read(model, arguments->operands + 1, true, error);
    json_auto_t *metrics = rows ? sheaf_assess(model->scorer, rows, sheaf_warn, error) : NULL;
    if (!metrics) return false;
    json_dumpf(metrics, stdout, JSON_REAL_PRECISION(15));
    putchar('\n');
    return true;
}

static int eval(const sheaf_arguments *arguments, GError **error) {
    const sheaf_feature group[] = {{.type = &sheaf_feature_category,
                                    .name = arguments->group_by,
                                    .tensor = SHEAF_GROUP_TENSOR},
                                   {0}};
    g_autoptr(sheaf_trained) model =
        open_model(arguments, arguments->group_by ? group : NULL, error);
    if (model) print_metrics(model, arguments, error);
    return 0;
}

const sheaf_command sheaf_command_eval = {
    .name = "eval",
    .operands = "RUN DATA...",
    .summary = "Print the trained model's metrics on the rows, as JSON.",
    .flags = "group-by threads plug-in",
    .run = eval,
};
