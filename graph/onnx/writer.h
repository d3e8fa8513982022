/* Builds an ONNX model from nothing. Tensors go by their names, which last as long as the writer.
 */
#pragma once

#include "graph/ir/attr.h"
#include "graph/onnx/file.h"

typedef struct {
    Onnx__ModelProto *model;
    GStringChunk *names;
    char *prefix; /* of the names that it makes up */
    int serial;
} sheaf_writer;

sheaf_writer *sheaf_writer_new(const char *prefix);
void sheaf_writer_free(sheaf_writer *writer);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sheaf_writer, sheaf_writer_free)

typedef enum {
    SHEAF_ONNX_FLOAT = ONNX__TENSOR_PROTO__DATA_TYPE__FLOAT,
    SHEAF_ONNX_INT64 = ONNX__TENSOR_PROTO__DATA_TYPE__INT64,
    SHEAF_ONNX_DOUBLE = ONNX__TENSOR_PROTO__DATA_TYPE__DOUBLE,
    SHEAF_ONNX_STRING = ONNX__TENSOR_PROTO__DATA_TYPE__STRING,
} sheaf_onnx_type;

/* An input of shape [batch, length], or [batch] if `length` is 0. */
const char *sheaf_write_input(sheaf_writer *writer, const char *name, sheaf_onnx_type type,
                              int64_t length);
/* An output of floats in such a shape, which is `x` under the name given. */
void sheaf_write_output(sheaf_writer *writer, const char *name, const char *x, int64_t length);

/* Adds a node and gives its first output. `inputs` ends with NULL; bytes among `attrs` are int64s.
 */
const char *sheaf_write_node(sheaf_writer *writer, const char *op, const char *const *inputs,
                             const sheaf_attr *attrs);
#define SHEAF_WRITE_WITH(writer, op, attrs, ...)                                                   \
    sheaf_write_node(writer, op, (const char *const[]){__VA_ARGS__, NULL}, attrs)
#define SHEAF_WRITE(writer, op, ...) SHEAF_WRITE_WITH(writer, op, NULL, __VA_ARGS__)

/* Gives the node that was added last a second output. */
const char *sheaf_write_second_output(sheaf_writer *writer);

const char *sheaf_write_cast(sheaf_writer *writer, const char *x, sheaf_onnx_type to);
/* Adds an axis of size 1. */
const char *sheaf_write_axis(sheaf_writer *writer, const char *x, int axis);
/* `count` columns of a matrix, from `first` on. */
const char *sheaf_write_columns(sheaf_writer *writer, const char *x, int64_t first, int64_t count);
/* Sums an axis away. */
const char *sheaf_write_sum(sheaf_writer *writer, const char *x, int axis);
const char *sheaf_write_nan_as_zero(sheaf_writer *writer, const char *x);

/* Takes `tensor.data`, which is f32 or i64. `name` may be NULL. */
const char *sheaf_write_tensor(sheaf_writer *writer, const char *name, sheaf_tensor tensor);
const char *sheaf_write_scalar(sheaf_writer *writer, float value);
const char *sheaf_write_integer(sheaf_writer *writer, int64_t value);
const char *sheaf_write_ints(sheaf_writer *writer, const int64_t *values, int count);
#define SHEAF_WRITE_INTS(writer, ...)                                                              \
    sheaf_write_ints(writer, (const int64_t[]){__VA_ARGS__},                                       \
                     (int)(sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t)))
const char *sheaf_write_doubles(sheaf_writer *writer, const double *values, int count);
const char *sheaf_write_text(sheaf_writer *writer, const char *text);

/* Maps each string of `x` to its number, and any other to `otherwise`. */
const char *sheaf_write_encoder(sheaf_writer *writer, const char *x, const char *const *texts,
                                const int64_t *numbers, size_t count, int64_t otherwise);
