/* Converters for RNN, GRU and LSTM. Each direction becomes a product and a Recurrent node. */
#include <string.h>

#include "graph/onnx/convert.h"
#include "graph/ops/recurrent.h"

/* ONNX's inputs. */
enum { X, W, R, BIAS, LENGTHS, FIRST_STATE, FIRST_MEMORY, PEEPHOLES };

/* What the directions of one node share. */
typedef struct {
    sheaf_cell cell;
    int directions;
    bool reverse;     /* of a lone direction */
    bool batch_first; /* ONNX's layout 1 */
    int64_t hidden;
    sheaf_value x; /* [steps, batch, inputs] */
    sheaf_value lengths;
} recurrence;

static sheaf_value swap_first_axes(sheaf_onnx_node *n, sheaf_value x) {
    return sheaf_transpose(n->graph, x, (int64_t[]){1, 0, 2});
}

/* Activation number `place` of a direction. */
static sheaf_cell_activation activation(sheaf_onnx_node *n, const recurrence *r, int direction,
                                        int place) {
    static const char *const names[] = {
        [SHEAF_CELL_SIGMOID] = "Sigmoid", [SHEAF_CELL_TANH] = "Tanh", [SHEAF_CELL_RELU] = "Relu"};
    int each = r->cell == SHEAF_CELL_RNN ? 1 : r->cell == SHEAF_CELL_LSTM ? 3 : 2;
    const Onnx__AttributeProto *given = sheaf_onnx_attribute(n, "activations");
    if (!given || place >= each) return place || each == 1 ? SHEAF_CELL_TANH : SHEAF_CELL_SIGMOID;
    if ((int)given->n_strings < each * r->directions) {
        sheaf_onnx_refuse(n, "it needs %d activations for each direction", each);
        return SHEAF_CELL_TANH;
    }
    ProtobufCBinaryData text = given->strings[direction * each + place];
    g_autofree char *name = g_utf8_make_valid(text.len ? (char *)text.data : "", (gssize)text.len);
    for (sheaf_cell_activation i = 0; i < G_N_ELEMENTS(names); i++)
        if (!g_ascii_strcasecmp(name, names[i])) return i;
    sheaf_onnx_refuse(n, "the activation \"%s\" is not supported; Sigmoid, Tanh and Relu are",
                      name);
    return SHEAF_CELL_TANH;
}

/* One direction's part of an input that has them on `axis`, or zeros of `sizes` if it is left out.
 */
static sheaf_value part_of(sheaf_onnx_node *n, const recurrence *r, int input, int axis,
                           int direction, sheaf_value sizes) {
    if (input >= n->n_in || !sheaf_value_exists(n->in[input]))
        return APPLY(expand, sheaf_scalar(n->graph, 0), sizes);
    sheaf_type type = sheaf_graph_type(n->graph, n->in[input]);
    if (type.rank < 2 || (type.dims[axis] != r->directions && type.dims[axis] != SHEAF_DIM_UNKNOWN))
        return sheaf_onnx_refuse(n, "input %d must have one entry for each direction", input);
    return sheaf_take(n->graph, n->in[input], sheaf_onnx_number(n, direction, SHEAF_I64), axis,
                      axis + 1);
}

/* Cuts axis 0 of x in two, and gives the first piece. */
static sheaf_value cut(sheaf_onnx_node *n, sheaf_value x, int64_t first, int64_t second) {
    return sheaf_split(n->graph, x, 0, (int64_t[]){first, second}, 2);
}

static sheaf_value size_of(sheaf_onnx_node *n, int64_t size) {
    return sheaf_constant_ints(n->graph, &size, 1);
}

/* The inputs' share of every gate at every step. */
static sheaf_value input_shares(sheaf_onnx_node *n, const recurrence *r, sheaf_value weights,
                                sheaf_value bias) {
    sheaf_value rows = sheaf_regroup(n->graph, r->x, (int64_t[]){2, 3}, 2);
    sheaf_value shares = sheaf_gemm(n->graph, SHEAF_IN(rows, weights, bias), false, true);
    sheaf_value sizes[] = {sheaf_sizes(n->graph, r->x, 0, 2),
                           size_of(n, sheaf_cell_gates(r->cell) * r->hidden)};
    return sheaf_onnx_reshape(n->graph, shares, (sheaf_values){sizes, 2});
}

