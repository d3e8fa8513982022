/* An amount. It is standardized only as a batch is filled, since that needs all rows first. */
#include <math.h>

#include "data/encoder.h"
#include "data/export/exporter.h"

/* Most amounts are small counts, whose logarithms are kept. */
static double signed_log1p(double x) {
    enum { KEPT = 1024 };
    static double logs[KEPT];
    static gsize ready;
    if (g_once_init_enter(&ready)) {
        for (int i = 0; i < KEPT; i++) logs[i] = log1p(i);
        g_once_init_leave(&ready, 1);
    }
    double size = fabs(x);
    return copysign(size < KEPT && size == (int)size ? logs[(int)size] : log1p(size), x);
}

static const char *problem_as_id(double id) {
    if (id != floor(id))
        return "is not a whole number, but the model casts it to an id; if it is an amount, list "
               "the column in data.numeric";
    return id == (double)(float)id ? NULL
                                   : "is an id that the model's float32 input cannot hold exactly";
}

/* Whether a missing one is left as NaN, to become the mean. */
static bool keeps_missing(const sheaf_feature *feature) {
    return feature->transform == SHEAF_TRANSFORM_STANDARDIZE && !feature->missing_is_zero;
}

static void encode(sheaf_encoder *e, const sheaf_feature *feature, sheaf_column column) {
    double missing = keeps_missing(feature) ? NAN : 0;
    for (size_t row = 0; row < e->chunk->rows; row++) {
        sheaf_cell cell = sheaf_column_cell(column, row);
        double x = 0;
        if (!sheaf_encoder_number(e, feature, row, cell, &x)) continue;
        const char *problem = feature->holds_id ? problem_as_id(x) : NULL;
        x = isnan(x) ? missing : x;
        float *out = sheaf_encoder_place(e, feature, row);
        *out = (float)(feature->transform == SHEAF_TRANSFORM_LOG1P ? signed_log1p(x) : x);
        if (problem || isinf(*out))
            sheaf_encoder_refuse(e, feature, row, cell, problem ?: "is too large for float32");
    }
}

static sheaf_fed_as fed_as(const sheaf_feature *feature G_GNUC_UNUSED) {
    return SHEAF_FED_FLOAT;
}

/* In double precision, as when it is read from text. */
static sheaf_served serve(sheaf_exporter *exporter, const sheaf_feature *feature) {
    sheaf_writer *w = exporter->writer;
    const char *x = sheaf_write_axis(w, sheaf_exporter_floats(exporter, feature), 1);
    if (!keeps_missing(feature)) x = sheaf_write_nan_as_zero(w, x);
    if (feature->transform == SHEAF_TRANSFORM_NONE) return (sheaf_served){.values = x};
    x = sheaf_write_cast(w, x, SHEAF_ONNX_DOUBLE);
    if (feature->transform == SHEAF_TRANSFORM_LOG1P) {
        const char *sum = SHEAF_WRITE(w, "Add", SHEAF_WRITE(w, "Abs", x),
                                      sheaf_write_doubles(w, &(double){1}, 1));
        x = SHEAF_WRITE(w, "Mul", SHEAF_WRITE(w, "Sign", x), SHEAF_WRITE(w, "Log", sum));
    } else {
        const sheaf_scales *scales = exporter->scales;
        x = SHEAF_WRITE(w, "Sub", x, sheaf_write_doubles(w, scales->means + feature->place, 1));
        x = SHEAF_WRITE(w, "Div", x,
                        sheaf_write_doubles(w, scales->deviations + feature->place, 1));
    }
    x = sheaf_write_cast(w, x, SHEAF_ONNX_FLOAT);
    return (sheaf_served){.values = keeps_missing(feature) ? sheaf_write_nan_as_zero(w, x) : x};
}

const sheaf_feature_type sheaf_feature_number = {
    .name = "number",
    .keys = SHEAF_KEYS("column", "transform"),
    .holds = SHEAF_HOLDS_FLOATS,
    .encode = encode,
    .fed_as = fed_as,
    .serve = serve,
};
