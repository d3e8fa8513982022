/* Ops that rearrange elements without changing them. */
#include <string.h>

#include "graph/ops/build.h"

static void view_run(sheaf_call *call) {
    call->out[0].data = call->in[0].data;
}

/* A 0 copies the input's size there, and a -1 takes what is left. Copied sizes stay out of that
 * division, so it also works for an empty batch; where it cannot, "open" gives the size. */
static bool reshape_shape(sheaf_call *call, GError **error) {
    sheaf_type out;
    if (!sheaf_shape_given(call, 1, &out, error)) return false;
    call->out[0].type = out;
    if (!call->in[1].data) return true;
    sheaf_type rest = call->in[0].type;
    sheaf_type given = out;
    int open = -1;
    for (int i = 0; i < out.rank; i++) {
        if (out.dims[i] == 0 && i < rest.rank && !sheaf_attr_int(call->attrs, "allowzero")) {
            out.dims[i] = rest.dims[i];
            given.dims[i] = rest.dims[i] = 1;
        } else if (out.dims[i] == -1 && open < 0) {
            given.dims[open = i] = 1;
        } else if (out.dims[i] < 0) {
            return sheaf_refuse(error, "size %d of the shape is invalid", i);
        }
    }
    int64_t left = sheaf_type_count(&rest);
    int64_t taken = sheaf_type_count(&given);
    if (open >= 0)
        out.dims[open] = left < 0 ? SHEAF_DIM_UNKNOWN
                         : taken  ? left / taken
                                  : sheaf_attr_int(call->attrs, "open");
    call->out[0].type = out;
    if (left < 0 || (open < 0 || !taken ? left == taken : left % taken == 0)) return true;
    g_autoptr(GString) text = g_string_new(NULL);
    sheaf_type_print(&call->in[0].type, text);
    sheaf_type_print(&given, g_string_append(text, " does not fit into "));
    return sheaf_refuse(error, "%s", text->str);
}

static void reshape_grad(sheaf_grad *g) {
    g->dx[0] = SHEAF_APPLY(g->graph, sheaf_op_reshape_like, g->dy[0], g->x[0]);
}

const sheaf_op sheaf_op_reshape = {
    .name = "Reshape",
    .traits = SHEAF_OP_PURE | SHEAF_OP_VIEW | SHEAF_OP_REARRANGES,
    .min_inputs = 2,
    .outputs = 1,
    .shape = reshape_shape,
    .grad = reshape_grad,
    .run = view_run,
    .is_rowwise = sheaf_rowwise_always,
};

static bool regroup_shape(sheaf_call *call, GError **error) {
    const sheaf_type *x = &call->in[0].type;
    const int64_t *ends = sheaf_attr_data(call->attrs, "ends");
    sheaf_type out = {x->dtype, (int)(sheaf_attr_size(call->attrs, "ends") / sizeof *ends), {0}};
    if (out.rank > SHEAF_MAX_RANK)
        return sheaf_refuse(error, "a tensor may have %d axes at most", SHEAF_MAX_RANK);
    if (out.rank && ends[out.rank - 1] > x->rank)
        return sheaf_refuse(error, "the input has too few axes");
    for (int i = 0; i < out.rank; i++)
        out.dims[i] = sheaf_type_span(x, i ? (int)ends[i - 1] : 0, (int)ends[i]);
    call->out[0].type = out;
    int64_t dropped = sheaf_type_span(x, out.rank ? (int)ends[out.rank - 1] : 0, x->rank);
    return dropped < 0 || dropped == 1 ||
           sheaf_refuse(error, "it drops an axis whose size is not 1");
}

const sheaf_op sheaf_op_regroup = {
    .name = "Regroup",
    .traits = SHEAF_OP_PURE | SHEAF_OP_VIEW | SHEAF_OP_REARRANGES,
    .min_inputs = 1,
    .outputs = 1,
    .shape = regroup_shape,
    .grad = reshape_grad,
    .run = view_run,
    .is_rowwise = sheaf_rowwise_always,
};

static bool reshape_like_shape(sheaf_call *call, GError **error) {
    call->out[0].type = call->in[1].type;
    return call->building || call->in[0].count == call->in[1].count ||
           sheaf_refuse(error, "the inputs differ in size");
}

const sheaf_op sheaf_op_reshape_like = {
    .name = "ReshapeLike",
    .traits = SHEAF_OP_PURE | SHEAF_OP_VIEW,
    .min_inputs = 2,
    .outputs = 1,
    .shape = reshape_like_shape,
    .run = view_run,
    .is_rowwise = sheaf_rowwise_always,
};

static void no_grad(sheaf_grad *g G_GNUC_UNUSED) {}

const sheaf_op sheaf_op_stop_gradient = {
    .name = "StopGradient",
    .traits = SHEAF_OP_PURE | SHEAF_OP_VIEW | SHEAF_OP_REARRANGES,
    .min_inputs = 1,
    .outputs = 1,
    .shape = sheaf_shape_like_input,
    .grad = no_grad,
    .run = view_run,
    .is_rowwise = sheaf_rowwise_always,
};

const sheaf_op sheaf_op_first = {
    .name = "First",
    .traits = SHEAF_OP_PURE | SHEAF_OP_VIEW | SHEAF_OP_FAN_IN,
    .min_inputs = 1,
    .outputs = 1,
    .shape = sheaf_shape_like_input,
    .run = view_run,
};

static int axis_of(const sheaf_attr *attrs) {
    return (int)sheaf_attr_int(attrs, "axis");
}

