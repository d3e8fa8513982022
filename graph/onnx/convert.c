#include "graph/onnx/convert.h"

#include <inttypes.h>
#include <string.h>
#include <xxhash.h>

sheaf_value sheaf_onnx_refuse(sheaf_onnx_node *n, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    if (!n->graph->error)
        n->graph->error = g_error_new_valist(SHEAF_ERROR, SHEAF_ERROR_INPUT, format, arguments);
    va_end(arguments);
    return SHEAF_NO_VALUE;
}

const Onnx__AttributeProto *sheaf_onnx_attribute(const sheaf_onnx_node *n, const char *name) {
    for (guint i = 0; i < n->attributes->len; i += 2)
        if (!g_strcmp0(n->attributes->pdata[i], name)) return n->attributes->pdata[i + 1];
    return NULL;
}

int64_t sheaf_onnx_int(const sheaf_onnx_node *n, const char *name, int64_t otherwise) {
    const Onnx__AttributeProto *attribute = sheaf_onnx_attribute(n, name);
    return attribute ? attribute->i : otherwise;
}

float sheaf_onnx_float(const sheaf_onnx_node *n, const char *name, float otherwise) {
    const Onnx__AttributeProto *attribute = sheaf_onnx_attribute(n, name);
    return attribute ? attribute->f : otherwise;
}

static void *keep(const sheaf_onnx_node *n, void *memory) {
    g_ptr_array_add(n->import->file->converted, memory);
    return memory;
}

const char *sheaf_onnx_text(const sheaf_onnx_node *n, const char *name, const char *otherwise) {
    const Onnx__AttributeProto *attribute = sheaf_onnx_attribute(n, name);
    if (!attribute) return otherwise;
    return attribute->s.len ? keep(n, g_strndup((const char *)attribute->s.data, attribute->s.len))
                            : "";
}

sheaf_ints sheaf_onnx_ints(sheaf_onnx_node *n, const char *name, int input) {
    const Onnx__AttributeProto *attribute = sheaf_onnx_attribute(n, name);
    if (attribute) return (sheaf_ints){attribute->ints, (int)attribute->n_ints};
    if (input < 0 || !sheaf_value_exists(n->in[input])) return (sheaf_ints){NULL, -1};
    sheaf_tensor known =
        sheaf_graph_constant(n->graph, sheaf_cast(n->graph, n->in[input], SHEAF_I64));
    if (!known.data) sheaf_onnx_refuse(n, "its %s must be constant", name);
    return (sheaf_ints){known.data, (int)MIN(known.count, INT32_MAX)};
}

int sheaf_onnx_axis(sheaf_onnx_node *n, int64_t axis, int rank) {
    if (axis >= -rank && axis < rank) return (int)(axis < 0 ? axis + rank : axis);
    sheaf_onnx_refuse(n, "axis %" PRId64 " is out of range for %d axes", axis, rank);
    return 0;
}

unsigned sheaf_onnx_axes(sheaf_onnx_node *n, sheaf_ints axes, int rank) {
    unsigned bits = 0;
    if (rank > SHEAF_MAX_RANK)
        sheaf_onnx_refuse(n, "a tensor may have %d axes at most", SHEAF_MAX_RANK);
    for (int i = 0; i < axes.count && !n->graph->error; i++)
        bits |= 1U << sheaf_onnx_axis(n, axes.values[i], rank);
    if (__builtin_popcount(bits) < axes.count) sheaf_onnx_refuse(n, "it names an axis twice");
    return n->graph->error ? 0 : bits;
}

sheaf_value sheaf_onnx_number(sheaf_onnx_node *n, double value, sheaf_dtype dtype) {
    if (dtype == SHEAF_F32) return sheaf_scalar(n->graph, (float)value);
    return sheaf_cast(n->graph,
                      sheaf_constant(n->graph, SHEAF_SCALAR(SHEAF_I64), &(int64_t){(int64_t)value}),
                      dtype);
}

sheaf_value sheaf_onnx_constant(sheaf_onnx_node *n, const Onnx__TensorProto *proto) {
    sheaf_tensor tensor;
    if (n->graph->error || !sheaf_onnx_tensor(n->import->file, proto, &tensor, &n->graph->error))
        return SHEAF_NO_VALUE;
    return sheaf_onnx_unsigned(n->graph, sheaf_constant(n->graph, tensor.type, tensor.data),
                               sheaf_onnx_unsigned_bits(proto->data_type));
}

bool sheaf_onnx_is_number(const sheaf_graph *graph, sheaf_value value, double *number) {
    sheaf_tensor known = sheaf_graph_constant(graph, value);
    if (known.count == 1) *number = sheaf_tensor_real(&known, 0);
    return known.count == 1;
}

uint64_t sheaf_onnx_seed(const sheaf_onnx_node *n) {
    return XXH3_64bits_withSeed(n->graph->scope, strlen(n->graph->scope), n->import->seed);
}

sheaf_value sheaf_onnx_reshape(sheaf_graph *graph, sheaf_value x, sheaf_values sizes) {
    sheaf_value shape = sheaf_concat(graph, sizes, 0);
    return sheaf_graph_add(graph, &sheaf_op_reshape, SHEAF_IN(x, shape),
                           SHEAF_ATTRS(SHEAF_INT("allowzero", 1)));
}

sheaf_value sheaf_onnx_mean(sheaf_graph *graph, sheaf_value x, unsigned axes) {
    sheaf_value count = sheaf_constant(graph, SHEAF_SCALAR(SHEAF_I64), &(int64_t){1});
    sheaf_type type = sheaf_graph_type(graph, x);
    for (int axis = 0; axis < type.rank; axis++)
        if (axes >> axis & 1)
            count = SHEAF_APPLY(graph, sheaf_op_mul, count, sheaf_sizes(graph, x, axis, axis + 1));
    count = sheaf_cast(graph, count, type.dtype);
    return SHEAF_APPLY(graph, sheaf_op_div, sheaf_reduce(graph, &sheaf_op_reduce_sum, x, axes),
                       count);
}
