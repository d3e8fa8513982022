/* Element types, shapes, and row-major tensors that borrow their data. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

typedef enum {
    SHEAF_F32,
    SHEAF_I64,
    SHEAF_I32,
    SHEAF_BOOL,
    SHEAF_TABLE, /* a handle to an embedding table; it never leaves its process */
    SHEAF_BF16,  /* the upper half of an f32; on its way between processes, or in a table */
} sheaf_dtype;

enum {
    SHEAF_MAX_RANK = 8,
    SHEAF_DIM_BATCH = -1,   /* the examples in this worker's slice */
    SHEAF_DIM_UNKNOWN = -2, /* known only when the step runs */
};

/* The symbolic dimension of `times` batches, such as a batch merged with attention's heads. */
static inline int64_t sheaf_dim_of_batches(int64_t times) {
    return times == 1 ? SHEAF_DIM_BATCH : -times - 1;
}

/* How many batches a symbolic dimension stands for, or 0 if it is no multiple of the batch. */
static inline int64_t sheaf_dim_batches(int64_t dim) {
    return dim == SHEAF_DIM_BATCH ? 1 : dim < SHEAF_DIM_UNKNOWN ? -dim - 1 : 0;
}

typedef struct {
    sheaf_dtype dtype;
    int rank;
    int64_t dims[SHEAF_MAX_RANK];
} sheaf_type;

typedef struct {
    sheaf_type type;
    size_t count; /* elements */
    void *data;
    bool on_device; /* so the host cannot read its data */
} sheaf_tensor;

#define SHEAF_TYPE(dtype, ...)                                                                     \
    ((sheaf_type){dtype, (int)(sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t)), {__VA_ARGS__}})
#define SHEAF_SCALAR(dtype) ((sheaf_type){dtype, 0, {0}})

/* Bytes in one element; 0 for a table handle. */
size_t sheaf_dtype_size(sheaf_dtype dtype);
const char *sheaf_dtype_name(sheaf_dtype dtype);

/* The product of dims[from..to), or SHEAF_DIM_UNKNOWN if one of them is symbolic. It stops at
 * INT64_MAX. */
int64_t sheaf_type_span(const sheaf_type *type, int from, int to);
int64_t sheaf_type_count(const sheaf_type *type);

/* The bytes of a tensor whose symbolic dimensions are `batch` and `unknown`; it cannot overflow. */
double sheaf_type_bytes(const sheaf_type *type, double batch, double unknown);

/* Gives `type` with `batch` in place of the symbolic batch. */
sheaf_type sheaf_type_at(sheaf_type type, int64_t batch);

/* Whether the two are sure to have the same dimensions. */
bool sheaf_type_same(const sheaf_type *a, const sheaf_type *b);

/* Whether the two could be the same type once the step runs. */
bool sheaf_type_fits(const sheaf_type *a, const sheaf_type *b);

/* Appends text like "f32[batch,16]". */
void sheaf_type_print(const sheaf_type *type, GString *out);

/* `type` must have no symbolic dimension. */
sheaf_tensor sheaf_tensor_of(sheaf_type type, void *data);

static inline size_t sheaf_tensor_bytes(const sheaf_tensor *tensor) {
    return tensor->count * sheaf_dtype_size(tensor->type.dtype);
}

/* Element `index` of a tensor of any type, converted. */
int64_t sheaf_tensor_int(const sheaf_tensor *tensor, size_t index);
double sheaf_tensor_real(const sheaf_tensor *tensor, size_t index);

/* Compares two of its elements, giving -1, 0 or 1. */
int sheaf_tensor_compare(const sheaf_tensor *tensor, size_t first, size_t second);

/* The upper half of a float's bits, after adding `carry` to the lower. Rounding could carry a NaN
 * into a number, so that is cut instead. */
static inline uint16_t sheaf_bf16_round(uint32_t bits, uint32_t carry) {
    bool nan = (int32_t)(bits & 0x7fffffff) > 0x7f800000;
    return (uint16_t)((nan ? bits | 0x400000 : bits + carry) >> 16);
}

/* The floats of both may be unaligned. Packing rounds to the nearest, and ties to the even one. */
void sheaf_bf16_pack(const void *floats, size_t count, uint16_t *halves);
void sheaf_bf16_unpack(const uint16_t *halves, size_t count, void *floats);
