/* What recurrent.c, which has the two recurrent ops, shares with their kernels in cells.c. */
#pragma once

#include "graph/ops/recurrent.h"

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

static inline sheaf_cell cell_of(const sheaf_attr *attrs) {
    return (sheaf_cell)sheaf_attr_int(attrs, "cell");
}
