/* sheaf predict */
#include "launch/commands/model.h"
#include "launch/run/console.h"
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
    sheaf_trained_options wanted = {.use.predicts = true, .extra = kept};
    g_autoptr(sheaf_trained) model = sheaf_arguments_open(arguments, wanted, error);
    if (model) print_predictions(model, arguments, error);
    return 0;
}

const sheaf_command sheaf_command_predict = {
    .name = "predict",
    .operands = "RUN DATA...",
    .summary = "Print the trained model's prediction for each row.",
    .flags = "keep raw tower step threads plug-in",
    .run = predict,
};
