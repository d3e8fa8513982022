#include "graph/ops/recurrent.h"

#include <inttypes.h>
#include <string.h>

#include "graph/ops/build.h"

/* The tape: the forward op's outputs after SHEAF_RECURRENT_LAST_MEMORY, each [steps, batch, ...].
 */
enum {
    TAPE_STATE = SHEAF_RECURRENT_LAST_MEMORY + 1, /* as the step found it */
    TAPE_OTHER,    /* LSTM: the memory as the step found it. GRU: the state after its reset */
    TAPE_PRODUCTS, /* of the state and the weights, with the bias */
    TAPE_GATES,
    TAPE_SLOPES, /* of each gate against its input */
    OUTPUTS,
};

/* The gradient op takes the gradients of the first three outputs, then the tape, and then the
 * forward op's inputs. It gives these. */
enum { D_X, D_PRODUCTS, D_STATE, D_MEMORY, D_PEEPHOLES, WORKSPACE, GRAD_OUTPUTS };

enum { UPDATE, RESET, CANDIDATE };                         /* a GRU's gates */
enum { INPUT_GATE, OUTPUT_GATE, FORGET_GATE, NEW_MEMORY }; /* an LSTM's */

static sheaf_cell cell_of(const sheaf_attr *attrs) {
    return (sheaf_cell)sheaf_attr_int(attrs, "cell");
}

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

/* What both kernels work with. */
typedef struct {
    sheaf_cell cell;
    sheaf_cell_activation f, g, h;
    float clip;
    bool reverse;
    size_t steps, batch, hidden;
    size_t gates, products; /* in a row of TAPE_GATES, and of TAPE_PRODUCTS */
    const int64_t *lengths;
    const float *x, *weights, *bias, *more_weights;
    const sheaf_tensor *tape; /* numbered as the forward op's outputs */
    sheaf_multiplier multiply;
    sheaf_buffer *scratch;
} layer;

static layer layer_of(const sheaf_call *forward, const sheaf_tensor *tape,
                      sheaf_multiplier multiply) {
    const sheaf_attr *attrs = forward->attrs;
    const sheaf_tensor *in = forward->in;
    sheaf_cell cell = cell_of(attrs);
    bool has_more = cell == SHEAF_CELL_GRU || cell == SHEAF_CELL_LSTM;
    float clip = (float)sheaf_attr_float(attrs, "clip");
    return (layer){
        .cell = cell,
        .f = (sheaf_cell_activation)sheaf_attr_int(attrs, "f"),
        .g = (sheaf_cell_activation)sheaf_attr_int(attrs, "g"),
        .h = (sheaf_cell_activation)sheaf_attr_int(attrs, "h"),
        .clip = clip > 0 ? clip : INFINITY,
        .reverse = sheaf_attr_int(attrs, "reverse"),
        .steps = (size_t)in[SHEAF_RECURRENT_X].type.dims[0],
        .batch = (size_t)in[SHEAF_RECURRENT_X].type.dims[1],
        .hidden = (size_t)in[SHEAF_RECURRENT_WEIGHTS].type.dims[1],
        .gates = (size_t)in[SHEAF_RECURRENT_X].type.dims[2],
        .products = (size_t)in[SHEAF_RECURRENT_WEIGHTS].type.dims[0],
        .lengths = in[SHEAF_RECURRENT_LENGTHS].data,
        .x = in[SHEAF_RECURRENT_X].data,
        .weights = in[SHEAF_RECURRENT_WEIGHTS].data,
        .bias = in[SHEAF_RECURRENT_BIAS].data,
        .more_weights = has_more ? in[SHEAF_RECURRENT_MORE_WEIGHTS].data : NULL,
        .tape = tape,
        .multiply = multiply,
        .scratch = forward->scratch,
    };
}

/* One example's part of the inputs and the tape at one step. */
typedef struct {
    const float *x;
    float *state, *other, *products, *gates, *slopes;
} tape_row;

static float *row_in(const sheaf_tensor *tensor, size_t row) {
    return (float *)tensor->data + row * (size_t)tensor->type.dims[tensor->type.rank - 1];
}

static tape_row tape_at(const layer *l, size_t step, size_t example) {
    size_t row = step * l->batch + example;
    return (tape_row){.x = l->x + row * l->gates,
                      .state = row_in(&l->tape[TAPE_STATE], row),
                      .other = row_in(&l->tape[TAPE_OTHER], row),
                      .products = row_in(&l->tape[TAPE_PRODUCTS], row),
                      .gates = row_in(&l->tape[TAPE_GATES], row),
                      .slopes = row_in(&l->tape[TAPE_SLOPES], row)};
}

