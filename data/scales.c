#include "data/scales.h"

#include <math.h>
#include <stdlib.h>

#include "base/random.h"

#define MEANS "means"
#define DEVIATIONS "deviations"
#define EDGES "edges"

/* Quantiles are exact up to this many rows, and beyond that are of a sample of this size. */
enum { SAMPLED_ROWS = 1 << 18 };

static json_t *edges_in(const json_t *json, const sheaf_feature *feature) {
    return json_object_get(json_object_get(json, EDGES), feature->name);
}

/* A number, or something else where it has yet to be measured. */
static json_t *entry_in(const json_t *json, const char *list, uint32_t place) {
    return json_array_get(json_object_get(json, list), place);
}

bool sheaf_scales_lack_edges(const sheaf_schema *schema, const json_t *json) {
    for (guint i = 0; i < schema->features->len; i++) {
        const sheaf_feature *feature = sheaf_schema_feature(schema, i);
        if (feature->buckets.quantiles && !edges_in(json, feature)) return true;
    }
    return false;
}

bool sheaf_scales_are_lacking(const sheaf_schema *schema, const json_t *json) {
    for (guint i = 0; i < schema->features->len; i++) {
        const sheaf_feature *feature = sheaf_schema_feature(schema, i);
        if (feature->transform == SHEAF_TRANSFORM_STANDARDIZE &&
            !json_is_number(entry_in(json, MEANS, feature->place)))
            return true;
    }
    return sheaf_scales_lack_edges(schema, json);
}

static int ascending(const void *x, const void *y) {
    return (*(const float *)x > *(const float *)y) - (*(const float *)x < *(const float *)y);
}

/* One row at a random place out of each of equal runs. Gives how many have a number. */
static size_t sample_sorted(const sheaf_row_set *rows, const sheaf_feature *feature,
                            float *sample) {
    SHEAF_WAITING_FOR(rows->storage, rows->path);
    int64_t runs = MIN(rows->count, SAMPLED_ROWS);
    size_t count = 0;
    for (int64_t run = 0; run < runs; run++) {
        int64_t first = run * rows->count / runs;
        uint64_t length = (uint64_t)((run + 1) * rows->count / runs - first);
        sheaf_row row =
            sheaf_row_set_at(rows, first + (int64_t)(sheaf_mix((uint64_t)run) % length));
        memcpy(&sample[count], row.bytes + feature->offset, sizeof *sample);
        count += !isnan(sample[count]);
    }
    qsort(sample, count, sizeof *sample, ascending);
    return count;
}

/* Where one value spans a quantile, the edge is the next value above it, so that no bucket is empty
 * and a common value, such as 0, is parted from the rest. */
static json_t *edges_of(const float *sorted, size_t count, size_t buckets) {
    json_t *edges = json_array();
    for (size_t i = 1, last = 0; i < buckets; i++) {
        size_t at = MAX(i * count / buckets, last);
        if (i > 1 && at == last) continue;
        while (at < count && sorted[at] == sorted[last]) at++;
        if (at == count) break;
        json_array_append_new(edges, json_real(sorted[last = at]));
    }
    return edges;
}

void sheaf_scales_measure_edges(const sheaf_row_set *rows, json_t *json) {
    g_autofree float *sample = g_new(float, SAMPLED_ROWS);
    json_t *all = json_copy(json_object_get(json, EDGES)) ?: json_object();
    for (guint i = 0; i < rows->schema->features->len; i++) {
        const sheaf_feature *feature = sheaf_schema_feature(rows->schema, i);
        if (!feature->buckets.quantiles || edges_in(json, feature)) continue;
        size_t count = sample_sorted(rows, feature, sample);
        json_object_set_new(all, feature->name,
                            edges_of(sample, count, (size_t)feature->buckets.quantiles));
    }
    json_object_set_new(json, EDGES, all);
}

