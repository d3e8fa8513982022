/* One micro-batch's share of the inputs. Shares differ by an example at most, and may be empty. */
#include "graph/ops/ops.h"

/* Where this micro-batch starts among the examples of `x`, or with `next`, where it ends. */
static int64_t bound_of(const sheaf_call *call, const sheaf_tensor *x, bool next) {
    return x->type.dims[0] * (sheaf_attr_int(call->attrs, "lap") + next) /
           sheaf_attr_int(call->attrs, "laps");
}

static bool portion_shape(sheaf_call *call, GError **error G_GNUC_UNUSED) {
    call->out[0].type = call->in[0].type;
    call->out[0].type.dims[0] = bound_of(call, call->in, true) - bound_of(call, call->in, false);
    return true;
}

static void portion_run(sheaf_call *call) {
    const sheaf_type *type = &call->in[0].type;
    size_t before =
        (size_t)(bound_of(call, call->in, false) * sheaf_type_span(type, 1, type->rank));
    call->out[0].data = (char *)call->in[0].data + before * sheaf_dtype_size(type->dtype);
}

const sheaf_op sheaf_op_portion = {
    .name = "Portion",
    .traits = SHEAF_OP_PURE | SHEAF_OP_VIEW,
    .min_inputs = 1,
    .outputs = 1,
    .shape = portion_shape,
    .run = portion_run,
};

static int64_t bag_bound_of(const sheaf_call *call, bool next) {
    const sheaf_tensor *sizes = &call->in[1];
    int64_t bags = bound_of(call, sizes, next) * sizes->type.dims[1];
    int64_t ids = 0;
    for (int64_t i = 0; i < bags; i++) ids += ((const uint32_t *)sizes->data)[i];
    return MIN(ids, call->in[0].type.dims[0]);
}

static bool bags_shape(sheaf_call *call, GError **error G_GNUC_UNUSED) {
    call->out[0].type = call->in[0].type;
    call->out[0].type.dims[0] = bag_bound_of(call, true) - bag_bound_of(call, false);
    return true;
}

static void bags_run(sheaf_call *call) {
    call->out[0].data = (char *)call->in[0].data + (size_t)bag_bound_of(call, false) *
                                                       sheaf_dtype_size(call->in[0].type.dtype);
}

const sheaf_op sheaf_op_portion_bags = {
    .name = "PortionBags",
    .traits = SHEAF_OP_PURE | SHEAF_OP_VIEW,
    .min_inputs = 2,
    .outputs = 1,
    .shape = bags_shape,
    .run = bags_run,
};

static void start_run(sheaf_call *call) {
    *(int64_t *)call->out[0].data =
        *(const int64_t *)call->in[0].data + bound_of(call, &call->in[1], false);
}

const sheaf_op sheaf_op_portion_start = {
    .name = "PortionStart",
    .traits = SHEAF_OP_PURE,
    .min_inputs = 2,
    .outputs = 1,
    .shape = sheaf_shape_like_input,
    .run = start_run,
};