static sheaf_value add_direction(sheaf_onnx_node *n, const recurrence *r, int direction) {
    int64_t hidden = r->hidden;
    int64_t gates = sheaf_cell_gates(r->cell) * hidden;
    sheaf_value sizes[] = {sheaf_sizes(n->graph, r->x, 1, 2), size_of(n, hidden)};
    sheaf_value state_sizes = sheaf_concat(n->graph, (sheaf_values){sizes, 2}, 0);
    sheaf_value biases =
        cut(n, part_of(n, r, BIAS, 0, direction, size_of(n, 2 * gates)), gates, gates);
    sheaf_value input_bias = biases;
    sheaf_value in[SHEAF_RECURRENT_MEMORY + 1];
    in[SHEAF_RECURRENT_WEIGHTS] = part_of(n, r, R, 0, direction, SHEAF_NO_VALUE);
    in[SHEAF_RECURRENT_BIAS] = sheaf_output(biases, 1);
    in[SHEAF_RECURRENT_LENGTHS] = r->lengths;
    in[SHEAF_RECURRENT_STATE] = part_of(n, r, FIRST_STATE, r->batch_first, direction, state_sizes);
    if (r->cell == SHEAF_CELL_LSTM) {
        in[SHEAF_RECURRENT_MORE_WEIGHTS] =
            part_of(n, r, PEEPHOLES, 0, direction, size_of(n, 3 * hidden));
        in[SHEAF_RECURRENT_MEMORY] =
            part_of(n, r, FIRST_MEMORY, r->batch_first, direction, state_sizes);
    } else if (r->cell == SHEAF_CELL_GRU) { /* no gate multiplies its recurrent bias */
        in[SHEAF_RECURRENT_WEIGHTS] = cut(n, in[SHEAF_RECURRENT_WEIGHTS], 2 * hidden, hidden);
        in[SHEAF_RECURRENT_MORE_WEIGHTS] = sheaf_output(in[SHEAF_RECURRENT_WEIGHTS], 1);
        input_bias = APPLY(add, input_bias, in[SHEAF_RECURRENT_BIAS]);
        in[SHEAF_RECURRENT_BIAS] = APPLY(expand, sheaf_scalar(n->graph, 0), size_of(n, 2 * hidden));
    }
    in[SHEAF_RECURRENT_X] =
        input_shares(n, r, part_of(n, r, W, 0, direction, SHEAF_NO_VALUE), input_bias);
    return sheaf_graph_add(
        n->graph, &sheaf_op_recurrent, (sheaf_values){in, sheaf_cell_inputs(r->cell)},
        SHEAF_ATTRS(SHEAF_INT("cell", r->cell), SHEAF_INT("reverse", r->reverse || direction),
                    SHEAF_FLOAT("clip", sheaf_onnx_float(n, "clip", 0)),
                    SHEAF_INT("f", activation(n, r, direction, 0)),
                    SHEAF_INT("g", activation(n, r, direction, 1)),
                    SHEAF_INT("h", activation(n, r, direction, 2))));
}

/* Stacks one output of the directions' nodes on a new axis. */
static sheaf_value stack(sheaf_onnx_node *n, const recurrence *r, const sheaf_value *nodes,
                         int output, int axis) {
    sheaf_value parts[2];
    for (int i = 0; i < r->directions; i++)
        parts[i] = sheaf_unsqueeze(n->graph, sheaf_output(nodes[i], output), 1U << axis);
    return sheaf_concat(n->graph, (sheaf_values){parts, r->directions}, axis);
}

