/* Any number of ids, which a built-in model pools into one vector. An imported model gets them as
 * they are, padded with 0 to the list's length. */
#include "data/cells/list.h"

#include <inttypes.h>
#include <math.h>

#include "base/text.h"
#include "data/encoder.h"
#include "data/export/exporter.h"
#include "data/export/text.h"

static const char *separator_of(const sheaf_feature *feature) {
    return feature->separator ?: "|";
}

/* A weighted mean divides by the sum of the weights' sizes. */
static bool divides_weights(const sheaf_feature *feature) {
    return feature->weighted && feature->pooling == SHEAF_POOL_MEAN;
}

static char *check_query(const sheaf_feature *feature, const sheaf_schema *schema) {
    bool attends = feature->pooling == SHEAF_POOL_ATTENTION;
    if (!feature->query) return g_strdup(attends ? "is missing, which attention needs" : NULL);
    if (!attends) return g_strdup("needs pooling: attention");
    const sheaf_feature *query = sheaf_schema_find(schema, feature->query);
    g_autofree char *quoted = sheaf_text_quote(feature->query, strlen(feature->query));
    if (!query || query->type->holds != SHEAF_HOLDS_ID)
        return g_strdup_printf("is %s, which is no feature of type category or cross", quoted);
    int64_t own = sheaf_schema_table(schema, (size_t)feature->table_index)->dim;
    int64_t other = sheaf_schema_table(schema, (size_t)query->table_index)->dim;
    return own == other ? NULL
                        : g_strdup_printf("is %s, whose dim is %" PRId64 " and not %" PRId64
                                          " as the list's is",
                                          quoted, other, own);
}

static char *check(const sheaf_feature *feature, const sheaf_schema *schema, const char **key) {
    *key = "separator";
    if (feature->weighted && strchr(separator_of(feature), ':'))
        return g_strdup("cannot have a colon, since the items are id:weight");
    *key = "query";
    return check_query(feature, schema);
}

/* Each of the `count` items becomes a key and a factor. */
static void encode_weighted(sheaf_encoder *e, const sheaf_feature *feature, size_t row,
                            const sheaf_cell *items, size_t count, uint64_t *out) {
    double total = 0;
    for (size_t i = 0; i < count; i++) {
        sheaf_cell id;
        sheaf_cell weight;
        float factor = NAN;
        if (sheaf_item_weighted(items[i], &id, &weight) &&
            !sheaf_encoder_float(e, feature, row, weight, &factor))
            return;
        if (isnan(factor)) {
            sheaf_encoder_refuse(e, feature, row, items[i], "is not id:weight");
            return;
        }
        out[2 * i] = sheaf_encoder_key(e, feature, id);
        memcpy(&out[2 * i + 1], &factor, sizeof factor);
        total += fabsf(factor);
    }
    for (size_t i = 0; i < count && divides_weights(feature) && total > 0; i++) {
        float factor = 0;
        memcpy(&factor, &out[2 * i + 1], sizeof factor);
        factor = (float)(factor / total);
        memcpy(&out[2 * i + 1], &factor, sizeof factor);
    }
}

static void encode_row(sheaf_encoder *e, const sheaf_feature *feature, size_t row,
                       sheaf_cell cell) {
    const char *problem = sheaf_cell_items(cell, separator_of(feature), e->options.schema->rules,
                                           e->cells, e->copies);
    if (problem) sheaf_encoder_refuse(e, feature, row, cell, problem);
    if (problem || !e->cells->len) return;
    size_t count = feature->length ? MIN(e->cells->len, (size_t)feature->length) : e->cells->len;
    const sheaf_cell *items = &g_array_index(e->cells, sheaf_cell, e->cells->len - count);
    uint64_t *out = feature->type->holds == SHEAF_HOLDS_BAG
                        ? sheaf_encoder_bag(e, feature, row, count)
                        : sheaf_encoder_place(e, feature, row);
    if (feature->weighted) {
        encode_weighted(e, feature, row, items, count, out);
        return;
    }
    if (sheaf_encoder_keys(e, feature, (sheaf_column){items, 1}, count, out, sizeof *out) < count)
        sheaf_encoder_refuse(e, feature, row, cell, "has weights, which need weighted: true");
}