static bool is_active(const layer *l, size_t step, size_t example) {
    return (int64_t)step < l->lengths[example];
}

static inline float activate(sheaf_cell_activation function, float x) {
    if (function == SHEAF_CELL_SIGMOID) return 1 / (1 + expf(-x));
    return function == SHEAF_CELL_TANH ? tanhf(x) : x < 0 ? 0 : x;
}

/* The function's slope where its value is y. */
static inline float slope_at(sheaf_cell_activation function, float y) {
    if (function == SHEAF_CELL_SIGMOID) return y * (1 - y);
    return function == SHEAF_CELL_TANH ? 1 - y * y : (float)(y > 0);
}

/* Gives element `at` of the gates, to which the state contributes `share`, and puts it on the tape.
 */
static inline float open_gate(const layer *l, const tape_row *r, size_t at,
                              sheaf_cell_activation function, float share) {
    float sum = r->x[at] + share;
    float y = r->gates[at] = activate(function, CLAMP(sum, -l->clip, l->clip));
    r->slopes[at] = fabsf(sum) > l->clip ? 0 : slope_at(function, y);
    return y;
}

static void rnn_forward(const layer *l, const tape_row *r, float *state) {
    for (size_t j = 0; j < l->hidden; j++) state[j] = open_gate(l, r, j, l->f, r->products[j]);
}

static void gru_open_gates(const layer *l, const tape_row *r) {
    for (size_t at = 0; at < CANDIDATE * l->hidden; at++)
        open_gate(l, r, at, l->f, r->products[at]);
    for (size_t j = 0; j < l->hidden; j++)
        r->other[j] = r->gates[RESET * l->hidden + j] * r->state[j];
}

/* Only SHEAF_CELL_GRU reads `reset_product`, the candidate's weights times the reset state. */
static void gru_forward(const layer *l, const tape_row *r, const float *reset_product,
                        float *state) {
    for (size_t j = 0; j < l->hidden; j++) {
        size_t at = CANDIDATE * l->hidden + j;
        float share = l->cell == SHEAF_CELL_GRU ? reset_product[j]
                                                : r->gates[RESET * l->hidden + j] * r->products[at];
        float update = r->gates[UPDATE * l->hidden + j];
        state[j] = (1 - update) * open_gate(l, r, at, l->g, share) + update * r->state[j];
    }
}

static inline float open_with_peephole(const layer *l, const tape_row *r, size_t at, float memory) {
    return open_gate(l, r, at, l->f, r->products[at] + l->more_weights[at] * memory);
}

static void lstm_forward(const layer *l, const tape_row *r, float *state, float *memory) {
    size_t n = l->hidden;
    for (size_t j = 0; j < n; j++) {
        float old = r->other[j] = memory[j];
        float input = open_with_peephole(l, r, INPUT_GATE * n + j, old);
        float forget = open_with_peephole(l, r, FORGET_GATE * n + j, old);
        float new = open_gate(l, r, NEW_MEMORY * n + j, l->g, r->products[NEW_MEMORY * n + j]);
        memory[j] = forget * old + input * new;
        state[j] =
            open_with_peephole(l, r, OUTPUT_GATE * n + j, memory[j]) * activate(l->h, memory[j]);
    }
}

/* out[batch, n] = a[batch, k] b, where b is [n, k] on the way forward and [k, n] on the way back.
 */
static void multiply_rows(const layer *l, sheaf_product product) {
    product.m = l->batch;
    l->multiply(&product, l->scratch);
}

static void step_forward(const layer *l, size_t step) {
    const sheaf_tensor *states = &l->tape[SHEAF_RECURRENT_LAST_STATE];
    float *ys = row_in(&l->tape[SHEAF_RECURRENT_Y], step * l->batch);
    tape_row all = tape_at(l, step, 0);
    memcpy(all.state, states->data, sheaf_tensor_bytes(states));
    memset(all.other, 0, sheaf_tensor_bytes(states));
    multiply_rows(l, (sheaf_product){.n = l->products,
                                     .k = l->hidden,
                                     .trans_b = true,
                                     .a = all.state,
                                     .b = l->weights,
                                     .bias = l->bias,
                                     .out = all.products});
    bool is_gru = l->cell == SHEAF_CELL_GRU || l->cell == SHEAF_CELL_LINEAR_GRU;
    for (size_t e = 0; is_gru && e < l->batch; e++) {
        tape_row r = tape_at(l, step, e);
        if (is_active(l, step, e)) gru_open_gates(l, &r);
    }
    if (l->cell == SHEAF_CELL_GRU) /* the step's outputs hold this product until they are known */
        multiply_rows(l, (sheaf_product){.n = l->hidden,
                                         .k = l->hidden,
                                         .trans_b = true,
                                         .a = all.other,
                                         .b = l->more_weights,
                                         .out = ys});
    for (size_t e = 0; e < l->batch; e++) {
        tape_row r = tape_at(l, step, e);
        float *state = row_in(states, e);
        float *y = ys + e * l->hidden;
        if (!is_active(l, step, e)) {
            memset(y, 0, l->hidden * sizeof *y);
            memset(r.gates, 0, l->gates * sizeof *r.gates);
            memset(r.slopes, 0, l->gates * sizeof *r.slopes);
            continue;
        }
        if (is_gru)
            gru_forward(l, &r, y, state);
        else if (l->cell == SHEAF_CELL_LSTM)
            lstm_forward(l, &r, state, row_in(&l->tape[SHEAF_RECURRENT_LAST_MEMORY], e));
        else
            rnn_forward(l, &r, state);
        memcpy(y, state, l->hidden * sizeof *y);
    }
}

