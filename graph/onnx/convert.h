/* What a converter, which handles one ONNX op, works with. A failure sticks to the graph, after
 * which every helper gives something harmless, so a converter need not check as it goes. */
#pragma once

#include "graph/onnx/import.h"
#include "graph/ops/build.h"

typedef struct sheaf_converter sheaf_converter;

enum { SHEAF_ONNX_PLACES = 5 };

typedef struct {
    const sheaf_import *import;
    const sheaf_converter *converter;
    sheaf_graph *graph;
    int64_t opset;
    GPtrArray *attributes; /* pairs of a name and its Onnx__AttributeProto */
    /* An input that is left out is absent. Each array has at least SHEAF_ONNX_PLACES places. */
    sheaf_value *in, *out;
    int n_in, n_out;
    sheaf_type x; /* of input 0 */
} sheaf_onnx_node;

/* Gives the first output, and sets any others. */
typedef sheaf_value (*sheaf_convert_function)(sheaf_onnx_node *n);

struct sheaf_converter {
    const char *name;
    int64_t since; /* the first opset in which the op means what it means today */
    sheaf_convert_function convert;
    const sheaf_op *op; /* the op to add, for a function that converts several */
    int64_t variant;    /* tells apart the ONNX ops that share a function */
};

/* The entry of a function that serves one op. */
#define SHEAF_CONVERTER(title, opset, function)                                                    \
    { title, opset, function, NULL, 0 }

/* Each list ends with a NULL name. */
extern const sheaf_converter sheaf_arithmetic_converters[], sheaf_product_converters[],
    sheaf_shaping_converters[], sheaf_indexing_converters[], sheaf_layer_converters[],
    sheaf_recurrent_converters[], sheaf_loss_converters[], sheaf_bit_converters[],
    sheaf_random_converters[], sheaf_window_converters[];

/* Refuses the node, unless something has failed before, and gives SHEAF_NO_VALUE. */
sheaf_value sheaf_onnx_refuse(sheaf_onnx_node *n, const char *format, ...) G_GNUC_PRINTF(2, 3);

const Onnx__AttributeProto *sheaf_onnx_attribute(const sheaf_onnx_node *n, const char *name);
int64_t sheaf_onnx_int(const sheaf_onnx_node *n, const char *name, int64_t otherwise);
float sheaf_onnx_float(const sheaf_onnx_node *n, const char *name, float otherwise);
const char *sheaf_onnx_text(const sheaf_onnx_node *n, const char *name, const char *otherwise);

/* Integers that must be known now: the attribute of that name, or else constant input `input`.
 * The count is -1 if there is neither. */
sheaf_ints sheaf_onnx_ints(sheaf_onnx_node *n, const char *name, int input);

/* Counts a negative axis from the end, and checks it. The second gives a bit for each. */
int sheaf_onnx_axis(sheaf_onnx_node *n, int64_t axis, int rank);
unsigned sheaf_onnx_axes(sheaf_onnx_node *n, sheaf_ints axes, int rank);

/* A scalar constant. */
sheaf_value sheaf_onnx_number(sheaf_onnx_node *n, double value, sheaf_dtype dtype);
sheaf_value sheaf_onnx_constant(sheaf_onnx_node *n, const Onnx__TensorProto *proto);
/* Whether `value` is a constant of one element. */
bool sheaf_onnx_is_number(const sheaf_graph *graph, sheaf_value value, double *number);

/* The seed of the node's random draws, from the job's seed and the node's name. */
uint64_t sheaf_onnx_seed(const sheaf_onnx_node *n);

/* Reshapes to `sizes`, pieces of an i64 vector in which 0 means 0. */
sheaf_value sheaf_onnx_reshape(sheaf_graph *graph, sheaf_value x, sheaf_values sizes);
/* The mean over the bits of `axes`, which stay. */
sheaf_value sheaf_onnx_mean(sheaf_graph *graph, sheaf_value x, unsigned axes);
/* ONNX's MatMul, for ranks of 2 or more. */
sheaf_value sheaf_onnx_mat_mul(sheaf_graph *graph, sheaf_value a, sheaf_value b);

/* A sequence exists only while importing: it is a node whose inputs are its elements. With the
 * attribute "joined", its one input holds them all, concatenated on axis 0. */
extern const sheaf_op sheaf_op_sequence;

/* So does an unsigned tensor: it is a node whose input has its elements as i64, and whose attribute
 * "bits" is their width. Only casts and bitwise ops take one. */
extern const sheaf_op sheaf_op_unsigned;
/* Replaces an unsigned tensor with its elements and gives their width, or else gives 0. */
int sheaf_onnx_unwrap_unsigned(const sheaf_graph *graph, sheaf_value *x);

#define APPLY(name, ...) SHEAF_APPLY(n->graph, sheaf_op_##name, __VA_ARGS__)