static void encode(sheaf_encoder *e, const sheaf_feature *feature, sheaf_column column) {
    for (size_t row = 0; row < e->chunk->rows; row++)
        encode_row(e, feature, row, sheaf_column_cell(column, row));
}

static sheaf_fed_as fed_as(const sheaf_feature *feature G_GNUC_UNUSED) {
    return SHEAF_FED_STRING;
}

/* The most colons that any of its ids has. */
static int most_colons(const GArray *ids) {
    int most = 0;
    for (guint i = 0; i < ids->len; i++) {
        int colons = 0;
        for (const char *c = g_array_index(ids, sheaf_id, i).text; *c; c++) colons += *c == ':';
        most = MAX(most, colons);
    }
    return most;
}

static const char *divided(sheaf_writer *w, const char *factors) {
    const char *total =
        sheaf_write_axis(w, sheaf_write_sum(w, SHEAF_WRITE(w, "Abs", factors), 1), 1);
    const char *is_zero = SHEAF_WRITE(w, "Equal", total, sheaf_write_scalar(w, 0));
    return SHEAF_WRITE(w, "Div", factors,
                       SHEAF_WRITE(w, "Where", is_zero, sheaf_write_scalar(w, 1), total));
}

static sheaf_served serve(sheaf_exporter *exporter, const sheaf_feature *feature) {
    sheaf_writer *w = exporter->writer;
    sheaf_cell_rules rules = exporter->schema->rules;
    const char *items = sheaf_write_items(w, sheaf_exporter_column(exporter, feature),
                                          separator_of(feature), feature->length, rules);
    sheaf_served served = {.present = sheaf_write_matches(w, items, "(?s).+")};
    if (feature->weighted) {
        const char *weights = NULL;
        items = sheaf_write_weighted(w, items, most_colons(sheaf_ids_of(exporter->ids, feature)),
                                     &weights);
        served.factors = sheaf_write_nan_as_zero(w, sheaf_write_number(w, weights));
        if (divides_weights(feature)) served.factors = divided(w, served.factors);
    }
    served.values = sheaf_exporter_rows(exporter, feature, sheaf_write_category(w, items, rules));
    return served;
}

static sheaf_served serve_padded(sheaf_exporter *exporter, const sheaf_feature *feature) {
    sheaf_writer *w = exporter->writer;
    sheaf_served bag = serve(exporter, feature);
    const char *rows = SHEAF_WRITE(w, "Where", bag.present, bag.values, SHEAF_WRITE_INTS(w, 0));
    rows = SHEAF_WRITE(w, "Pad", rows, SHEAF_WRITE_INTS(w, 0, 0, 0, feature->length));
    return (sheaf_served){.values = SHEAF_WRITE(w, "Slice", rows, SHEAF_WRITE_INTS(w, 0),
                                                SHEAF_WRITE_INTS(w, feature->length),
                                                SHEAF_WRITE_INTS(w, 1))};
}

const sheaf_feature_type sheaf_feature_padded_list = {
    .name = "list",
    .holds = SHEAF_HOLDS_ID,
    .has_table = true,
    .encode = encode,
    .fed_as = fed_as,
    .serve = serve_padded,
};

const sheaf_feature_type sheaf_feature_list = {
    .name = "list",
    .keys =
        SHEAF_KEYS("column", "table", "dim", "separator", "length", "weighted", "pooling", "query"),
    .holds = SHEAF_HOLDS_BAG,
    .has_table = true,
    .check = check,
    .encode = encode,
    .fed_as = fed_as,
    .serve = serve,
};
