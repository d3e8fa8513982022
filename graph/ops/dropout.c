/* Dropout whose mask follows the example's position in the job, not the worker that has it. */
#include "base/random.h"
#include "graph/ops/build.h"
#include "graph/ops/loop.h"

static bool dropout_shape(sheaf_call *call, GError **error) {
    if (call->in[0].type.dtype != SHEAF_F32 || !call->in[0].type.rank)
        return sheaf_refuse(error, "the input must be f32, with an axis of examples");
    return sheaf_shape_expect(call, 1, SHEAF_SCALAR(SHEAF_I64), error) &&
           sheaf_shape_like_input(call, error);
}

/* The same position and seed give the same mask again, so none is stored. */
static void dropout_grad(sheaf_grad *g) {
    g->dx[0] = sheaf_graph_add(g->graph, &sheaf_op_dropout, SHEAF_IN(g->dy[0], g->x[1]), g->attrs);
}

static void dropout_run(sheaf_call *call) {
    int axis = (int)sheaf_attr_int(call->attrs, "axis");
    size_t per_example = (size_t)MAX(sheaf_attr_int(call->attrs, "per_example"), 1);
    sheaf_axis along = sheaf_axis_of(&call->in[0].type, axis, axis + 1);
    size_t run = along.inner * per_example;
    uint64_t position = *(const uint64_t *)call->in[1].data + (uint64_t)call->first_example;
    uint64_t seed = (uint64_t)sheaf_attr_int(call->attrs, "seed");
    float ratio = (float)sheaf_attr_float(call->attrs, "ratio");
    const float factors[] = {1 / (1 - ratio), 0};
    const float *x = call->in[0].data;
    float *y = call->out[0].data;
    for (size_t outer = 0; outer < along.outer; outer++)
        for (size_t example = 0; example < along.size / per_example;
             example++, x += run, y += run) {
            uint64_t first = ((position + example) * along.outer + outer) * run;
            for (size_t i = 0; i < run; i++)
                y[i] = x[i] * factors[sheaf_unit(sheaf_draw(seed, first + i)) < ratio];
        }
}

const sheaf_op sheaf_op_dropout = {
    .name = "ExampleDropout",
    .traits = SHEAF_OP_PURE,
    .min_inputs = 2,
    .outputs = 1,
    .shape = dropout_shape,
    .grad = dropout_grad,
    .run = dropout_run,
    .is_rowwise = sheaf_rowwise_always,
};
