/* The kernels of the recurrent ops: each cell's arithmetic, forward and back. */
#include <inttypes.h>
#include <string.h>

#include "graph/ops/tape.h"

/* What both kernels work with. */
typedef struct {
    sheaf_cell cell;
    sheaf_cell_activation f, g, h;
    float clip;
    bool reverse;
    size_t steps, batch, hidden;
    size_t first, end;      /* the examples at hand */
    size_t gates, products; /* in a row of TAPE_GATES, and of TAPE_PRODUCTS */
    const int64_t *lengths;
    const float *x, *weights, *bias, *more_weights;
    const sheaf_tensor *tape;      /* numbered as the forward op's outputs */
    const sheaf_tensor *gradients; /* the gradient op's outputs */
    sheaf_cell_kernels kernels;
    sheaf_buffer *scratch;
} layer;

static layer layer_of(const sheaf_call *forward, const sheaf_tensor *tape,
                      sheaf_cell_kernels kernels) {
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
        .kernels = kernels,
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

#define EACH_UNIT(count) _Pragma("omp simd") for (size_t j = 0; j < (count); j++)

/* Room for two values for each hidden unit, until the next product. */
static float *workspace(const layer *l) {
    return sheaf_buffer_reserve(l->scratch, 2 * l->hidden * sizeof(float));
}

static void activate(const layer *l, sheaf_cell_activation function, const float *x, float *y,
                     size_t count) {
    static const sheaf_function functions[] = {[SHEAF_CELL_SIGMOID] = SHEAF_FUNCTION_sigmoid,
                                               [SHEAF_CELL_TANH] = SHEAF_FUNCTION_tanh,
                                               [SHEAF_CELL_RELU] = SHEAF_FUNCTION_relu};
    l->kernels.functions[functions[function]](count, y, (const float *[]){x, x, x}, 0, 0);
}

/* The function's slope where its value is y. */
static inline float slope_at(sheaf_cell_activation function, float y) {
    if (function == SHEAF_CELL_SIGMOID) return y * (1 - y);
    return function == SHEAF_CELL_TANH ? 1 - y * y : (float)(y > 0);
}

/* Puts `count` of the gates from element `at` on the tape, with their slopes. The state contributes
 * `shares` to them, which may be the workspace. */
static void open_gates(const layer *l, const tape_row *r, size_t at, size_t count,
                       sheaf_cell_activation function, const float *shares) {
    float *clipped = workspace(l);
    float *gates = r->gates + at;
    float *slopes = r->slopes + at;
    float clip = l->clip;
    EACH_UNIT(count) {
        float sum = r->x[at + j] + shares[j];
        slopes[j] = fabsf(sum) > clip ? 0 : 1;
        clipped[j] = CLAMP(sum, -clip, clip);
    }
    activate(l, function, clipped, gates, count);
    EACH_UNIT(count) slopes[j] *= slope_at(function, gates[j]);
}

static void rnn_forward(const layer *l, const tape_row *r, float *state) {
    open_gates(l, r, 0, l->hidden, l->f, r->products);
    memcpy(state, r->gates, l->hidden * sizeof *state);
}

static void gru_open_gates(const layer *l, const tape_row *r) {
    open_gates(l, r, 0, CANDIDATE * l->hidden, l->f, r->products);
    EACH_UNIT(l->hidden) r->other[j] = r->gates[RESET * l->hidden + j] * r->state[j];
}

/* Only SHEAF_CELL_GRU reads `reset_product`, the candidate's weights times the reset state. */
static void gru_forward(const layer *l, const tape_row *r, const float *reset_product,
                        float *state) {
    size_t n = l->hidden;
    bool resets_first = l->cell == SHEAF_CELL_GRU;
    float *shares = workspace(l);
    EACH_UNIT(resets_first ? 0 : n)
    shares[j] = r->gates[RESET * n + j] * r->products[CANDIDATE * n + j];
    open_gates(l, r, CANDIDATE * n, n, l->g, resets_first ? reset_product : shares);
    EACH_UNIT(n) {
        float update = r->gates[UPDATE * n + j];
        state[j] = (1 - update) * r->gates[CANDIDATE * n + j] + update * r->state[j];
    }
}

static void open_with_peephole(const layer *l, const tape_row *r, size_t gate,
                               const float *memory) {
    size_t at = gate * l->hidden;
    float *shares = workspace(l);
    EACH_UNIT(l->hidden) shares[j] = r->products[at + j] + l->more_weights[at + j] * memory[j];
    open_gates(l, r, at, l->hidden, l->f, shares);
}

/* An LSTM's memory after a step, from the tape. */
static void recall(const layer *l, const tape_row *r, float *memory) {
    size_t n = l->hidden;
    EACH_UNIT(n)
    memory[j] = r->gates[FORGET_GATE * n + j] * r->other[j] +
                r->gates[INPUT_GATE * n + j] * r->gates[NEW_MEMORY * n + j];
}

static void lstm_forward(const layer *l, const tape_row *r, float *state, float *memory) {
    size_t n = l->hidden;
    memcpy(r->other, memory, n * sizeof *memory);
    open_with_peephole(l, r, INPUT_GATE, memory);
    open_with_peephole(l, r, FORGET_GATE, memory);
    open_gates(l, r, NEW_MEMORY * n, n, l->g, r->products + NEW_MEMORY * n);
    recall(l, r, memory);
    open_with_peephole(l, r, OUTPUT_GATE, memory);
    activate(l, l->h, memory, state, n);
    EACH_UNIT(n) state[j] *= r->gates[OUTPUT_GATE * n + j];
}

/* out[examples, n] = a[examples, k] b, where b is [n, k] on the way forward and [k, n] on the way
 * back.
 */
static void multiply_rows(const layer *l, sheaf_product product) {
    product.m = l->end - l->first;
    l->kernels.multiply(&product, l->scratch);
}

static void step_forward(const layer *l, size_t step) {
    const sheaf_tensor *states = &l->tape[SHEAF_RECURRENT_LAST_STATE];
    float *ys = row_in(&l->tape[SHEAF_RECURRENT_Y], step * l->batch + l->first);
    tape_row all = tape_at(l, step, l->first);
    size_t bytes = (l->end - l->first) * l->hidden * sizeof(float);
    memcpy(all.state, row_in(states, l->first), bytes);
    memset(all.other, 0, bytes);
    multiply_rows(l, (sheaf_product){.n = l->products,
                                     .k = l->hidden,
                                     .trans_b = true,
                                     .a = all.state,
                                     .b = l->weights,
                                     .bias = l->bias,
                                     .out = all.products});
    bool is_gru = l->cell == SHEAF_CELL_GRU || l->cell == SHEAF_CELL_LINEAR_GRU;
    for (size_t e = l->first; is_gru && e < l->end; e++) {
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
    for (size_t e = l->first; e < l->end; e++) {
        tape_row r = tape_at(l, step, e);
        float *state = row_in(states, e);
        float *y = ys + (e - l->first) * l->hidden;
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

/* One example's gradients at one step. `state` and `memory` come from the later step, and are left
 * for the earlier one, but for what reaches it through the products. */
typedef struct {
    const float *y;
    float *x, *products, *state, *memory;
    float *candidate, *reset_state; /* of a GRU, in the workspace */
} gradient_row;

static gradient_row gradients_at(const layer *l, size_t step, size_t example) {
    const sheaf_tensor *d = l->gradients;
    size_t row = step * l->batch + example;
    return (gradient_row){.y = row_in(&l->tape[SHEAF_RECURRENT_Y], row),
                          .x = row_in(&d[D_X], row),
                          .products = row_in(&d[D_PRODUCTS], row),
                          .state = row_in(&d[D_STATE], example),
                          .memory = row_in(&d[D_MEMORY], example),
                          .candidate = row_in(&d[WORKSPACE], example),
                          .reset_state = row_in(&d[WORKSPACE], l->batch + example)};
}

/* Takes the gradient of element `at` of the gates back to the gate's input, and gives that. */
static inline float close_gate(const tape_row *r, const gradient_row *d, size_t at, float d_gate) {
    return d->products[at] = d->x[at] = d_gate * r->slopes[at];
}

static void rnn_backward(const layer *l, const tape_row *r, const gradient_row *d) {
    EACH_UNIT(l->hidden) {
        close_gate(r, d, j, d->state[j] + d->y[j]);
        d->state[j] = 0;
    }
}

static void gru_backward(const layer *l, const tape_row *r, const gradient_row *d) {
    EACH_UNIT(l->hidden) {
        size_t at = CANDIDATE * l->hidden + j;
        float d_new = d->state[j] + d->y[j];
        float update = r->gates[UPDATE * l->hidden + j];
        close_gate(r, d, UPDATE * l->hidden + j, d_new * (r->state[j] - r->gates[at]));
        d->candidate[j] = d->x[at] = d_new * (1 - update) * r->slopes[at];
        d->state[j] = d_new * update;
    }
    EACH_UNIT(l->cell == SHEAF_CELL_GRU ? 0 : l->hidden) {
        size_t at = CANDIDATE * l->hidden + j;
        d->products[at] = d->x[at] * r->gates[RESET * l->hidden + j];
        close_gate(r, d, RESET * l->hidden + j, d->x[at] * r->products[at]);
    }
}

/* Finishes the step of a SHEAF_CELL_GRU, whose reset lies before the candidate's weights. */
static void gru_reset_backward(const layer *l, size_t step) {
    gradient_row all = gradients_at(l, step, l->first);
    multiply_rows(l, (sheaf_product){.n = l->hidden,
                                     .k = l->hidden,
                                     .a = all.candidate,
                                     .b = l->more_weights,
                                     .out = all.reset_state});
    for (size_t e = l->first; e < l->end; e++) {
        tape_row r = tape_at(l, step, e);
        gradient_row d = gradients_at(l, step, e);
        EACH_UNIT(is_active(l, step, e) ? l->hidden : 0) {
            close_gate(&r, &d, RESET * l->hidden + j, d.reset_state[j] * r.state[j]);
            d.state[j] += d.reset_state[j] * r.gates[RESET * l->hidden + j];
        }
    }
}

/* Gives what flows back through the peephole into the memory that it saw. */
static inline float close_with_peephole(const layer *l, const tape_row *r, const gradient_row *d,
                                        size_t at, float d_gate) {
    return close_gate(r, d, at, d_gate) * l->more_weights[at];
}

static void lstm_backward(const layer *l, const tape_row *r, const gradient_row *d) {
    size_t n = l->hidden;
    float *memory = workspace(l);
    recall(l, r, memory);
    activate(l, l->h, memory, memory + n, n);
    EACH_UNIT(n) {
        float old = r->other[j];
        float input = r->gates[INPUT_GATE * n + j];
        float forget = r->gates[FORGET_GATE * n + j];
        float new = r->gates[NEW_MEMORY * n + j];
        float shown = memory[n + j];
        float d_state = d->state[j] + d->y[j];
        float d_memory = d->memory[j] +
                         d_state * r->gates[OUTPUT_GATE * n + j] * slope_at(l->h, shown) +
                         close_with_peephole(l, r, d, OUTPUT_GATE * n + j, d_state * shown);
        close_gate(r, d, NEW_MEMORY * n + j, d_memory * input);
        d->memory[j] = d_memory * forget +
                       close_with_peephole(l, r, d, INPUT_GATE * n + j, d_memory * new) +
                       close_with_peephole(l, r, d, FORGET_GATE * n + j, d_memory * old);
        d->state[j] = 0;
    }
}

static void step_backward(const layer *l, size_t step) {
    for (size_t e = l->first; e < l->end; e++) {
        tape_row r = tape_at(l, step, e);
        gradient_row d = gradients_at(l, step, e);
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
    if (l->cell == SHEAF_CELL_GRU) gru_reset_backward(l, step);
    gradient_row all = gradients_at(l, step, l->first);
    float *through_products = all.candidate; /* which is done with */
    multiply_rows(l, (sheaf_product){.n = l->hidden,
                                     .k = l->products,
                                     .a = all.products,
                                     .b = l->weights,
                                     .out = through_products});
    EACH_UNIT((l->end - l->first) * l->hidden) all.state[j] += through_products[j];
}

static void run_examples(const void *data, size_t from, size_t to, sheaf_buffer *scratch) {
    layer l = *(const layer *)data;
    l.first = from;
    l.end = to;
    l.scratch = scratch;
    bool descends = l.reverse != (l.gradients != NULL);
    for (size_t i = 0; from < to && i < l.steps; i++)
        (l.gradients ? step_backward : step_forward)(&l, descends ? l.steps - 1 - i : i);
}

/* Each thread takes its examples through all the steps, forward or back. */
static void run_steps(const layer *l, const sheaf_call *call) {
    enum { SHARED_EXAMPLES = 6 }; /* fewer are not worth another thread */
    sheaf_pool_share(call->pool, l->batch, SHARED_EXAMPLES, run_examples, l, call->scratch);
}

void sheaf_recurrent_run(sheaf_call *call, sheaf_cell_kernels kernels) {
    layer l = layer_of(call, call->out, kernels);
    for (size_t e = 0; e < l.batch; e++)
        if (l.lengths[e] < 0 || l.lengths[e] > (int64_t)l.steps) {
            g_set_error(&call->error, SHEAF_ERROR, SHEAF_ERROR_INPUT,
                        "a sequence has length %" PRId64 ", not 0 to %zu", l.lengths[e], l.steps);
            return;
        }
    fill(&call->out[SHEAF_RECURRENT_LAST_STATE], &call->in[SHEAF_RECURRENT_STATE]);
    fill(&call->out[SHEAF_RECURRENT_LAST_MEMORY],
         l.cell == SHEAF_CELL_LSTM ? &call->in[SHEAF_RECURRENT_MEMORY] : NULL);
    run_steps(&l, call);
}

/* It sums over the examples, so one thread does it, and only for peepholes that are trained. */
static void sum_peepholes(const layer *l, float *sums) {
    float *memory = workspace(l);
    for (size_t step = 0; step < l->steps; step++)
        for (size_t e = 0; e < l->batch; e++) {
            tape_row r = tape_at(l, step, e);
            const float *d_sums = gradients_at(l, step, e).x;
            recall(l, &r, memory);
            for (size_t at = 0; at < NEW_MEMORY * l->hidden; at += l->hidden) {
                const float *seen = at == OUTPUT_GATE * l->hidden ? memory : r.other;
                EACH_UNIT(l->hidden) sums[at + j] += d_sums[at + j] * seen[j];
            }
        }
}

void sheaf_recurrent_grad_run(sheaf_call *call, sheaf_cell_kernels kernels) {
    sheaf_call forward = sheaf_call_from(call, OUTPUTS);
    layer l = layer_of(&forward, call->in, kernels);
    l.gradients = call->out;
    l.scratch = call->scratch;
    fill(&call->out[D_STATE], &call->in[SHEAF_RECURRENT_LAST_STATE]);
    fill(&call->out[D_MEMORY], &call->in[SHEAF_RECURRENT_LAST_MEMORY]);
    fill(&call->out[D_PEEPHOLES], NULL);
    run_steps(&l, call);
    if (sheaf_attr_int(call->attrs, "peepholes")) sum_peepholes(&l, call->out[D_PEEPHOLES].data);
}
