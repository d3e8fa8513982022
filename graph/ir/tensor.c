#include "graph/ir/tensor.h"

static const struct {
    const char *name;
    size_t size;
} dtypes[] = {
    [SHEAF_F32] = {"f32", 4},   [SHEAF_I64] = {"i64", 8},     [SHEAF_I32] = {"i32", 4},
    [SHEAF_BOOL] = {"bool", 1}, [SHEAF_TABLE] = {"table", 0},
};

size_t sheaf_dtype_size(sheaf_dtype dtype) {
    return dtypes[dtype].size;
}

int64_t sheaf_type_span(const sheaf_type *type, int from, int to) {
    int64_t product = 1;
    for (int i = from; i < to; i++) {
        if (type->dims[i] < 0) return SHEAF_DIM_UNKNOWN;
        if (__builtin_mul_overflow(product, type->dims[i], &product)) product = INT64_MAX;
    }
    return product;
}

int64_t sheaf_type_count(const sheaf_type *type) {
    return sheaf_type_span(type, 0, type->rank);
}

double sheaf_type_bytes(const sheaf_type *type, double batch, double unknown) {
    double bytes = (double)sheaf_dtype_size(type->dtype);
    for (int i = 0; i < type->rank; i++) {
        int64_t dim = type->dims[i];
        bytes *= dim == SHEAF_DIM_BATCH ? batch : dim == SHEAF_DIM_UNKNOWN ? unknown : (double)dim;
    }
    return bytes;
}

bool sheaf_type_fits(const sheaf_type *a, const sheaf_type *b) {
    if (a->dtype != b->dtype || a->rank != b->rank) return false;
    for (int i = 0; i < a->rank; i++)
        if (a->dims[i] >= 0 && b->dims[i] >= 0 && a->dims[i] != b->dims[i]) return false;
    return true;
}

void sheaf_type_print(const sheaf_type *type, GString *out) {
    g_string_append_printf(out, "%s[", dtypes[type->dtype].name);
    for (int i = 0; i < type->rank; i++) {
        if (i) g_string_append_c(out, ',');
        if (type->dims[i] >= 0)
            g_string_append_printf(out, "%" G_GINT64_FORMAT, type->dims[i]);
        else
            g_string_append(out, type->dims[i] == SHEAF_DIM_BATCH ? "batch" : "?");
    }
    g_string_append_c(out, ']');
}

sheaf_tensor sheaf_tensor_of(sheaf_type type, void *data) {
    return (sheaf_tensor){type, (size_t)sheaf_type_count(&type), data};
}
