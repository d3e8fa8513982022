/* Ops that combine an example's field vectors, v[batch, fields, dim]. */
#include <string.h>

#include "graph/ops/build.h"

/* Gives [batch, columns]; as a gradient, with dy second, checks dy against that and gives dv. */
static bool per_example_shape(sheaf_call *call, int64_t columns, GError **error) {
    const sheaf_type *v = &call->in[0].type;
    if (v->dtype != SHEAF_F32 || v->rank != 3 || v->dims[1] < 0 || v->dims[2] < 0)
        return sheaf_refuse(error, "the input must be f32[batch,fields,dim]");
    sheaf_type y = SHEAF_TYPE(SHEAF_F32, v->dims[0], columns);
    call->out[0].type = call->n_in == 1 ? y : *v;
    return call->n_in == 1 || sheaf_shape_expect(call, 1, y, error);
}

static bool field_sum_shape(sheaf_call *call, GError **error) {
    return per_example_shape(call, call->in[0].type.dims[2], error);
}

static void field_sum_grad(sheaf_grad *g) {
    g->dx[0] = sheaf_graph_add(
        g->graph, &sheaf_op_field_sum_grad, SHEAF_IN(g->dy[0]),
        SHEAF_ATTRS(SHEAF_INT("fields", sheaf_graph_type(g->graph, g->x[0]).dims[1])));
}

static void field_sum_run(sheaf_call *call) {
    sheaf_fields s = sheaf_fields_of(call);
    for (size_t b = 0; b < s.batch; b++)
        for (size_t d = 0; d < s.dim; d++) {
            float sum = 0;
            for (size_t f = 0; f < s.fields; f++) sum += s.v[(b * s.fields + f) * s.dim + d];
            s.out[b * s.dim + d] = sum;
        }
}

const sheaf_op sheaf_op_field_sum = {
    .name = "FieldSum",
    .traits = SHEAF_OP_PURE,
    .min_inputs = 1,
    .outputs = 1,
    .shape = field_sum_shape,
    .grad = field_sum_grad,
    .run = field_sum_run,
    .is_rowwise = sheaf_rowwise_always,
};

static bool field_sum_grad_shape(sheaf_call *call, GError **error G_GNUC_UNUSED) {
    const int64_t *dims = call->in[0].type.dims;
    call->out[0].type =
        SHEAF_TYPE(SHEAF_F32, dims[0], sheaf_attr_int(call->attrs, "fields"), dims[1]);
    return true;
}

static void field_sum_grad_run(sheaf_call *call) {
    const int64_t *dims = call->out[0].type.dims;
    const float *dy = call->in[0].data;
    float *dv = call->out[0].data;
    for (int64_t b = 0; b < dims[0]; b++, dy += dims[2])
        for (int64_t f = 0; f < dims[1]; f++)
            for (int64_t d = 0; d < dims[2]; d++) *dv++ = dy[d];
}

const sheaf_op sheaf_op_field_sum_grad = {
    .name = "FieldSumGrad",
    .traits = SHEAF_OP_PURE,
    .min_inputs = 1,
    .outputs = 1,
    .shape = field_sum_grad_shape,
    .run = field_sum_grad_run,
    .is_rowwise = sheaf_rowwise_always,
};

static bool fm_shape(sheaf_call *call, GError **error) {
    return per_example_shape(call, 1, error);
}

static void fm_grad(sheaf_grad *g) {
    g->dx[0] = SHEAF_APPLY(g->graph, sheaf_op_fm_grad, g->x[0], g->dy[0]);
}

/* Each vector meets the sum of those before it. That is linear in the fields, like the usual
 * difference of squares, without its cancellation. */
static void fm_run(sheaf_call *call) {
    sheaf_fields s = sheaf_fields_of(call);
    for (size_t b = 0; b < s.batch; b++, s.v += s.fields * s.dim) {
        s.out[b] = 0;
        for (size_t d = 0; d < s.dim; d++) {
            float before = 0;
            for (size_t f = 0; f < s.fields; f++) {
                s.out[b] += before * s.v[f * s.dim + d];
                before += s.v[f * s.dim + d];
            }
        }
    }
}

const sheaf_op sheaf_op_fm = {
    .name = "FmInteraction",
    .traits = SHEAF_OP_PURE,
    .min_inputs = 1,
    .outputs = 1,
    .shape = fm_shape,
    .grad = fm_grad,
    .run = fm_run,
    .is_rowwise = sheaf_rowwise_always,
};

static void fm_grad_run(sheaf_call *call) {
    sheaf_fields s = sheaf_fields_of(call);
    for (size_t b = 0; b < s.batch; b++, s.v += s.fields * s.dim, s.out += s.fields * s.dim)
        for (size_t d = 0; d < s.dim; d++) {
            float sum = 0;
            for (size_t f = 0; f < s.fields; f++) sum += s.v[f * s.dim + d];
            for (size_t f = 0; f < s.fields; f++)
                s.out[f * s.dim + d] = s.dy[b] * (sum - s.v[f * s.dim + d]);
        }
}

const sheaf_op sheaf_op_fm_grad = {
    .name = "FmInteractionGrad",
    .traits = SHEAF_OP_PURE,
    .min_inputs = 2,
    .outputs = 1,
    .shape = fm_shape,
    .run = fm_grad_run,
    .is_rowwise = sheaf_rowwise_always,
};

static bool dots_shape(sheaf_call *call, GError **error) {
    int64_t fields = call->in[0].type.dims[1];
    return per_example_shape(call, fields * (fields - 1) / 2, error);
}

static void dots_grad(sheaf_grad *g) {
    g->dx[0] = SHEAF_APPLY(g->graph, sheaf_op_dots_grad, g->x[0], g->dy[0]);
}

static void dots_run(sheaf_call *call) {
    sheaf_fields s = sheaf_fields_of(call);
    for (size_t b = 0; b < s.batch; b++, s.v += s.fields * s.dim)
        for (size_t i = 1; i < s.fields; i++)
            for (size_t j = 0; j < i; j++) {
                float dot = 0;
                for (size_t d = 0; d < s.dim; d++) dot += s.v[i * s.dim + d] * s.v[j * s.dim + d];
                *s.out++ = dot;
            }
}

const sheaf_op sheaf_op_dots = {
    .name = "DotInteraction",
    .traits = SHEAF_OP_PURE,
    .min_inputs = 1,
    .outputs = 1,
    .shape = dots_shape,
    .grad = dots_grad,
    .run = dots_run,
    .is_rowwise = sheaf_rowwise_always,
};

static void dots_grad_run(sheaf_call *call) {
    sheaf_fields s = sheaf_fields_of(call);
    memset(s.out, 0, sheaf_tensor_bytes(call->out));
    for (size_t b = 0; b < s.batch; b++, s.v += s.fields * s.dim, s.out += s.fields * s.dim)
        for (size_t i = 1; i < s.fields; i++)
            for (size_t j = 0; j < i; j++, s.dy++)
                for (size_t d = 0; d < s.dim; d++) {
                    s.out[i * s.dim + d] += *s.dy * s.v[j * s.dim + d];
                    s.out[j * s.dim + d] += *s.dy * s.v[i * s.dim + d];
                }
}

const sheaf_op sheaf_op_dots_grad = {
    .name = "DotInteractionGrad",
    .traits = SHEAF_OP_PURE,
    .min_inputs = 2,
    .outputs = 1,
    .shape = dots_shape,
    .run = dots_grad_run,
    .is_rowwise = sheaf_rowwise_always,
};