static bool has_axis(const sheaf_call *call, GError **error) {
    int axis = axis_of(call->attrs);
    return (axis >= 0 && axis < call->in[0].type.rank) ||
           sheaf_refuse(error, "the input has no axis %d", axis);
}

/* Copies between a tensor and its pieces along `axis`. */
static void interleave(const sheaf_tensor *whole, const sheaf_tensor *pieces, int count, int axis,
                       bool join) {
    if (!whole->count) return;
    size_t outer = (size_t)sheaf_type_span(&whole->type, 0, axis);
    size_t pitch = sheaf_tensor_bytes(whole) / outer;
    char *start = whole->data;
    for (int p = 0; p < count; p++) {
        size_t bytes = sheaf_tensor_bytes(&pieces[p]) / outer;
        for (size_t row = 0; row < outer; row++) {
            char *piece = (char *)pieces[p].data + row * bytes;
            char *place = start + row * pitch;
            memcpy(join ? place : piece, join ? piece : place, bytes);
        }
        start += bytes;
    }
}

static bool concat_shape(sheaf_call *call, GError **error) {
    if (!has_axis(call, error)) return false;
    int axis = axis_of(call->attrs);
    sheaf_type out = call->in[0].type;
    out.dims[axis] = SHEAF_DIM_UNKNOWN;
    int64_t total = 0;
    for (int i = 0; i < call->n_in; i++) {
        if (!sheaf_shape_expect(call, i, out, error)) return false;
        for (int d = 0; d < out.rank; d++)
            if (d != axis) out.dims[d] = MAX(out.dims[d], call->in[i].type.dims[d]);
        int64_t size = call->in[i].type.dims[axis];
        total =
            total < 0 || size < 0 || size > INT64_MAX - total ? SHEAF_DIM_UNKNOWN : total + size;
    }
    out.dims[axis] = total;
    call->out[0].type = out;
    return true;
}

static void concat_grad(sheaf_grad *g) {
    int axis = axis_of(g->attrs);
    g_autofree sheaf_value *sizes = g_new(sheaf_value, (size_t)g->n_in);
    for (int i = 0; i < g->n_in; i++) sizes[i] = sheaf_sizes(g->graph, g->x[i], axis, axis + 1);
    sheaf_value all = sheaf_concat(g->graph, (sheaf_values){sizes, g->n_in}, 0);
    sheaf_value pieces =
        sheaf_graph_add(g->graph, &sheaf_op_split, SHEAF_IN(g->dy[0], all),
                        SHEAF_ATTRS(SHEAF_INT("axis", axis), SHEAF_INT("outputs", g->n_in)));
    for (int i = 0; i < g->n_in; i++) g->dx[i] = sheaf_output(pieces, i);
}

static void concat_run(sheaf_call *call) {
    interleave(call->out, call->in, call->n_in, axis_of(call->attrs), true);
}

const sheaf_op sheaf_op_concat = {
    .name = "Concat",
    .traits = SHEAF_OP_PURE | SHEAF_OP_FAN_IN,
    .min_inputs = 1,
    .outputs = 1,
    .shape = concat_shape,
    .grad = concat_grad,
    .run = concat_run,
    .is_rowwise = sheaf_rowwise_on_inner_axes,
};

static bool split_shape(sheaf_call *call, GError **error) {
    if (!has_axis(call, error) ||
        !sheaf_shape_expect(call, 1, SHEAF_TYPE(SHEAF_I64, call->n_out), error))
        return false;
    int axis = axis_of(call->attrs);
    const int64_t *sizes = call->in[1].data;
    int64_t total = 0;
    for (int i = 0; i < call->n_out; i++) {
        if (sizes && (sizes[i] < 0 || sizes[i] > INT64_MAX - total))
            return sheaf_refuse(error, "the size of piece %d is invalid", i);
        call->out[i].type = call->in[0].type;
        call->out[i].type.dims[axis] = sizes ? sizes[i] : SHEAF_DIM_UNKNOWN;
        total += sizes ? sizes[i] : 0;
    }
    int64_t whole = call->in[0].type.dims[axis];
    return !sizes || whole < 0 || total == whole ||
           sheaf_refuse(error, "the pieces do not add up to the input");
}

static void split_grad(sheaf_grad *g) {
    g_autofree sheaf_value *pieces = g_new(sheaf_value, (size_t)g->n_out);
    for (int i = 0; i < g->n_out; i++)
        pieces[i] = sheaf_value_exists(g->dy[i])
                        ? g->dy[i]
                        : SHEAF_APPLY(g->graph, sheaf_op_zeros_like, sheaf_output(g->y, i));
    g->dx[0] = sheaf_concat(g->graph, (sheaf_values){pieces, g->n_out}, axis_of(g->attrs));
}

static void split_run(sheaf_call *call) {
    interleave(call->in, call->out, call->n_out, axis_of(call->attrs), false);
}

const sheaf_op sheaf_op_split = {
    .name = "Split",
    .traits = SHEAF_OP_PURE | SHEAF_OP_REARRANGES,
    .min_inputs = 2,
    .shape = split_shape,
    .grad = split_grad,
    .run = split_run,
    .is_rowwise = sheaf_rowwise_on_inner_axes,
};

static void split_rows_run(sheaf_call *call) {
    char *at = call->in[0].data;
    for (int i = 0; i < call->n_out; i++) {
        call->out[i].data = at;
        at += sheaf_tensor_bytes(&call->out[i]);
    }
}

const sheaf_op sheaf_op_split_rows = {
    .name = "SplitRows",
    .traits = SHEAF_OP_PURE | SHEAF_OP_VIEW,
    .min_inputs = 2,
    .shape = split_shape,
    .run = split_rows_run,
};
