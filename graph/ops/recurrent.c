#include "graph/ops/recurrent.h"

#include <string.h>

#include "graph/ops/build.h"
#include "graph/ops/tape.h"

/* How many gates the input SHEAF_RECURRENT_WEIGHTS serves. */
static int weighted_gates(sheaf_cell cell) {
    return sheaf_cell_gates(cell) - (cell == SHEAF_CELL_GRU);
}

/* Checks the forward op's inputs, and gives the types of its outputs. */
static bool layer_types(const sheaf_call *call, sheaf_type *out, GError **error) {
    enum { MOST_HIDDEN = 1 << 24 };
    sheaf_cell cell = cell_of(call->attrs);
    int64_t steps = call->in[SHEAF_RECURRENT_X].type.dims[0];
    int64_t batch = call->in[SHEAF_RECURRENT_X].type.dims[1];
    int64_t hidden = call->in[SHEAF_RECURRENT_WEIGHTS].type.dims[1];
    if (call->n_in != sheaf_cell_inputs(cell) || hidden < 1 || hidden > MOST_HIDDEN)
        return sheaf_refuse(error, "it needs its cell's inputs, and a fixed hidden size");
    sheaf_type state = SHEAF_TYPE(SHEAF_F32, batch, hidden);
    sheaf_type gates = SHEAF_TYPE(SHEAF_F32, steps, batch, sheaf_cell_gates(cell) * hidden);
    int64_t products = weighted_gates(cell) * hidden;
    const sheaf_type expected[] = {
        [SHEAF_RECURRENT_X] = gates,
        [SHEAF_RECURRENT_WEIGHTS] = SHEAF_TYPE(SHEAF_F32, products, hidden),
        [SHEAF_RECURRENT_BIAS] = SHEAF_TYPE(SHEAF_F32, products),
        [SHEAF_RECURRENT_LENGTHS] = SHEAF_TYPE(SHEAF_I64, batch),
        [SHEAF_RECURRENT_STATE] = state,
        [SHEAF_RECURRENT_MORE_WEIGHTS] = cell == SHEAF_CELL_GRU
                                             ? SHEAF_TYPE(SHEAF_F32, hidden, hidden)
                                             : SHEAF_TYPE(SHEAF_F32, 3 * hidden),
        [SHEAF_RECURRENT_MEMORY] = state};
    for (int i = 0; i < sheaf_cell_inputs(cell); i++)
        if (!sheaf_shape_expect(call, i, expected[i], error)) return false;
    out[SHEAF_RECURRENT_Y] = out[TAPE_STATE] = out[TAPE_OTHER] =
        SHEAF_TYPE(SHEAF_F32, steps, batch, hidden);
    out[SHEAF_RECURRENT_LAST_STATE] = out[SHEAF_RECURRENT_LAST_MEMORY] = state;
    out[TAPE_PRODUCTS] = SHEAF_TYPE(SHEAF_F32, steps, batch, products);
    out[TAPE_GATES] = out[TAPE_SLOPES] = gates;
    return true;
}

static bool recurrent_shape(sheaf_call *call, GError **error) {
    sheaf_type types[OUTPUTS];
    if (!layer_types(call, types, error)) return false;
    for (int i = 0; i < OUTPUTS; i++) call->out[i].type = types[i];
    return true;
}

static bool recurrent_grad_shape(sheaf_call *call, GError **error) {
    sheaf_type types[OUTPUTS];
    sheaf_call forward = sheaf_call_from(call, OUTPUTS);
    if (!layer_types(&forward, types, error)) return false;
    for (int i = 0; i < OUTPUTS; i++)
        if (!sheaf_shape_expect(call, i, types[i], error)) return false;
    sheaf_type state = types[SHEAF_RECURRENT_LAST_STATE];
    call->out[D_X].type = types[TAPE_GATES];
    call->out[D_PRODUCTS].type = types[TAPE_PRODUCTS];
    call->out[D_STATE].type = call->out[D_MEMORY].type = state;
    call->out[D_PEEPHOLES].type = SHEAF_TYPE(SHEAF_F32, 3 * state.dims[1]);
    call->out[WORKSPACE].type = SHEAF_TYPE(SHEAF_F32, 2, state.dims[0], state.dims[1]);
    return true;
}