void sheaf_scales_measure_numbers(const sheaf_statistics *statistics, json_t *json) {
    const sheaf_schema *schema = statistics->schema;
    json_auto_t *means = json_array();
    json_auto_t *deviations = json_array();
    bool any = false;
    for (guint i = 0; i < schema->features->len; i++) {
        const sheaf_feature *feature = sheaf_schema_feature(schema, i);
        if (feature->type->holds != SHEAF_HOLDS_FLOATS || feature->tensor) continue;
        bool scaled = feature->transform == SHEAF_TRANSFORM_STANDARDIZE;
        any |= scaled;
        for (uint32_t at = feature->place; at < feature->place + sheaf_feature_width(feature);
             at++) {
            if (json_is_number(entry_in(json, MEANS, at))) {
                json_array_append(means, entry_in(json, MEANS, at));
                json_array_append(deviations, entry_in(json, DEVIATIONS, at));
                continue;
            }
            const sheaf_moments *moments = &statistics->numerics[at];
            json_array_append_new(means, json_real(scaled ? moments->mean : 0));
            json_array_append_new(deviations,
                                  json_real(scaled ? sheaf_moments_deviation(moments) : 1));
        }
    }
    if (!any) return;
    json_object_set(json, MEANS, means);
    json_object_set(json, DEVIATIONS, deviations);
}

void sheaf_scales_copy(const json_t *earlier, json_t *json) {
    static const char *const keys[] = {MEANS, DEVIATIONS, EDGES};
    for (size_t i = 0; i < G_N_ELEMENTS(keys); i++)
        if (json_object_get(earlier, keys[i]))
            json_object_set(json, keys[i], json_object_get(earlier, keys[i]));
}

static void inherit_entry(json_t *json, const char *list, size_t length, uint32_t place,
                          json_t *entry) {
    if (!json_object_get(json, list)) json_object_set_new(json, list, json_array());
    json_t *entries = json_object_get(json, list);
    while (json_array_size(entries) < length) json_array_append_new(entries, json_null());
    json_array_set(entries, place, entry);
}

void sheaf_scales_inherit(const json_t *earlier, const sheaf_feature *forebear,
                          const sheaf_schema *schema, const sheaf_feature *feature, json_t *json) {
    if (feature->buckets.quantiles) {
        if (!json_object_get(json, EDGES)) json_object_set_new(json, EDGES, json_object());
        json_object_set(json_object_get(json, EDGES), feature->name, edges_in(earlier, forebear));
    }
    if (feature->transform != SHEAF_TRANSFORM_STANDARDIZE) return;
    for (const char *const *list = SHEAF_KEYS(MEANS, DEVIATIONS); *list; list++)
        inherit_entry(json, *list, schema->numerics, feature->place,
                      entry_in(earlier, *list, forebear->place));
}

static GArray *numbers_of(const json_t *list) {
    GArray *numbers = g_array_sized_new(false, false, sizeof(double), json_array_size(list) + 1);
    for (size_t i = 0; i < json_array_size(list); i++)
        g_array_append_val(numbers, (double){json_number_value(json_array_get(list, i))});
    return numbers;
}

static void edges_free(gpointer edges) {
    if (edges) g_array_unref(edges);
}

sheaf_scales *sheaf_scales_new(const sheaf_schema *schema, const json_t *json, GError **error) {
    g_autoptr(sheaf_scales) scales = g_new0(sheaf_scales, 1);
    scales->edges = g_ptr_array_new_with_free_func(edges_free);
    const json_t *means = json_object_get(json, MEANS);
    const json_t *deviations = json_object_get(json, DEVIATIONS);
    bool fits = !means || (json_array_size(means) == schema->numerics &&
                           json_array_size(deviations) == schema->numerics);
    for (guint i = 0; i < schema->features->len; i++) {
        const sheaf_feature *feature = sheaf_schema_feature(schema, i);
        const json_t *edges = edges_in(json, feature);
        g_ptr_array_add(scales->edges, edges ? numbers_of(edges) : NULL);
        fits &= edges || !feature->buckets.quantiles;
    }
    if (!fits) {
        g_set_error(error, SHEAF_ERROR, SHEAF_ERROR_INPUT,
                    "the job's features differ from those that the run measured");
        return NULL;
    }
    if (means) {
        scales->means = (void *)g_array_free(numbers_of(means), false);
        scales->deviations = (void *)g_array_free(numbers_of(deviations), false);
    }
    return g_steal_pointer(&scales);
}

void sheaf_scales_free(sheaf_scales *scales) {
    if (!scales) return;
    sheaf_candidates_free(scales->candidates);
    g_free(scales->means);
    g_free(scales->deviations);
    g_ptr_array_unref(scales->edges);
    g_free(scales);
}

const GArray *sheaf_scales_edges(const sheaf_scales *scales, const sheaf_feature *feature) {
    if (!feature->buckets.quantiles) return feature->buckets.edges;
    return scales ? scales->edges->pdata[feature->index] : NULL;
}