/* Fills `to` with a copy of `from`, or with zeros if that is NULL. */
static void fill(const sheaf_tensor *to, const sheaf_tensor *from) {
    if (from)
        memcpy(to->data, from->data, sheaf_tensor_bytes(to));
    else
        memset(to->data, 0, sheaf_tensor_bytes(to));
}

void sheaf_recurrent_run(sheaf_call *call, sheaf_multiplier multiply) {
    layer l = layer_of(call, call->out, multiply);
    for (size_t e = 0; e < l.batch; e++)
        if (l.lengths[e] < 0 || l.lengths[e] > (int64_t)l.steps) {
            g_set_error(&call->error, SHEAF_ERROR, SHEAF_ERROR_INPUT,
                        "a sequence has length %" PRId64 ", not 0 to %zu", l.lengths[e], l.steps);
            return;
        }
    fill(&call->out[SHEAF_RECURRENT_LAST_STATE], &call->in[SHEAF_RECURRENT_STATE]);
    fill(&call->out[SHEAF_RECURRENT_LAST_MEMORY],
         l.cell == SHEAF_CELL_LSTM ? &call->in[SHEAF_RECURRENT_MEMORY] : NULL);
    for (size_t i = 0; l.batch && i < l.steps; i++)
        step_forward(&l, l.reverse ? l.steps - 1 - i : i);
}

/* One example's gradients at one step. `state` and `memory` come from the later step, and are left
 * for the earlier one, but for what reaches it through the products. */
typedef struct {
    const float *y;
    float *x, *products, *state, *memory, *peepholes;
    float *candidate, *reset_state; /* of a GRU, in the workspace */
} gradient_row;

static gradient_row gradients_at(const layer *l, const sheaf_tensor *d, size_t step,
                                 size_t example) {
    size_t row = step * l->batch + example;
    return (gradient_row){.y = row_in(&l->tape[SHEAF_RECURRENT_Y], row),
                          .x = row_in(&d[D_X], row),
                          .products = row_in(&d[D_PRODUCTS], row),
                          .state = row_in(&d[D_STATE], example),
                          .memory = row_in(&d[D_MEMORY], example),
                          .peepholes = d[D_PEEPHOLES].data,
                          .candidate = row_in(&d[WORKSPACE], example),
                          .reset_state = row_in(&d[WORKSPACE], l->batch + example)};
}

/* Takes the gradient of element `at` of the gates back to the gate's input, and gives that. */
static inline float close_gate(const tape_row *r, const gradient_row *d, size_t at, float d_gate) {
    return d->products[at] = d->x[at] = d_gate * r->slopes[at];
}

static void rnn_backward(const layer *l, const tape_row *r, const gradient_row *d) {
    for (size_t j = 0; j < l->hidden; j++) {
        close_gate(r, d, j, d->state[j] + d->y[j]);
        d->state[j] = 0;
    }
}

static void gru_backward(const layer *l, const tape_row *r, const gradient_row *d) {
    for (size_t j = 0; j < l->hidden; j++) {
        size_t at = CANDIDATE * l->hidden + j;
        float d_new = d->state[j] + d->y[j];
        float update = r->gates[UPDATE * l->hidden + j];
        close_gate(r, d, UPDATE * l->hidden + j, d_new * (r->state[j] - r->gates[at]));
        d->candidate[j] = d->x[at] = d_new * (1 - update) * r->slopes[at];
        d->state[j] = d_new * update;
        if (l->cell == SHEAF_CELL_GRU) continue;
        d->products[at] = d->x[at] * r->gates[RESET * l->hidden + j];
        close_gate(r, d, RESET * l->hidden + j, d->x[at] * r->products[at]);
    }
}

