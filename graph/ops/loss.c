/* A loss of graph/losses/, summed over the labelled examples at hand. Updates divide by the whole
 * step's examples. */
#include "graph/losses/loss.h"

#include <string.h>

#include "graph/ops/build.h"

static const sheaf_loss *loss_of(const sheaf_call *call) {
    return sheaf_loss_of_kind(sheaf_attr_int(call->attrs, "kind"));
}

static sheaf_scored_rows rows_of(const sheaf_call *call) {
    const sheaf_type *outputs = &call->in[0].type;
    return (sheaf_scored_rows){.outputs = call->in[0].data,
                               .labels = call->in[1].data,
                               .weights = call->in[2].data,
                               .count = call->in[1].count,
                               .width = (size_t)sheaf_type_span(outputs, 1, outputs->rank)};
}

static bool loss_shape(sheaf_call *call, GError **error) {
    const sheaf_type *outputs = &call->in[0].type;
    int64_t each = sheaf_type_span(outputs, 1, outputs->rank);
    if (!outputs->rank || (each != 1 && each != SHEAF_DIM_UNKNOWN && !loss_of(call)->has_classes))
        return sheaf_refuse(error, "the model must give one number for each example");
    sheaf_type column = SHEAF_TYPE(SHEAF_F32, outputs->dims[0]);
    call->out[0].type = SHEAF_SCALAR(SHEAF_F32);
    return sheaf_shape_expect(call, 1, column, error) && sheaf_shape_expect(call, 2, column, error);
}

static void loss_grad(sheaf_grad *g) {
    g->dx[0] = sheaf_graph_add(g->graph, &sheaf_op_loss_grad,
                               SHEAF_IN(g->x[0], g->x[1], g->x[2], g->dy[0]), g->attrs);
}

static void loss_run(sheaf_call *call) {
    const sheaf_loss *loss = loss_of(call);
    sheaf_scored_rows rows = rows_of(call);
    double sum = 0;
    for (size_t i = 0; i < rows.count; i++)
        if (sheaf_row_is_labelled(&rows, i)) sum += rows.weights[i] * loss->value(&rows, i);
    *(float *)call->out[0].data = (float)sum;
    if (loss->check) loss->check(&rows, &call->error);
}

const sheaf_op sheaf_op_loss = {
    .name = "Loss",
    .traits = SHEAF_OP_PURE,
    .min_inputs = 3,
    .outputs = 1,
    .shape = loss_shape,
    .grad = loss_grad,
    .run = loss_run,
};

static bool loss_grad_shape(sheaf_call *call, GError **error) {
    return loss_shape(call, error) && sheaf_shape_like_input(call, error);
}

static void loss_grad_run(sheaf_call *call) {
    sheaf_scored_rows rows = rows_of(call);
    float *dx = call->out[0].data;
    loss_of(call)->gradient(&rows, *(const float *)call->in[3].data, dx);
    for (size_t i = 0; i < rows.count; i++)
        if (!sheaf_row_is_labelled(&rows, i))
            memset(dx + i * rows.width, 0, rows.width * sizeof *dx);
}

const sheaf_op sheaf_op_loss_grad = {
    .name = "LossGrad",
    .traits = SHEAF_OP_PURE,
    .min_inputs = 4,
    .outputs = 1,
    .shape = loss_grad_shape,
    .run = loss_grad_run,
    .is_rowwise = sheaf_rowwise_always,
};
