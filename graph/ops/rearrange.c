/* Ops that copy elements to other places: by a new order of axes, by broadcasting, or by index. */
#include <string.h>

#include "graph/ops/build.h"
#include "graph/ops/loop.h"

static bool transpose_shape(sheaf_call *call, GError **error G_GNUC_UNUSED) {
    const int64_t *order = sheaf_attr_data(call->attrs, "order");
    call->out[0].type = call->in[0].type;
    for (int i = 0; i < call->in[0].type.rank; i++)
        call->out[0].type.dims[i] = call->in[0].type.dims[order[i]];
    return true;
}

static void transpose_grad(sheaf_grad *g) {
    const int64_t *order = sheaf_attr_data(g->attrs, "order");
    int64_t back[SHEAF_MAX_RANK] = {0};
    for (int i = 0; i < sheaf_graph_type(g->graph, g->y).rank; i++) back[order[i]] = i;
    g->dx[0] = sheaf_transpose(g->graph, g->dy[0], back);
}

static void transpose_run(sheaf_call *call) {
    const int64_t *order = sheaf_attr_data(call->attrs, "order");
    sheaf_loop plain = {.space = call->in[0].type};
    sheaf_loop loop = {.space = call->out[0].type};
    sheaf_loop_add(&plain, call->in);
    sheaf_loop_add(&loop, call->out);
    loop.data[loop.operands++] = call->in[0].data;
    for (int i = 0; i < loop.space.rank; i++) loop.strides[1][i] = plain.strides[0][order[i]];
    sheaf_loop_copy(&loop, call);
}

const sheaf_op sheaf_op_transpose = {
    .name = "Transpose",
    .traits = SHEAF_OP_PURE | SHEAF_OP_REARRANGES,
    .min_inputs = 1,
    .outputs = 1,
    .shape = transpose_shape,
    .grad = transpose_grad,
    .run = transpose_run,
    .is_rowwise = sheaf_rowwise_always,
};

static bool expand_shape(sheaf_call *call, GError **error) {
    sheaf_type *out = &call->out[0].type;
    if (!sheaf_shape_given(call, 1, out, error)) return false;
    for (int i = 0; i < out->rank && call->in[1].data; i++)
        if (out->dims[i] < 0) return sheaf_refuse(error, "size %d of the shape is negative", i);
    return sheaf_broadcast(out, &call->in[0].type, error);
}

static void expand_grad(sheaf_grad *g) {
    g->dx[0] = sheaf_sum_to(g->graph, g->dy[0], g->x[0]);
}

static void expand_run(sheaf_call *call) {
    sheaf_loop loop = {.space = call->out[0].type};
    sheaf_loop_add(&loop, call->out);
    sheaf_loop_add(&loop, call->in);
    sheaf_loop_copy(&loop, call);
}

const sheaf_op sheaf_op_expand = {
    .name = "Expand",
    .traits = SHEAF_OP_PURE | SHEAF_OP_REARRANGES,
    .min_inputs = 2,
    .outputs = 1,
    .shape = expand_shape,
    .grad = expand_grad,
    .run = expand_run,
    .is_rowwise = sheaf_rowwise_always,
};

static bool expand_like_shape(sheaf_call *call, GError **error) {
    call->out[0].type = call->in[0].type;
    return sheaf_broadcast(&call->out[0].type, &call->in[1].type, error);
}

const sheaf_op sheaf_op_expand_like = {
    .name = "ExpandLike",
    .traits = SHEAF_OP_PURE,
    .min_inputs = 2,
    .outputs = 1,
    .shape = expand_like_shape,
    .grad = expand_grad,
    .run = expand_run,
    .is_rowwise = sheaf_rowwise_always,
};

static sheaf_axis taken_axes(const sheaf_call *call) {
    return sheaf_axis_of(&call->in[0].type, (int)sheaf_attr_int(call->attrs, "from"),
                         (int)sheaf_attr_int(call->attrs, "to"));
}

static bool takes_within_rows(const sheaf_attr *attrs) {
    return sheaf_attr_int(attrs, "from") > 0;
}

static bool take_shape(sheaf_call *call, GError **error) {
    const sheaf_type *x = &call->in[0].type;
    const sheaf_tensor *index = &call->in[1];
    int from = (int)sheaf_attr_int(call->attrs, "from");
    int to = (int)sheaf_attr_int(call->attrs, "to");
    sheaf_type out = {x->dtype, 0, {0}};
    if (to > x->rank) return sheaf_refuse(error, "a scalar cannot be indexed");
    if (x->rank - (to - from) + index->type.rank > SHEAF_MAX_RANK)
        return sheaf_refuse(error, "a tensor may have %d axes at most", SHEAF_MAX_RANK);
    for (int i = 0; i < from; i++) out.dims[out.rank++] = x->dims[i];
    for (int i = 0; i < index->type.rank; i++) out.dims[out.rank++] = index->type.dims[i];
    for (int i = to; i < x->rank; i++) out.dims[out.rank++] = x->dims[i];
    call->out[0].type = out;
    int64_t size = sheaf_type_span(x, from, to);
    for (size_t i = 0; !call->building && i < index->count; i++) {
        int64_t at = ((const int64_t *)index->data)[i];
        if (at < -size || at >= size)
            return sheaf_refuse(
                error, "index %" G_GINT64_FORMAT " is out of range for size %" G_GINT64_FORMAT, at,
                size);
    }
    return true;
}