/* The gradient of the weights that made `products` from `inputs`, over all steps and examples. */
static sheaf_value weights_grad(sheaf_graph *graph, sheaf_value d_products, sheaf_value inputs) {
    const int64_t as_rows[] = {2, 3};
    sheaf_value d_rows = sheaf_regroup(graph, d_products, as_rows, 2);
    return sheaf_gemm(graph, SHEAF_IN(d_rows, sheaf_regroup(graph, inputs, as_rows, 2)), true,
                      false);
}

static void recurrent_grad(sheaf_grad *g) {
    sheaf_value in[OUTPUTS + SHEAF_RECURRENT_MEMORY + 1];
    for (int i = 0; i < OUTPUTS; i++)
        in[i] = i >= TAPE_STATE                ? sheaf_output(g->y, i)
                : sheaf_value_exists(g->dy[i]) ? g->dy[i]
                                               : SHEAF_GRAD(zeros_like, sheaf_output(g->y, i));
    memcpy(in + OUTPUTS, g->x, (size_t)g->n_in * sizeof *in);
    sheaf_value d = sheaf_graph_add(g->graph, &sheaf_op_recurrent_grad,
                                    (sheaf_values){in, OUTPUTS + g->n_in}, g->attrs);
    if (sheaf_value_exists(d) && cell_of(g->attrs) == SHEAF_CELL_LSTM &&
        g->wanted[SHEAF_RECURRENT_MORE_WEIGHTS])
        sheaf_attrs_merge(&g->graph->nodes[d.node]->attrs,
                          SHEAF_ATTRS(SHEAF_INT("peepholes", true)));
    sheaf_value d_products = sheaf_output(d, D_PRODUCTS);
    g->dx[SHEAF_RECURRENT_X] = sheaf_output(d, D_X);
    g->dx[SHEAF_RECURRENT_WEIGHTS] = weights_grad(g->graph, d_products, in[TAPE_STATE]);
    g->dx[SHEAF_RECURRENT_BIAS] = sheaf_sum_to(g->graph, d_products, g->x[SHEAF_RECURRENT_BIAS]);
    g->dx[SHEAF_RECURRENT_STATE] = sheaf_output(d, D_STATE);
    if (cell_of(g->attrs) == SHEAF_CELL_LSTM) {
        g->dx[SHEAF_RECURRENT_MORE_WEIGHTS] = sheaf_output(d, D_PEEPHOLES);
        g->dx[SHEAF_RECURRENT_MEMORY] = sheaf_output(d, D_MEMORY);
    } else if (cell_of(g->attrs) == SHEAF_CELL_GRU) {
        int64_t hidden = sheaf_graph_type(g->graph, g->y).dims[2];
        sheaf_value parts = sheaf_split(g->graph, sheaf_output(d, D_X), 2,
                                        (int64_t[]){CANDIDATE * hidden, hidden}, 2);
        g->dx[SHEAF_RECURRENT_MORE_WEIGHTS] =
            weights_grad(g->graph, sheaf_output(parts, 1), in[TAPE_OTHER]);
    }
}

static const sheaf_cell_kernels plain_kernels = {.multiply = sheaf_multiply_plainly,
                                                 .functions = sheaf_plain_float_kernels};

static void recurrent_run(sheaf_call *call) {
    sheaf_recurrent_run(call, plain_kernels);
}

static void recurrent_grad_run(sheaf_call *call) {
    sheaf_recurrent_grad_run(call, plain_kernels);
}

const sheaf_op sheaf_op_recurrent = {
    .name = "Recurrent",
    .traits = SHEAF_OP_PURE,
    .min_inputs = SHEAF_RECURRENT_MORE_WEIGHTS,
    .outputs = OUTPUTS,
    .shape = recurrent_shape,
    .grad = recurrent_grad,
    .run = recurrent_run,
};

const sheaf_op sheaf_op_recurrent_grad = {
    .name = "RecurrentGrad",
    .traits = SHEAF_OP_PURE,
    .min_inputs = OUTPUTS + SHEAF_RECURRENT_MORE_WEIGHTS,
    .outputs = GRAD_OUTPUTS,
    .shape = recurrent_grad_shape,
    .run = recurrent_grad_run,
};
