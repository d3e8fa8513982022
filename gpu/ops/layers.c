/* Interactions, softmax, dropout, batch norm and losses. */
#include "gpu/ops/ops.h"

static void sum_into(const sheaf_call *call, const sheaf_tensor *terms, const sheaf_tensor *out) {
    sheaf_card_reduce(call->device, terms, out, SHEAF_CARD_SUM, 1);
}

/* Gives [batch, dim] an axis for the fields. */
static sheaf_tensor as_one_field(sheaf_tensor tensor) {
    tensor.type = SHEAF_TYPE(SHEAF_F32, tensor.type.dims[0], 1, tensor.type.dims[1]);
    return tensor;
}

static void field_sum(sheaf_call *call) {
    sheaf_tensor out = as_one_field(*call->out);
    sum_into(call, call->in, &out);
}

static void field_sum_grad(sheaf_call *call) {
    sheaf_tensor dy = as_one_field(*call->in);
    sheaf_call spread = {.device = call->device, .in = &dy, .n_in = 1, .out = call->out};
    sheaf_card_map(&spread, &(sheaf_instruction){.function = SHEAF_FUNCTION_cast}, 1);
}

static sheaf_fields_arguments fields_of(const sheaf_call *call) {
    sheaf_fields f = sheaf_fields_of(call);
    return (sheaf_fields_arguments){
        .v = f.v, .dy = f.dy, .out = f.out, .fields = (int64_t)f.fields, .dim = (int64_t)f.dim};
}

static void fm(sheaf_call *call) {
    sheaf_fields_arguments a = fields_of(call);
    sheaf_tensor terms =
        sheaf_card_temporary(call, SHEAF_TYPE(SHEAF_F32, call->in->type.dims[0], a.dim));
    a.out = terms.data;
    SHEAF_LAUNCH(call->device, fm, a, terms.count);
    sum_into(call, &terms, call->out);
}

static void fm_grad(sheaf_call *call) {
    sheaf_fields_arguments a = fields_of(call);
    SHEAF_LAUNCH(call->device, fm_grad, a, call->in->type.dims[0] * a.dim);
}

static void dots(sheaf_call *call) {
    sheaf_fields_arguments a = fields_of(call);
    SHEAF_LAUNCH(call->device, dots, a, call->out->count);
}

static void dots_grad(sheaf_call *call) {
    sheaf_fields_arguments a = fields_of(call);
    SHEAF_LAUNCH(call->device, dots_grad, a, call->out->count);
}

static sheaf_axis axis_of(const sheaf_call *call) {
    int axis = (int)sheaf_attr_int(call->attrs, "axis");
    return sheaf_axis_of(&call->in->type, axis, axis + 1);
}

static void softmax(sheaf_call *call) {
    sheaf_axis axis = axis_of(call);
    sheaf_softmax_arguments a = {.in = call->in->data,
                                 .out = call->out->data,
                                 .size = (int64_t)axis.size,
                                 .inner = (int64_t)axis.inner,
                                 .is_log = call->op == &sheaf_op_log_softmax};
    SHEAF_LAUNCH(call->device, softmax, a, axis.outer * axis.inner);
}

static void dropout(sheaf_call *call) {
    sheaf_axis axis = axis_of(call);
    size_t per_example = (size_t)MAX(sheaf_attr_int(call->attrs, "per_example"), 1);
    sheaf_dropout_arguments a = {.in = call->in->data,
                                 .out = call->out->data,
                                 .position = sheaf_card_input(call, 1),
                                 .seed = (uint64_t)sheaf_attr_int(call->attrs, "seed"),
                                 .outer = axis.outer,
                                 .examples = axis.size / per_example,
                                 .run = axis.inner * per_example,
                                 .ratio = sheaf_attr_float(call->attrs, "ratio")};
    SHEAF_LAUNCH(call->device, dropout, a, call->out->count);
}

static sheaf_batch_norm_arguments batch_norm_by(const sheaf_call *call, const float *mean,
                                                const float *variance) {
    return (sheaf_batch_norm_arguments){.x = call->in->data,
                                        .mean = mean,
                                        .variance = variance,
                                        .out = call->out->data,
                                        .rows = call->in->type.dims[0],
                                        .features = call->in->type.dims[1],
                                        .epsilon = sheaf_attr_float(call->attrs, "epsilon")};
}

/* `moments` has a row each of counts, means and variances. */
static sheaf_batch_norm_arguments batch_norm_of(const sheaf_call *call,
                                                const sheaf_tensor *moments) {
    const float *counts = moments->data;
    int64_t features = call->in->type.dims[1];
    sheaf_batch_norm_arguments a = batch_norm_by(call, counts + features, counts + 2 * features);
    a.count = counts;
    return a;
}

static sheaf_tensor batch_norm_terms(const sheaf_call *call, sheaf_batch_norm_arguments a) {
    sheaf_tensor terms = sheaf_card_temporary(call, call->in->type);
    a.out = terms.data;
    SHEAF_LAUNCH(call->device, batch_norm_terms, a, terms.count);
    return terms;
}

static void moments(sheaf_call *call) {
    sheaf_batch_norm_arguments a = batch_norm_of(call, call->out);
    sheaf_tensor mean = sheaf_tensor_of(SHEAF_TYPE(SHEAF_F32, a.features), (void *)a.mean);
    sheaf_tensor variance = sheaf_tensor_of(mean.type, (void *)a.variance);
    double share = 1 / (double)MAX(a.rows, 1);
    sheaf_card_fill(call->device, a.out, (sheaf_float_bits){(float)a.rows}.bits,
                    sheaf_tensor_bytes(&mean));
    sheaf_card_reduce(call->device, call->in, &mean, SHEAF_CARD_SUM, share);
    sheaf_tensor squares = batch_norm_terms(call, a);
    sheaf_card_reduce(call->device, &squares, &variance, SHEAF_CARD_SUM, share);
}