static void take_grad(sheaf_grad *g) {
    g->dx[0] = sheaf_graph_add(g->graph, &sheaf_op_take_grad, SHEAF_IN(g->x[0], g->x[1], g->dy[0]),
                               g->attrs);
}

static size_t from_start(int64_t index, size_t size) {
    return (size_t)index + (index < 0 ? size : 0);
}

/* Threads share the outer axes if those are long, and else the inner ones, so that no two add to
 * one element of a gradient. */
typedef struct {
    const sheaf_call *call;
    sheaf_axis axis;
    bool shares_outer;
} taking;

typedef struct {
    size_t first_outer, end_outer, first_inner, inner;
} share;

static share share_of(const taking *t, size_t from, size_t to) {
    return t->shares_outer
               ? (share){.first_outer = from, .end_outer = to, .inner = t->axis.inner}
               : (share){.end_outer = t->axis.outer, .first_inner = from, .inner = to - from};
}

static void take_in_shares(sheaf_call *call, size_t moved, sheaf_range_work work) {
    sheaf_axis axis = taken_axes(call);
    taking t = {.call = call, .axis = axis, .shares_outer = axis.outer * 64 >= axis.inner};
    size_t count = t.shares_outer ? axis.outer : axis.inner;
    sheaf_pool_share(call->pool, count, sheaf_pool_grain(moved / count), work, &t, call->scratch);
}

static inline void take_chunks(const taking *t, share s, size_t bytes) {
    const int64_t *index = t->call->in[1].data;
    size_t count = t->call->in[1].count;
    size_t element = sheaf_dtype_size(t->call->out->type.dtype);
    size_t pitch = t->axis.inner * element;
    for (size_t outer = s.first_outer; outer < s.end_outer; outer++) {
        const char *x =
            (char *)t->call->in[0].data + outer * t->axis.size * pitch + s.first_inner * element;
        char *y = (char *)t->call->out[0].data + outer * count * pitch + s.first_inner * element;
        for (size_t i = 0; i < count; i++)
            memcpy(y + i * pitch, x + from_start(index[i], t->axis.size) * pitch, bytes);
    }
}

static void take_range(const void *data, size_t from, size_t to,
                       sheaf_buffer *scratch G_GNUC_UNUSED) {
    const taking *t = data;
    share s = share_of(t, from, to);
    size_t bytes = s.inner * sheaf_dtype_size(t->call->out->type.dtype);
    if (bytes == 4)
        take_chunks(t, s, 4);
    else if (bytes == 8)
        take_chunks(t, s, 8);
    else
        take_chunks(t, s, bytes);
}

static void take_run(sheaf_call *call) {
    if (call->out->count) take_in_shares(call, call->out->count, take_range);
}

const sheaf_op sheaf_op_take = {
    .name = "Take",
    .traits = SHEAF_OP_PURE | SHEAF_OP_REARRANGES,
    .min_inputs = 2,
    .outputs = 1,
    .shape = take_shape,
    .grad = take_grad,
    .run = take_run,
    .is_rowwise = takes_within_rows,
};

static bool take_grad_shape(sheaf_call *call, GError **error) {
    return take_shape(call, error) && sheaf_shape_expect(call, 2, call->out[0].type, error) &&
           sheaf_shape_like_input(call, error);
}

static void take_grad_range(const void *data, size_t from, size_t to,
                            sheaf_buffer *scratch G_GNUC_UNUSED) {
    const taking *t = data;
    share s = share_of(t, from, to);
    const int64_t *index = t->call->in[1].data;
    size_t count = t->call->in[1].count;
    size_t pitch = t->axis.inner;
    for (size_t outer = s.first_outer; outer < s.end_outer; outer++) {
        const float *dy = (float *)t->call->in[2].data + outer * count * pitch + s.first_inner;
        float *dx = (float *)t->call->out[0].data + outer * t->axis.size * pitch + s.first_inner;
        if (s.inner == pitch) memset(dx, 0, t->axis.size * pitch * sizeof *dx);
        for (size_t i = 0; s.inner < pitch && i < t->axis.size; i++)
            memset(dx + i * pitch, 0, s.inner * sizeof *dx);
        for (size_t i = 0; i < count; i++, dy += pitch) {
            float *row = dx + from_start(index[i], t->axis.size) * pitch;
            for (size_t d = 0; d < s.inner; d++) row[d] += dy[d];
        }
    }
}

static void take_grad_run(sheaf_call *call) {
    if (call->out->count) take_in_shares(call, call->out->count, take_grad_range);
}

static void take_grad_grad(sheaf_grad *g) {
    g->dx[2] = sheaf_graph_add(g->graph, &sheaf_op_take, SHEAF_IN(g->dy[0], g->x[1]), g->attrs);
}

const sheaf_op sheaf_op_take_grad = {
    .name = "TakeGrad",
    .traits = SHEAF_OP_PURE,
    .min_inputs = 3,
    .outputs = 1,
    .shape = take_grad_shape,
    .grad = take_grad_grad,
    .run = take_grad_run,
    .is_rowwise = takes_within_rows,
};