/* Finishes the step of a SHEAF_CELL_GRU, whose reset lies before the candidate's weights. */
static void gru_reset_backward(const layer *l, const sheaf_tensor *out, size_t step) {
    gradient_row all = gradients_at(l, out, step, 0);
    multiply_rows(l, (sheaf_product){.n = l->hidden,
                                     .k = l->hidden,
                                     .a = all.candidate,
                                     .b = l->more_weights,
                                     .out = all.reset_state});
    for (size_t e = 0; e < l->batch; e++) {
        tape_row r = tape_at(l, step, e);
        gradient_row d = gradients_at(l, out, step, e);
        for (size_t j = 0; is_active(l, step, e) && j < l->hidden; j++) {
            close_gate(&r, &d, RESET * l->hidden + j, d.reset_state[j] * r.state[j]);
            d.state[j] += d.reset_state[j] * r.gates[RESET * l->hidden + j];
        }
    }
}

/* Gives what flows back through the peephole into the memory that it saw. */
static inline float close_with_peephole(const layer *l, const tape_row *r, const gradient_row *d,
                                        size_t at, float d_gate, float memory) {
    float d_sum = close_gate(r, d, at, d_gate);
    d->peepholes[at] += d_sum * memory;
    return d_sum * l->more_weights[at];
}

static void lstm_backward(const layer *l, const tape_row *r, const gradient_row *d) {
    size_t n = l->hidden;
    for (size_t j = 0; j < n; j++) {
        float old = r->other[j];
        float input = r->gates[INPUT_GATE * n + j];
        float forget = r->gates[FORGET_GATE * n + j];
        float new = r->gates[NEW_MEMORY * n + j];
        float memory = forget * old + input * new;
        float shown = activate(l->h, memory);
        float d_state = d->state[j] + d->y[j];
        float d_memory = d->memory[j] +
                         d_state * r->gates[OUTPUT_GATE * n + j] * slope_at(l->h, shown) +
                         close_with_peephole(l, r, d, OUTPUT_GATE * n + j, d_state * shown, memory);
        close_gate(r, d, NEW_MEMORY * n + j, d_memory * input);
        d->memory[j] = d_memory * forget +
                       close_with_peephole(l, r, d, INPUT_GATE * n + j, d_memory * new, old) +
                       close_with_peephole(l, r, d, FORGET_GATE * n + j, d_memory * old, old);
        d->state[j] = 0;
    }
}

static void step_backward(const layer *l, const sheaf_tensor *out, size_t step) {
    for (size_t e = 0; e < l->batch; e++) {
        tape_row r = tape_at(l, step, e);
        gradient_row d = gradients_at(l, out, step, e);
        if (!is_active(l, step, e)) {
            memset(d.x, 0, l->gates * sizeof *d.x);
            memset(d.products, 0, l->products * sizeof *d.products);
            memset(d.candidate, 0, l->hidden * sizeof *d.candidate);
        } else if (l->cell == SHEAF_CELL_RNN) {
            rnn_backward(l, &r, &d);
        } else if (l->cell == SHEAF_CELL_LSTM) {
            lstm_backward(l, &r, &d);
        } else {
            gru_backward(l, &r, &d);
        }
    }
    if (l->cell == SHEAF_CELL_GRU) gru_reset_backward(l, out, step);
    gradient_row all = gradients_at(l, out, step, 0);
    float *through_products = out[WORKSPACE].data;
    multiply_rows(l, (sheaf_product){.n = l->hidden,
                                     .k = l->products,
                                     .a = all.products,
                                     .b = l->weights,
                                     .out = through_products});
    for (size_t i = 0; i < out[D_STATE].count; i++) all.state[i] += through_products[i];
}

void sheaf_recurrent_grad_run(sheaf_call *call, sheaf_multiplier multiply) {
    sheaf_call forward = sheaf_call_from(call, OUTPUTS);
    layer l = layer_of(&forward, call->in, multiply);
    fill(&call->out[D_STATE], &call->in[SHEAF_RECURRENT_LAST_STATE]);
    fill(&call->out[D_MEMORY], &call->in[SHEAF_RECURRENT_LAST_MEMORY]);
    fill(&call->out[D_PEEPHOLES], NULL);
    for (size_t i = 0; l.batch && i < l.steps; i++)
        step_backward(&l, call->out, l.reverse ? i : l.steps - 1 - i);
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

static void recurrent_run(sheaf_call *call) {
    sheaf_recurrent_run(call, sheaf_multiply_plainly);
}

static void recurrent_grad_run(sheaf_call *call) {
    sheaf_recurrent_grad_run(call, sheaf_multiply_plainly);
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
