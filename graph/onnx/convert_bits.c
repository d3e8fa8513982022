/* Converters for the bitwise ops, and for casts, which lead to and from the unsigned integers that
 * BitShift works on. */
#include "graph/onnx/convert.h"

const sheaf_op sheaf_op_unsigned = {.name = "Unsigned", .outputs = 1};

sheaf_value sheaf_onnx_unsigned(sheaf_graph *graph, sheaf_value x, int bits) {
    if (!bits) return x;
    x = sheaf_cast(graph, x, SHEAF_I64);
    if (bits < 64)
        x = SHEAF_APPLY(
            graph, sheaf_op_bitwise_and, x,
            sheaf_constant(graph, SHEAF_SCALAR(SHEAF_I64), &(int64_t){(INT64_C(1) << bits) - 1}));
    sheaf_type type = sheaf_graph_type(graph, x);
    return sheaf_graph_declare(graph, &sheaf_op_unsigned, SHEAF_IN(x),
                               SHEAF_ATTRS(SHEAF_INT("bits", bits)), &type, 1);
}

int sheaf_onnx_unwrap_unsigned(const sheaf_graph *graph, sheaf_value *x) {
    const sheaf_node *node = sheaf_graph_source(graph, *x, &sheaf_op_unsigned);
    if (!node) return 0;
    *x = node->edges[0];
    return (int)sheaf_attr_int(node->attrs, "bits");
}

/* Gives the bits of the inputs, which must have one integer type, or 0 if that is signed. */
static int unwrap_inputs(sheaf_onnx_node *n) {
    int bits = sheaf_onnx_unwrap_unsigned(n->graph, &n->in[0]);
    if (n->x.dtype != SHEAF_I64 && n->x.dtype != SHEAF_I32)
        sheaf_onnx_refuse(n, "its inputs must be integers");
    for (int i = 1; i < n->n_in; i++)
        if (sheaf_onnx_unwrap_unsigned(n->graph, &n->in[i]) != bits ||
            sheaf_graph_type(n->graph, n->in[i]).dtype != n->x.dtype)
            sheaf_onnx_refuse(n, "its inputs must have one type");
    return bits;
}

static sheaf_value bitwise(sheaf_onnx_node *n) {
    int bits = unwrap_inputs(n);
    sheaf_value y =
        sheaf_graph_add(n->graph, n->converter->op, (sheaf_values){n->in, n->n_in}, NULL);
    return sheaf_onnx_unsigned(n->graph, y, bits);
}

static sheaf_value bit_shift(sheaf_onnx_node *n) {
    const char *direction = sheaf_onnx_text(n, "direction", "");
    int bits = unwrap_inputs(n);
    if (!bits) return sheaf_onnx_refuse(n, "its inputs must be unsigned");
    if (!g_str_equal(direction, "LEFT") && !g_str_equal(direction, "RIGHT"))
        return sheaf_onnx_refuse(n, "its direction must be LEFT or RIGHT");
    sheaf_value y = g_str_equal(direction, "LEFT") ? APPLY(shift_left, n->in[0], n->in[1])
                                                   : APPLY(shift_right, n->in[0], n->in[1]);
    return sheaf_onnx_unsigned(n->graph, y, bits);
}

/* `to_bits` is 0 unless the result is unsigned. */
static sheaf_value cast_to(sheaf_onnx_node *n, sheaf_dtype dtype, int to_bits) {
    sheaf_value x = n->in[0];
    int bits = sheaf_onnx_unwrap_unsigned(n->graph, &x);
    if (to_bits) return sheaf_onnx_unsigned(n->graph, x, to_bits);
    sheaf_value y = sheaf_cast(n->graph, x, dtype);
    if (bits < 64 || dtype != SHEAF_F32) return y;
    sheaf_value has_top_bit = APPLY(less, x, sheaf_onnx_number(n, 0, SHEAF_I64));
    return APPLY(where, has_top_bit, APPLY(add, y, sheaf_scalar(n->graph, 0x1p64F)), y);
}

/* Exporters widen constants to float64 on their way to float32; nothing else may go there. */
static sheaf_value cast(sheaf_onnx_node *n) {
    int64_t to = sheaf_onnx_int(n, "to", 0);
    int bits = sheaf_onnx_unsigned_bits(to);
    sheaf_dtype dtype = SHEAF_F32;
    if (!bits && (to != ONNX__TENSOR_PROTO__DATA_TYPE__DOUBLE ||
                  !sheaf_graph_peek(n->graph, n->in[0], 0).data))
        sheaf_onnx_dtype(to, &dtype, &n->graph->error);
    return cast_to(n, dtype, bits);
}

static sheaf_value cast_like(sheaf_onnx_node *n) {
    int bits = sheaf_onnx_unwrap_unsigned(n->graph, &n->in[1]);
    return cast_to(n, sheaf_graph_type(n->graph, n->in[1]).dtype, bits);
}

const sheaf_converter sheaf_bit_converters[] = {
    {"BitwiseAnd", 18, bitwise, &sheaf_op_bitwise_and, 0},
    {"BitwiseOr", 18, bitwise, &sheaf_op_bitwise_or, 0},
    {"BitwiseXor", 18, bitwise, &sheaf_op_bitwise_xor, 0},
    {"BitwiseNot", 18, bitwise, &sheaf_op_bitwise_not, 0},
    SHEAF_CONVERTER("BitShift", 11, bit_shift),
    SHEAF_CONVERTER("Cast", 6, cast),
    SHEAF_CONVERTER("CastLike", 15, cast_like),
    {0},
};
