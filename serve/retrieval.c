#include "serve/retrieval.h"

#include <inttypes.h>
#include <math.h>

#include "graph/providers/openblas.h"
#include "serve/metrics_report.h"

/* Queries meet all candidates a few at a time, so that their cosines take about this many floats.
 */
enum { COSINES_AT_ONCE = 1 << 22, FEWEST_QUERIES_AT_ONCE = 4 };

typedef struct {
    const sheaf_retrieval *retrieval;
    float *items; /* [candidates, width] */
    size_t items_filled;
    sheaf_buffer cosines;
    double weight;
    double *hits, *gains; /* weighted sums, for each K */
} ranker;

static void keep_items(const sheaf_batch *batch G_GNUC_UNUSED, const sheaf_scored_rows *rows,
                       void *data) {
    ranker *r = data;
    memcpy(r->items + r->items_filled, rows->outputs, rows->count * rows->width * sizeof(float));
    r->items_filled += rows->count * rows->width;
}

/* Counted from 0. Equal cosines go in the candidates' order, so ties favour no row's own item. */
static int64_t rank_of(const float *cosines, size_t count, size_t own) {
    int64_t rank = 0;
    for (size_t i = 0; i < own; i++) rank += cosines[i] >= cosines[own];
    for (size_t i = own + 1; i < count; i++) rank += cosines[i] > cosines[own];
    return rank;
}

static void add_row(ranker *r, const float *cosines, uint64_t key, double weight) {
    const sheaf_candidates *candidates = r->retrieval->candidates;
    int64_t own = sheaf_candidates_find(candidates, key);
    r->weight += weight;
    if (own < 0 || isnan(cosines[own])) return;
    int64_t rank = rank_of(cosines, candidates->count, (size_t)own);
    for (int k = 0; k < r->retrieval->tops.count; k++) {
        if (rank >= r->retrieval->tops.values[k]) continue;
        r->hits[k] += weight;
        r->gains[k] += weight / log2((double)rank + 2);
    }
}

static void rank_rows(const sheaf_batch *batch, const sheaf_scored_rows *rows, void *data) {
    ranker *r = data;
    const uint64_t *keys = sheaf_batch_tensor(batch, SHEAF_INPUT_ITEM_KEYS)->data;
    size_t candidates = r->retrieval->candidates->count;
    size_t at_once = MAX(COSINES_AT_ONCE / candidates, FEWEST_QUERIES_AT_ONCE);
    for (size_t first = 0; first < rows->count; first += at_once) {
        sheaf_product cosines = {.m = MIN(at_once, rows->count - first),
                                 .n = candidates,
                                 .k = rows->width,
                                 .trans_b = true,
                                 .a = rows->outputs + first * rows->width,
                                 .b = r->items};
        cosines.out = sheaf_buffer_reserve(&r->cosines, cosines.m * candidates * sizeof(float));
        sheaf_blas_multiply(&cosines);
        for (size_t i = 0; i < cosines.m; i++)
            add_row(r, cosines.out + i * candidates, keys[first + i], rows->weights[first + i]);
    }
}

static void set_at_top(json_t *metrics, const char *stem, int64_t top, double value) {
    g_autofree char *name = g_strdup_printf("%s@%" PRId64, stem, top);
    sheaf_metrics_set(metrics, name, value, NULL);
}

bool sheaf_retrieval_assess(const sheaf_retrieval *retrieval, const sheaf_row_set *rows,
                            json_t *metrics, GError **error) {
    g_autoptr(sheaf_row_set) candidates =
        sheaf_candidates_rows(retrieval->candidates, rows->schema, error);
    if (!candidates) return false;
    size_t width = (size_t)sheaf_heads_width(retrieval->item->options.heads);
    g_autofree float *items = g_malloc_n(retrieval->candidates->count, width * sizeof *items);
    g_autofree double *hits = g_new0(double, (size_t)retrieval->tops.count);
    g_autofree double *gains = g_new0(double, (size_t)retrieval->tops.count);
    ranker r = {.retrieval = retrieval, .items = items, .hits = hits, .gains = gains};
    bool ranked = sheaf_scorer_score(retrieval->item, candidates, keep_items, &r, error) &&
                  sheaf_scorer_score(retrieval->query, rows, rank_rows, &r, error);
    sheaf_buffer_clear(&r.cosines);
    for (int k = 0; ranked && k < retrieval->tops.count; k++) {
        set_at_top(metrics, "recall", retrieval->tops.values[k], hits[k] / r.weight);
        set_at_top(metrics, "ndcg", retrieval->tops.values[k], gains[k] / r.weight);
    }
    return ranked;
}
