/* Conditionals without nested graphs. Values enter a branch through a Gate, which gives nothing
 * when the branch is not taken, and the executor skips any node that has an absent input. So the
 * nodes of a branch are differentiated, fused and grouped like any others. */
#include <string.h>

#include "graph/ops/build.h"

static bool check_condition(const sheaf_call *call, int index, GError **error) {
    int64_t count = sheaf_type_count(&call->in[index].type);
    return count < 0 || count == 1 || sheaf_refuse(error, "the condition must be one value");
}

static bool holds(const sheaf_tensor *condition) {
    return sheaf_tensor_real(condition, 0) != 0;
}

static bool gate_shape(sheaf_call *call, GError **error) {
    return check_condition(call, 1, error) && sheaf_shape_like_input(call, error);
}

static void gate_grad(sheaf_grad *g) {
    g->dx[0] = SHEAF_APPLY(g->graph, sheaf_op_or_zeros, g->x[0], g->dy[0]);
}

static void gate_run(sheaf_call *call) {
    bool open = holds(&call->in[1]) == sheaf_attr_int(call->attrs, "when");
    call->out[0].data = open ? call->in[0].data : NULL;
}

const sheaf_op sheaf_op_gate = {
    .name = "Gate",
    .traits = SHEAF_OP_VIEW | SHEAF_OP_REARRANGES,
    .min_inputs = 2,
    .outputs = 1,
    .shape = gate_shape,
    .grad = gate_grad,
    .run = gate_run,
};

static const sheaf_tensor *chosen(const sheaf_call *call) {
    return &call->in[holds(call->in) ? 1 : 2];
}

static bool choose_shape(sheaf_call *call, GError **error) {
    if (!check_condition(call, 0, error)) return false;
    sheaf_type *out = &call->out[0].type;
    const sheaf_type *other = &call->in[2].type;
    *out = call->building ? call->in[1].type : chosen(call)->type;
    if (!call->building) return true;
    for (int i = 0; i < out->rank; i++)
        if (out->dims[i] != other->dims[i]) out->dims[i] = SHEAF_DIM_UNKNOWN;
    return sheaf_type_fits(out, other) ||
           sheaf_refuse(error, "the branches' results differ in type or rank");
}

static void choose_grad(sheaf_grad *g) {
    for (int i = 1; i < 3; i++) {
        if (!g->wanted[i]) continue;
        sheaf_value gated = sheaf_graph_add(g->graph, &sheaf_op_gate, SHEAF_IN(g->dy[0], g->x[0]),
                                            SHEAF_ATTRS(SHEAF_INT("when", i == 1)));
        g->dx[i] = SHEAF_APPLY(g->graph, sheaf_op_reshape_like, gated, g->x[i]);
    }
}

static void choose_run(sheaf_call *call) {
    memcpy(call->out[0].data, chosen(call)->data, sheaf_tensor_bytes(call->out));
}

const sheaf_op sheaf_op_choose = {
    .name = "Choose",
    .traits = SHEAF_OP_JOINS,
    .min_inputs = 3,
    .outputs = 1,
    .shape = choose_shape,
    .grad = choose_grad,
    .run = choose_run,
};

static void or_zeros_run(sheaf_call *call) {
    if (call->in[1].data)
        memcpy(call->out[0].data, call->in[1].data, sheaf_tensor_bytes(call->out));
    else
        memset(call->out[0].data, 0, sheaf_tensor_bytes(call->out));
}

const sheaf_op sheaf_op_or_zeros = {
    .name = "OrZeros",
    .traits = SHEAF_OP_JOINS,
    .min_inputs = 2,
    .outputs = 1,
    .shape = sheaf_shape_like_input,
    .run = or_zeros_run,
};
