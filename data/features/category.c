/* One id: a cell's text, a number's bucket, or a part of a time. The ids of the last two are
 * numbers, and a missing one is the empty text, as an empty cell is. */
#include <math.h>

#include "data/cells/time.h"
#include "data/encoder.h"
#include "data/export/exporter.h"

static bool has_buckets(const sheaf_feature *feature) {
    return feature->buckets.quantiles || feature->buckets.edges;
}

static char *check(const sheaf_feature *feature, const sheaf_schema *schema G_GNUC_UNUSED,
                   const char **key) {
    *key = "buckets";
    return has_buckets(feature) && feature->time ? g_strdup("cannot go with time") : NULL;
}

static void put_id(sheaf_encoder *e, const sheaf_feature *feature, size_t row, sheaf_cell id) {
    *(uint64_t *)sheaf_encoder_place(e, feature, row) = sheaf_encoder_key(e, feature, id);
}

/* In float32, which is how an exported graph gets the number. */
static int64_t bucket_of(const GArray *edges, float x) {
    guint low = 0;
    for (guint high = edges->len; low < high;) {
        guint middle = (low + high) / 2;
        if ((float)g_array_index(edges, double, middle) <= x)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void encode_buckets(sheaf_encoder *e, const sheaf_feature *feature, sheaf_column column) {
    const GArray *edges = sheaf_scales_edges(e->options.scales, feature);
    for (size_t row = 0; row < e->chunk->rows; row++) {
        float x = 0;
        if (!sheaf_encoder_float(e, feature, row, sheaf_column_cell(column, row), &x)) continue;
        if (edges)
            put_id(e, feature, row,
                   isnan(x) ? sheaf_cell_of("") : sheaf_cell_of_integer(bucket_of(edges, x)));
        else /* the edges are yet to be measured from these very numbers */
            memcpy(sheaf_encoder_place(e, feature, row), &x, sizeof x);
    }
}

/* A part of a time is found in steps, each of which is (x * times + plus) / over % modulo. So one
 * list serves both to encode and to export. The first step moves any time to after a 1 March that
 * begins a cycle of 400 years, and was a Wednesday, so that no number is negative. */
typedef struct {
    int64_t times, plus, over, modulo;
} time_step;

enum { DAYS_IN_400_YEARS = 146097, DAYS_TO_1970 = 719468 + 4 * DAYS_IN_400_YEARS };
#define SECONDS_TO_1970 ((int64_t)DAYS_TO_1970 * SHEAF_SECONDS_IN_A_DAY)
#define TO_DAYS                                                                                    \
    { 1, SECONDS_TO_1970, SHEAF_SECONDS_IN_A_DAY, DAYS_IN_400_YEARS }
#define ANY INT64_MAX

static const time_step *const time_steps[] = {
    [SHEAF_HOUR] = (const time_step[]){{1, SECONDS_TO_1970, 3600, 24}, {0}},
    [SHEAF_WEEKDAY] = (const time_step[]){TO_DAYS, {1, 2, 1, 7}, {0}}, /* Monday is 0 */
    [SHEAF_MONTH] = (const time_step[]){TO_DAYS,
                                        {4, 3, 1, DAYS_IN_400_YEARS},
                                        {1, 0, 4, ANY}, /* the day of its century */
                                        {4, 3, 1, 4 * 365 + 1},
                                        {1, 0, 4, ANY},            /* of its year, from March */
                                        {5, 2 + 2 * 153, 153, 12}, /* five months have 153 days */
                                        {1, 1, 1, ANY},            /* January is 1 */
                                        {0}},
};

static void encode_times(sheaf_encoder *e, const sheaf_feature *feature, sheaf_column column) {
    for (size_t row = 0; row < e->chunk->rows; row++) {
        sheaf_cell cell = sheaf_column_cell(column, row);
        int64_t x = 0;
        sheaf_number_kind kind = sheaf_cell_time(cell, &x);
        if (sheaf_encoder_is_missing(e, cell)) kind = SHEAF_MISSING;
        if (kind == SHEAF_NOT_A_NUMBER)
            sheaf_encoder_refuse(e, feature, row, cell,
                                 "is not a time; write it as epoch seconds or milliseconds, or in "
                                 "ISO 8601, as 2024-01-31 09:30:00");
        for (const time_step *step = time_steps[feature->time]; step->over; step++)
            x = (x * step->times + step->plus) / step->over % step->modulo;
        put_id(e, feature, row,
               kind == SHEAF_NUMBER ? sheaf_cell_of_integer(x) : sheaf_cell_of(""));
    }
}

static void encode_texts(sheaf_encoder *e, const sheaf_feature *feature, sheaf_column column) {
    for (size_t row = 0; row < e->chunk->rows; row++) {
        sheaf_column rest = {column.cells + row * column.stride, column.stride};
        row += sheaf_encoder_keys(e, feature, rest, e->chunk->rows - row,
                                  sheaf_encoder_place(e, feature, row), e->options.schema->stride);
        if (row < e->chunk->rows)
            sheaf_encoder_refuse(e, feature, row, sheaf_column_cell(column, row),
                                 "is a list, but a category is one value");
    }
}

static void encode(sheaf_encoder *e, const sheaf_feature *feature, sheaf_column column) {
    if (feature->time)
        encode_times(e, feature, column);
    else if (has_buckets(feature))
        encode_buckets(e, feature, column);
    else
        encode_texts(e, feature, column);
}

static sheaf_fed_as fed_as(const sheaf_feature *feature) {
    return feature->time          ? SHEAF_FED_INT64
           : has_buckets(feature) ? SHEAF_FED_FLOAT
                                  : SHEAF_FED_STRING;
}

static const char *text_unless(sheaf_writer *w, const char *missing, const char *numbers) {
    return SHEAF_WRITE(w, "Where", missing, sheaf_write_text(w, ""),
                       sheaf_write_cast(w, numbers, SHEAF_ONNX_STRING));
}

/* An edge of NaN, which nothing reaches, keeps the list from being empty. */
static const char *serve_buckets(sheaf_exporter *exporter, const sheaf_feature *feature) {
    sheaf_writer *w = exporter->writer;
    const GArray *edges = sheaf_scales_edges(exporter->scales, feature);
    float *narrow = g_new(float, edges->len + 1);
    for (guint i = 0; i < edges->len; i++) narrow[i] = (float)g_array_index(edges, double, i);
    narrow[edges->len] = NAN;
    const char *x = sheaf_exporter_floats(exporter, feature);
    const char *reached =
        SHEAF_WRITE(w, "GreaterOrEqual", sheaf_write_axis(w, x, 1),
                    sheaf_write_tensor(
                        w, NULL, sheaf_tensor_of(SHEAF_TYPE(SHEAF_F32, edges->len + 1), narrow)));
    return text_unless(w, SHEAF_WRITE(w, "IsNaN", x),
                       sheaf_write_sum(w, sheaf_write_cast(w, reached, SHEAF_ONNX_INT64), 1));
}

/* The least int64, which is numpy's NaT, is a missing time. Larger units are divided as in
 * sheaf_cell_time. */
static const char *serve_times(sheaf_exporter *exporter, const sheaf_feature *feature) {
    sheaf_writer *w = exporter->writer;
    const char *x = sheaf_exporter_column(exporter, feature);
    const char *missing = SHEAF_WRITE(w, "Equal", x, SHEAF_WRITE_INTS(w, INT64_MIN));
    const char *thousand = SHEAF_WRITE_INTS(w, 1000);
    x = SHEAF_WRITE(w, "Where", missing, SHEAF_WRITE_INTS(w, 0), x);
    for (int unit = 0; unit < 3; unit++) {
        const char *is_large = SHEAF_WRITE(w, "GreaterOrEqual", SHEAF_WRITE(w, "Abs", x),
                                           SHEAF_WRITE_INTS(w, (int64_t)SHEAF_LEAST_MILLISECONDS));
        const char *floored = SHEAF_WRITE(w, "Sub", x, SHEAF_WRITE(w, "Mod", x, thousand));
        x = SHEAF_WRITE(w, "Where", is_large, SHEAF_WRITE(w, "Div", floored, thousand), x);
    }
    for (const time_step *step = time_steps[feature->time]; step->over; step++) {
        x = SHEAF_WRITE(w, "Mul", x, SHEAF_WRITE_INTS(w, step->times));
        x = SHEAF_WRITE(w, "Add", x, SHEAF_WRITE_INTS(w, step->plus));
        x = SHEAF_WRITE(w, "Div", x, SHEAF_WRITE_INTS(w, step->over));
        x = SHEAF_WRITE(w, "Mod", x, SHEAF_WRITE_INTS(w, step->modulo));
    }
    return text_unless(w, missing, x);
}

static sheaf_served serve(sheaf_exporter *exporter, const sheaf_feature *feature) {
    const char *ids = feature->time          ? serve_times(exporter, feature)
                      : has_buckets(feature) ? serve_buckets(exporter, feature)
                                             : sheaf_exporter_category(exporter, feature);
    return (sheaf_served){.values = sheaf_write_axis(
                              exporter->writer, sheaf_exporter_rows(exporter, feature, ids), 1)};
}

const sheaf_feature_type sheaf_feature_category = {
    .name = "category",
    .keys = SHEAF_KEYS("column", "table", "dim", "buckets", "time"),
    .holds = SHEAF_HOLDS_ID,
    .has_table = true,
    .check = check,
    .encode = encode,
    .fed_as = fed_as,
    .serve = serve,
};
