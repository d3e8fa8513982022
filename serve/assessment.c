#include "serve/assessment.h"

#include <math.h>

#include "serve/group_auc.h"
#include "serve/metrics_report.h"
#include "serve/unseen.h"

enum { MOST_BINS = 1 << 20 };

typedef struct {
    sheaf_tally *tally;
    sheaf_group_auc *groups; /* NULL unless the rows are grouped */
} assessment;

static bool has_groups(const sheaf_schema *schema) {
    for (guint i = 0; i < schema->parts->len; i++)
        if (g_str_equal(sheaf_schema_part(schema, i)->name, SHEAF_GROUP_TENSOR)) return true;
    return false;
}

static void add_rows(const sheaf_batch *batch, const sheaf_scored_rows *rows, void *data) {
    const assessment *a = data;
    sheaf_tally_add(a->tally, rows);
    if (!a->groups) return;
    const uint64_t *keys = sheaf_batch_tensor(batch, SHEAF_GROUP_TENSOR)->data;
    const float *predictions = a->tally->predictions.data;
    for (size_t i = 0; i < rows->count; i++)
        sheaf_group_auc_add(a->groups, keys[i], predictions[i], rows->labels[i], rows->weights[i]);
}

json_t *sheaf_assess(sheaf_scorer *scorer, const sheaf_row_set *rows,
                     void (*warn)(const char *message), GError **error) {
    g_autoptr(sheaf_tally) tally = sheaf_tally_new(scorer->options.head, MOST_BINS);
    g_autoptr(sheaf_group_auc) groups = has_groups(rows->schema) ? sheaf_group_auc_new() : NULL;
    assessment a = {.tally = tally, .groups = groups};
    if (!sheaf_scorer_score(scorer, rows, add_rows, &a, error)) return NULL;
    json_t *metrics = sheaf_metrics_json(tally);
    if (groups)
        sheaf_metrics_set(metrics, "gauc",
                          isfinite(tally->loss) ? sheaf_group_auc_value(groups) : NAN,
                          "grouped AUC is undefined, as no group has rows of both classes");
    g_autofree sheaf_unseen_count *counts = sheaf_unseen_count_rows(scorer, rows, rows->count);
    json_object_set_new(metrics, "unseen", sheaf_unseen_json(rows->schema, counts));
    sheaf_unseen_warn(scorer, counts, warn);
    return metrics;
}
