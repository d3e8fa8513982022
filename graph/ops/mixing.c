/* Ops that join the slices of a step's examples. Each takes one value from every worker once the
 * Mix pass has moved it to a server; until then it has one input, which it copies. They are not
 * marked pure, since what one slice knows of their result must not be folded. */
#include <string.h>

#include "graph/models/models.h"
#include "graph/ops/build.h"

static bool step_sum_shape(sheaf_call *call, GError **error) {
    return sheaf_op_sum.shape(call, error);
}

static void step_sum_run(sheaf_call *call) {
    sheaf_op_sum.run(call);
}

const sheaf_op sheaf_op_step_sum = {
    .name = "StepSum",
    .traits = SHEAF_OP_MIXES | SHEAF_OP_FAN_IN,
    .min_inputs = 1,
    .outputs = 1,
    .shape = step_sum_shape,
    .run = step_sum_run,
};

static bool step_rows_shape(sheaf_call *call, GError **error) {
    if (!sheaf_op_concat.shape(call, error)) return false;
    if (call->building) call->out[0].type.dims[0] = SHEAF_DIM_UNKNOWN;
    return true;
}

/* Every worker has a gradient for every row, and takes the sum for those of its own slice. */
static void step_rows_grad(sheaf_grad *g) {
    sheaf_value start = sheaf_input(g->graph, SHEAF_INPUT_SLICE_START, SHEAF_SCALAR(SHEAF_I64));
    g->dx[0] = SHEAF_GRAD(slice_rows, g->x[0], SHEAF_GRAD(step_sum, g->dy[0]), start);
}

static void step_rows_run(sheaf_call *call) {
    sheaf_op_concat.run(call);
}

const sheaf_op sheaf_op_step_rows = {
    .name = "StepRows",
    .traits = SHEAF_OP_MIXES | SHEAF_OP_FAN_IN,
    .min_inputs = 1,
    .outputs = 1,
    .shape = step_rows_shape,
    .grad = step_rows_grad,
    .run = step_rows_run,
};

static bool slice_rows_shape(sheaf_call *call, GError **error) {
    sheaf_type all = call->out[0].type = call->in[0].type;
    all.dims[0] = SHEAF_DIM_UNKNOWN;
    return sheaf_shape_expect(call, 1, all, error) &&
           sheaf_shape_expect(call, 2, SHEAF_SCALAR(SHEAF_I64), error) &&
           sheaf_shape_holds_slice(call, call->in[1].type.dims[0], &call->in[2], error);
}

bool sheaf_shape_holds_slice(const sheaf_call *call, int64_t rows, const sheaf_tensor *start,
                             GError **error) {
    if (call->building) return true;
    int64_t first = *(const int64_t *)start->data;
    return (first >= 0 && first + call->in[0].type.dims[0] <= rows) ||
           sheaf_fail(error, "the step's rows do not hold this worker's slice");
}

static void slice_rows_run(sheaf_call *call) {
    const sheaf_type *type = &call->in[1].type;
    int64_t before = *(const int64_t *)call->in[2].data * sheaf_type_span(type, 1, type->rank);
    memcpy(call->out[0].data, (const float *)call->in[1].data + before,
           sheaf_tensor_bytes(call->out));
}

const sheaf_op sheaf_op_slice_rows = {
    .name = "SliceRows",
    .traits = SHEAF_OP_PURE | SHEAF_OP_MEASURES,
    .min_inputs = 3,
    .outputs = 1,
    .shape = slice_rows_shape,
    .run = slice_rows_run,
};
