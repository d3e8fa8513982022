#include "graph/ir/tensor.h"

#include <string.h>

static const struct {
    const char *name;
    size_t size;
} dtypes[] = {
    [SHEAF_F32] = {"f32", 4},   [SHEAF_I64] = {"i64", 8},     [SHEAF_I32] = {"i32", 4},
    [SHEAF_BOOL] = {"bool", 1}, [SHEAF_TABLE] = {"table", 0}, [SHEAF_BF16] = {"bf16", 2},
};

size_t sheaf_dtype_size(sheaf_dtype dtype) {
    return dtypes[dtype].size;
}

const char *sheaf_dtype_name(sheaf_dtype dtype) {
    return dtypes[dtype].name;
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
        bytes *= dim >= 0                   ? (double)dim
                 : dim == SHEAF_DIM_UNKNOWN ? unknown
                                            : batch * (double)sheaf_dim_batches(dim);
    }
    return bytes;
}

sheaf_type sheaf_type_at(sheaf_type type, int64_t batch) {
    for (int i = 0; i < type.rank; i++)
        if (sheaf_dim_batches(type.dims[i]) &&
            __builtin_mul_overflow(sheaf_dim_batches(type.dims[i]), batch, &type.dims[i]))
            type.dims[i] = INT64_MAX;
    return type;
}

bool sheaf_type_same(const sheaf_type *a, const sheaf_type *b) {
    for (int i = 0; i < a->rank; i++)
        if (a->dims[i] != b->dims[i] || a->dims[i] == SHEAF_DIM_UNKNOWN) return false;
    return a->rank == b->rank;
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
        if (sheaf_dim_batches(type->dims[i]) > 1)
            g_string_append_printf(out, "%" G_GINT64_FORMAT "*batch",
                                   sheaf_dim_batches(type->dims[i]));
        else if (type->dims[i] >= 0)
            g_string_append_printf(out, "%" G_GINT64_FORMAT, type->dims[i]);
        else
            g_string_append(out, type->dims[i] == SHEAF_DIM_BATCH ? "batch" : "?");
    }
    g_string_append_c(out, ']');
}

sheaf_tensor sheaf_tensor_of(sheaf_type type, void *data) {
    return (sheaf_tensor){.type = type, .count = (size_t)sheaf_type_count(&type), .data = data};
}

int64_t sheaf_tensor_int(const sheaf_tensor *tensor, size_t index) {
    switch (tensor->type.dtype) {
    case SHEAF_I64:
        return ((const int64_t *)tensor->data)[index];
    case SHEAF_I32:
        return ((const int32_t *)tensor->data)[index];
    case SHEAF_BOOL:
        return ((const uint8_t *)tensor->data)[index];
    default:
        return (int64_t)((const float *)tensor->data)[index];
    }
}

double sheaf_tensor_real(const sheaf_tensor *tensor, size_t index) {
    return tensor->type.dtype == SHEAF_F32 ? (double)((const float *)tensor->data)[index]
                                           : (double)sheaf_tensor_int(tensor, index);
}

int sheaf_tensor_compare(const sheaf_tensor *tensor, size_t first, size_t second) {
    if (tensor->type.dtype == SHEAF_F32) {
        const float *x = tensor->data;
        return (x[first] > x[second]) - (x[first] < x[second]);
    }
    int64_t a = sheaf_tensor_int(tensor, first);
    int64_t b = sheaf_tensor_int(tensor, second);
    return (a > b) - (a < b);
}

void sheaf_bf16_pack(const void *floats, size_t count, uint16_t *halves) {
    for (size_t i = 0; i < count; i++) {
        uint32_t bits = 0;
        memcpy(&bits, (const char *)floats + i * sizeof bits, sizeof bits);
        halves[i] = sheaf_bf16_round(bits, 0x7fff + (bits >> 16 & 1));
    }
}

void sheaf_bf16_unpack(const uint16_t *halves, size_t count, void *floats) {
    for (size_t i = 0; i < count; i++) {
        uint32_t bits = (uint32_t)halves[i] << 16;
        memcpy((char *)floats + i * sizeof bits, &bits, sizeof bits);
    }
}
