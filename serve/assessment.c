#include "serve/assessment.h"

#include <math.h>

#include "serve/group_auc.h"
#include "serve/metrics_report.h"
#include "serve/unseen.h"

enum { MOST_BINS = 1 << 20 };

typedef struct {
    sheaf_tallies *tallies;
    GPtrArray *groups; /* by head: a sheaf_group_auc, or NULL if it has none */
} assessment;

static bool has_groups(const sheaf_schema *schema) {
    for (guint i = 0; i < schema->parts->len; i++)
        if (g_str_equal(sheaf_schema_part(schema, i)->name, SHEAF_GROUP_TENSOR)) return true;
    return false;
}

static void add_rows(const sheaf_batch *batch, const sheaf_scored_rows *rows, void *data) {
    const assessment *a = data;
    sheaf_tallies_add(a->tallies, rows);
    for (int h = 0; h < a->tallies->count; h++) {
        if (!a->groups->pdata[h]) continue;
        const uint64_t *keys = sheaf_batch_tensor(batch, SHEAF_GROUP_TENSOR)->data;
        const float *predictions = a->tallies->each[h]->predictions.data;
        for (size_t i = 0; i < rows[h].count; i++)
            if (sheaf_row_is_labelled(&rows[h], i))
                sheaf_group_auc_add(a->groups->pdata[h], keys[i], predictions[i], rows[h].labels[i],
                                    rows[h].weights[i]);
    }
}

json_t *sheaf_assess(sheaf_scorer *scorer, const sheaf_row_set *rows,
                     void (*warn)(const char *message), GError **error) {
    const sheaf_heads *heads = scorer->options.heads;
    g_autoptr(sheaf_tallies) tallies = sheaf_tallies_new(heads, MOST_BINS);
    g_autoptr(GPtrArray) groups =
        g_ptr_array_new_with_free_func((GDestroyNotify)sheaf_group_auc_free);
    for (int h = 0; h < heads->count; h++) {
        bool grouped = has_groups(rows->schema) && heads->each[h].loss->binary_labels;
        g_ptr_array_add(groups, grouped ? sheaf_group_auc_new() : NULL);
    }
    assessment a = {.tallies = tallies, .groups = groups};
    if (!sheaf_scorer_score(scorer, rows, add_rows, &a, error)) return NULL;
    json_t *metrics = sheaf_metrics_json(tallies);
    for (int h = 0; h < heads->count; h++)
        if (groups->pdata[h])
            sheaf_metrics_set(
                sheaf_metrics_of_head(metrics, &heads->each[h]), "gauc",
                isfinite(tallies->each[h]->loss) ? sheaf_group_auc_value(groups->pdata[h]) : NAN,
                "grouped AUC is undefined, as no group has rows of both classes");
    g_autofree sheaf_unseen_count *counts = sheaf_unseen_count_rows(scorer, rows, rows->count);
    json_object_set_new(metrics, "unseen", sheaf_unseen_json(rows->schema, counts));
    sheaf_unseen_warn(scorer, counts, warn);
    return metrics;
}
