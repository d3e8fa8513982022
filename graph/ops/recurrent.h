/* One direction of a recurrent layer, as ONNX's RNN, GRU and LSTM define it.
 *
 * The inputs' own share of each gate does not depend on the state, so an ordinary product computes
 * it for all steps beforehand. What is left for a step is a product of the state with the recurrent
 * weights, and the cell's arithmetic. */
#pragma once

#include "graph/ops/map.h"
#include "graph/ops/ops.h"

/* The attribute "cell". Gates come in ONNX's order. */
typedef enum {
    SHEAF_CELL_RNN,
    SHEAF_CELL_GRU,        /* resets the state, then multiplies it by the candidate's weights */
    SHEAF_CELL_LINEAR_GRU, /* multiplies first, as PyTorch does: ONNX's linear_before_reset */
    SHEAF_CELL_LSTM,
} sheaf_cell;

/* The attributes "f", "g" and "h", which ONNX's equations name. */
typedef enum { SHEAF_CELL_SIGMOID, SHEAF_CELL_TANH, SHEAF_CELL_RELU } sheaf_cell_activation;

static inline int sheaf_cell_gates(sheaf_cell cell) {
    return cell == SHEAF_CELL_RNN ? 1 : cell == SHEAF_CELL_LSTM ? 4 : 3;
}

/* The inputs. SHEAF_CELL_GRU has only its first two gates in the weights and the bias. */
enum {
    SHEAF_RECURRENT_X,       /* [steps, batch, gates * hidden] */
    SHEAF_RECURRENT_WEIGHTS, /* [gates * hidden, hidden] */
    SHEAF_RECURRENT_BIAS,    /* [gates * hidden] */
    SHEAF_RECURRENT_LENGTHS, /* i64[batch]; past its length an example keeps its state */
    SHEAF_RECURRENT_STATE,   /* [batch, hidden] */
    /* SHEAF_CELL_GRU: the candidate's weights, [hidden, hidden]. LSTM: peepholes, [3 * hidden]. */
    SHEAF_RECURRENT_MORE_WEIGHTS,
    SHEAF_RECURRENT_MEMORY, /* LSTM: its cell state, [batch, hidden] */
};

static inline int sheaf_cell_inputs(sheaf_cell cell) {
    return SHEAF_RECURRENT_MORE_WEIGHTS + (cell == SHEAF_CELL_LSTM ? 2 : cell == SHEAF_CELL_GRU);
}

/* The first outputs. The others hold what the gradient needs of each step. */
enum {
    SHEAF_RECURRENT_Y, /* [steps, batch, hidden], with zeros past an example's length */
    SHEAF_RECURRENT_LAST_STATE,
    SHEAF_RECURRENT_LAST_MEMORY,
};

/* Further attributes: "reverse", and "clip", which bounds the gates' inputs unless it is 0. */
extern const sheaf_op sheaf_op_recurrent, sheaf_op_recurrent_grad;

typedef struct {
    sheaf_multiplier multiply;
    const sheaf_float_kernel *functions; /* by sheaf_function */
} sheaf_cell_kernels;

/* The two ops' kernels, for a provider to call with its own parts. */
void sheaf_recurrent_run(sheaf_call *call, sheaf_cell_kernels kernels);
void sheaf_recurrent_grad_run(sheaf_call *call, sheaf_cell_kernels kernels);
