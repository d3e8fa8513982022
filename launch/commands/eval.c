/* sheaf eval */
#include "launch/commands/model.h"
#include "launch/run/console.h"
#include "serve/assessment.h"
#include "serve/retrieval.h"

static bool read_tops(const char *list, GArray *tops, GError **error) {
    g_auto(GStrv) words = g_strsplit(*list ? list : ",", ",", 0);
    for (GStrv word = words; *word; word++) {
        gint64 top = 0;
        if (!g_ascii_string_to_signed(g_strstrip(*word), 10, 1, INT64_MAX, &top, NULL))
            return sheaf_refuse(error, "--top takes counts from 1 up, with commas between them");
        g_array_append_val(tops, top);
    }
    return true;
}

static bool check_flags(const sheaf_job *job, const sheaf_arguments *arguments, GError **error) {
    const sheaf_heads *heads = &job->objective.heads;
    bool has_auc = false;
    for (int h = 0; h < heads->count; h++) has_auc |= heads->each[h].loss->binary_labels;
    if (arguments->group_by && !has_auc)
        return sheaf_refuse(
            error,
            "--group-by gives an AUC, which needs labels of two classes, but %s was "
            "trained with loss: %s",
            arguments->operands[0], heads->each[0].loss->name);
    return !arguments->top || sheaf_job_retrieves(job) ||
           sheaf_refuse(error, "--top needs a model of the type two_tower");
}

/* It is of the model's step, though a running job may have saved a later one since. */
static sheaf_trained *open_tower(const sheaf_trained *model, const sheaf_arguments *arguments,
                                 sheaf_tower tower, GError **error) {
    sheaf_trained_options wanted = {.use = {.predicts = true, .tower = tower},
                                    .step = model->scorer->step};
    return sheaf_arguments_open(arguments, wanted, error);
}

static bool add_retrieval(const sheaf_trained *model, const sheaf_arguments *arguments,
                          const GArray *tops, const sheaf_row_set *rows, json_t *metrics,
                          GError **error) {
    g_autoptr(sheaf_trained) query = open_tower(model, arguments, SHEAF_QUERY_TOWER, error);
    g_autoptr(sheaf_trained) item =
        query ? open_tower(model, arguments, SHEAF_ITEM_TOWER, error) : NULL;
    if (!item) return false;
    sheaf_retrieval retrieval = {.query = query->scorer,
                                 .item = item->scorer,
                                 .candidates = model->scorer->scales->candidates,
                                 .tops = {.values = (void *)tops->data, .count = (int)tops->len}};
    return sheaf_retrieval_assess(&retrieval, rows, metrics, error);
}

static bool print_metrics(const sheaf_arguments *arguments, GError **error) {
    g_autoptr(GArray) tops = g_array_new(false, false, sizeof(int64_t));
    if (arguments->top && !read_tops(arguments->top, tops, error)) return false;
    const sheaf_feature group[] = {{.type = &sheaf_feature_category,
                                    .name = arguments->group_by,
                                    .tensor = SHEAF_GROUP_TENSOR},
                                   {0}};
    sheaf_trained_options wanted = {.extra = arguments->group_by ? group : NULL};
    g_autoptr(sheaf_trained) model = sheaf_arguments_open(arguments, wanted, error);
    if (!model || !check_flags(model->job, arguments, error)) return false;
    g_autoptr(sheaf_row_set) rows = sheaf_trained_read(model, arguments->operands + 1, true, error);
    json_auto_t *metrics = rows ? sheaf_assess(model->scorer, rows, sheaf_warn, error) : NULL;
    if (!metrics || (tops->len && !add_retrieval(model, arguments, tops, rows, metrics, error)))
        return false;
    json_dumpf(metrics, stdout, JSON_REAL_PRECISION(15));
    putchar('\n');
    return true;
}

static int eval(const sheaf_arguments *arguments, GError **error) {
    print_metrics(arguments, error);
    return 0;
}

const sheaf_command sheaf_command_eval = {
    .name = "eval",
    .operands = "RUN DATA...",
    .summary = "Print the trained model's metrics on the rows, as JSON.",
    .flags = "group-by top step threads plug-in",
    .run = eval,
};