/* An empty sequence ends in zeros, as in onnxruntime. ONNX leaves that open. */
static sheaf_value last_states(sheaf_onnx_node *n, const recurrence *r, const sheaf_value *nodes,
                               int output) {
    sheaf_value last = stack(n, r, nodes, output, 0);
    if (sheaf_value_exists(n->in[LENGTHS])) {
        sheaf_value ran = APPLY(greater, r->lengths, sheaf_onnx_number(n, 0, SHEAF_I64));
        last = APPLY(where, sheaf_unsqueeze(n->graph, ran, 2), last, sheaf_scalar(n->graph, 0));
    }
    return r->batch_first ? swap_first_axes(n, last) : last;
}

static bool read_recurrence(sheaf_onnx_node *n, recurrence *r) {
    enum { MOST_HIDDEN = 1 << 24 };
    const char *direction = sheaf_onnx_text(n, "direction", "forward");
    sheaf_type weights = sheaf_graph_type(n->graph, n->in[R]);
    *r = (recurrence){.cell = (sheaf_cell)n->converter->variant,
                      .directions = 1 + g_str_equal(direction, "bidirectional"),
                      .reverse = g_str_equal(direction, "reverse"),
                      .batch_first = sheaf_onnx_int(n, "layout", 0),
                      .hidden = weights.dims[2]};
    if (r->cell == SHEAF_CELL_GRU && sheaf_onnx_int(n, "linear_before_reset", 0))
        r->cell = SHEAF_CELL_LINEAR_GRU;
    if (r->directions == 1 && !r->reverse && !g_str_equal(direction, "forward"))
        sheaf_onnx_refuse(n, "its direction is unknown");
    if (n->x.rank != 3 || weights.rank != 3 || !sheaf_value_exists(n->in[W]))
        sheaf_onnx_refuse(n, "its input and its weights must have three axes");
    if (r->hidden < 1 || r->hidden > MOST_HIDDEN ||
        r->hidden != sheaf_onnx_int(n, "hidden_size", r->hidden))
        sheaf_onnx_refuse(n, "its hidden size must be fixed, and match its weights");
    if (sheaf_onnx_int(n, "input_forget", 0)) sheaf_onnx_refuse(n, "input_forget is not supported");
    if (!(sheaf_onnx_float(n, "clip", 1) > 0)) sheaf_onnx_refuse(n, "its clip must be above 0");
    if (n->graph->error) return false;
    r->x = r->batch_first ? swap_first_axes(n, n->in[X]) : n->in[X];
    r->lengths =
        sheaf_value_exists(n->in[LENGTHS])
            ? sheaf_cast(n->graph, n->in[LENGTHS], SHEAF_I64)
            : APPLY(expand, sheaf_sizes(n->graph, r->x, 0, 1), sheaf_sizes(n->graph, r->x, 1, 2));
    return !n->graph->error;
}

static sheaf_value recurrent(sheaf_onnx_node *n) {
    recurrence r;
    if (!read_recurrence(n, &r)) return SHEAF_NO_VALUE;
    sheaf_value nodes[2];
    for (int i = 0; i < r.directions; i++) nodes[i] = add_direction(n, &r, i);
    if (n->graph->error) return SHEAF_NO_VALUE;
    n->out[1] = last_states(n, &r, nodes, SHEAF_RECURRENT_LAST_STATE);
    if (r.cell == SHEAF_CELL_LSTM)
        n->out[2] = last_states(n, &r, nodes, SHEAF_RECURRENT_LAST_MEMORY);
    sheaf_value y = stack(n, &r, nodes, SHEAF_RECURRENT_Y, 1);
    return r.batch_first ? sheaf_transpose(n->graph, y, (int64_t[]){2, 0, 1, 3}) : y;
}

const sheaf_converter sheaf_recurrent_converters[] = {
    {.name = "RNN", .since = 7, .convert = recurrent, .variant = SHEAF_CELL_RNN},
    {.name = "GRU", .since = 7, .convert = recurrent, .variant = SHEAF_CELL_GRU},
    {.name = "LSTM", .since = 7, .convert = recurrent, .variant = SHEAF_CELL_LSTM},
    {0},
};