static void normalise(const sheaf_call *call, sheaf_batch_norm_arguments a) {
    a.scale = call->in[1].data;
    a.bias = call->in[2].data;
    SHEAF_LAUNCH(call->device, batch_norm, a, call->out->count);
}

static void batch_norm(sheaf_call *call) {
    normalise(call, batch_norm_by(call, call->in[3].data, call->in[4].data));
}

static void batch_norm_train(sheaf_call *call) {
    sheaf_batch_norm_arguments a = batch_norm_of(call, &call->in[3]);
    normalise(call, a);
    a.out = call->out[1].data;
    a.variance_totals = call->out[2].data;
    SHEAF_LAUNCH(call->device, batch_norm_totals, a, a.features);
}

static void batch_norm_sums(sheaf_call *call) {
    sheaf_batch_norm_arguments a = batch_norm_of(call, &call->in[2]);
    a.dy = call->in[1].data;
    sheaf_tensor terms = batch_norm_terms(call, a);
    sum_into(call, &terms, &call->out[0]);
    sum_into(call, &call->in[1], &call->out[1]);
}

static void batch_norm_grad(sheaf_call *call) {
    sheaf_batch_norm_arguments a = batch_norm_of(call, &call->in[5]);
    a.dy = call->in[1].data;
    a.scale = call->in[2].data;
    a.dscale = call->in[3].data;
    a.dbias = call->in[4].data;
    SHEAF_LAUNCH(call->device, batch_norm_grad, a, call->out->count);
}

static sheaf_loss_arguments loss_of(const sheaf_call *call, float *out) {
    const sheaf_type *outputs = &call->in->type;
    return (sheaf_loss_arguments){.outputs = call->in[0].data,
                                  .labels = call->in[1].data,
                                  .weights = call->in[2].data,
                                  .dy = call->n_in > 3 ? call->in[3].data : NULL,
                                  .out = out,
                                  .width = sheaf_type_span(outputs, 1, outputs->rank),
                                  .kind = sheaf_attr_int(call->attrs, "kind")};
}

static void loss(sheaf_call *call) {
    sheaf_tensor by_row = sheaf_card_temporary(call, call->in[1].type);
    sheaf_loss_arguments a = loss_of(call, by_row.data);
    SHEAF_LAUNCH(call->device, loss, a, by_row.count);
    sum_into(call, &by_row, call->out);
}

static void loss_grad(sheaf_call *call) {
    sheaf_loss_arguments a = loss_of(call, call->out->data);
    SHEAF_LAUNCH(call->device, loss_grad, a, call->in[1].count);
}

static bool has_formula(sheaf_claim *claim) {
    return sheaf_attr_int(claim->node->attrs, "kind") < SHEAF_CARD_LOSSES;
}

static void in_batch_loss(sheaf_call *call) {
    const sheaf_tensor *slopes = &call->out[1];
    sheaf_tensor largest = sheaf_card_temporary(call, call->out->type);
    sheaf_tensor totals = sheaf_card_temporary(call, call->out->type);
    sheaf_in_batch_arguments a = {.cosines = call->in[0].data,
                                  .keys = sheaf_card_input(call, 1),
                                  .log_shares = call->in[2].data,
                                  .slice_start = sheaf_tensor_int(&call->in[3], 0),
                                  .losses = call->out->data,
                                  .slopes = slopes->data,
                                  .largest = largest.data,
                                  .totals = totals.data,
                                  .items = (int64_t)call->in[1].count,
                                  .scale = 1 / sheaf_attr_float(call->attrs, "temperature")};
    SHEAF_LAUNCH(call->device, in_batch_logits, a, slopes->count);
    sheaf_card_reduce(call->device, slopes, &largest, SHEAF_CARD_MAX, 1);
    SHEAF_LAUNCH(call->device, in_batch_powers, a, slopes->count);
    sum_into(call, slopes, &totals);
    SHEAF_LAUNCH(call->device, in_batch_slopes, a, slopes->count);
}

const sheaf_rule sheaf_card_layer_rules[] = {
    {&sheaf_op_field_sum, field_sum, NULL},
    {&sheaf_op_field_sum_grad, field_sum_grad, NULL},
    {&sheaf_op_fm, fm, NULL},
    {&sheaf_op_fm_grad, fm_grad, NULL},
    {&sheaf_op_dots, dots, NULL},
    {&sheaf_op_dots_grad, dots_grad, NULL},
    {&sheaf_op_softmax, softmax, NULL},
    {&sheaf_op_log_softmax, softmax, NULL},
    {&sheaf_op_dropout, dropout, NULL},
    {&sheaf_op_moments, moments, NULL},
    {&sheaf_op_batch_norm, batch_norm, NULL},
    {&sheaf_op_batch_norm_train, batch_norm_train, NULL},
    {&sheaf_op_batch_norm_sums, batch_norm_sums, NULL},
    {&sheaf_op_batch_norm_grad, batch_norm_grad, NULL},
    {&sheaf_op_loss, loss, has_formula},
    {&sheaf_op_loss_grad, loss_grad, has_formula},
    {&sheaf_op_in_batch_loss, in_batch_loss, NULL},
    {0},
};
