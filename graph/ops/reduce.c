/* Reductions over any set of axes. */
#include <string.h>

#include "graph/ops/build.h"
#include "graph/ops/loop.h"

typedef enum { SUM, PRODUCT, MAXIMUM, MINIMUM } reduction;

static unsigned axes_of(const sheaf_attr *attrs) {
    return (unsigned)sheaf_attr_int(attrs, "axes");
}

static bool reduce_shape(sheaf_call *call, GError **error G_GNUC_UNUSED) {
    sheaf_type *out = &call->out[0].type;
    *out = call->in[0].type;
    for (int axis = 0; axis < out->rank; axis++)
        if (axes_of(call->attrs) >> axis & 1) out->dims[axis] = 1;
    return true;
}

/* Operand 0 is the result so far, and stays put along an axis that is reduced. */
#define REDUCER(name, element, combined)                                                           \
    static void name(const sheaf_plane *p, const void *data) {                                     \
        reduction kind = *(const reduction *)data;                                                 \
        for (sheaf_patch at = {0}; at.row < p->rows; at.row++)                                     \
            for (at.column = 0; at.column < p->columns; at.column++) {                             \
                __auto_type y = (element *)sheaf_plane_at(p, 0, at);                               \
                element x = *(const element *)sheaf_plane_at(p, 1, at);                            \
                bool wins = (kind == MAXIMUM ? x > *y : x < *y) || isnan((float)x);                \
                *y = kind <= PRODUCT ? (element)(combined) : wins ? x : *y;                        \
            }                                                                                      \
    }
REDUCER(reduce_f32, float, kind == SUM ? *y + x : *y * x)
REDUCER(reduce_i64, int64_t, kind == SUM ? WRAP(*y, +, x) : WRAP(*y, *, x))
REDUCER(reduce_i32, int32_t, kind == SUM ? WRAP(*y, +, x) : WRAP(*y, *, x))
REDUCER(reduce_bool, bool, kind == SUM ? *y || x : *y && x)

/* The common case, in a form that the compiler vectorises. */
static void sum_f32(const sheaf_plane *p, const void *data G_GNUC_UNUSED) {
    for (sheaf_patch at = {0}; at.row < p->rows; at.row++) {
        float *restrict y = (float *)sheaf_plane_at(p, 0, at);
        const float *x = (const float *)sheaf_plane_at(p, 1, at);
        if (p->step[0])
            for (int64_t i = 0; i < p->columns; i++) y[i] += x[i];
        else
            *y += sheaf_sum_of(x, (size_t)p->columns);
    }
}

static void reduce_run(sheaf_call *call) {
    static const float f32[] = {0, 1, -INFINITY, INFINITY};
    static const int64_t i64[] = {0, 1, INT64_MIN, INT64_MAX};
    static const int32_t i32[] = {0, 1, INT32_MIN, INT32_MAX};
    static const bool truth[] = {false, true, false, true};
    static const struct {
        const void *starts;
        sheaf_plane_visitor visit;
    } by_type[] = {[SHEAF_F32] = {f32, reduce_f32},
                   [SHEAF_I64] = {i64, reduce_i64},
                   [SHEAF_I32] = {i32, reduce_i32},
                   [SHEAF_BOOL] = {truth, reduce_bool}};
    reduction kind = call->op->variant;
    sheaf_dtype dtype = call->out->type.dtype;
    size_t size = sheaf_dtype_size(dtype);
    if (kind == SUM) memset(call->out->data, 0, sheaf_tensor_bytes(call->out));
    for (size_t i = 0; i < call->out->count && kind != SUM; i++)
        memcpy((char *)call->out->data + i * size,
               (const char *)by_type[dtype].starts + kind * size, size);
    sheaf_loop loop = {.space = call->in[0].type};
    sheaf_loop_add(&loop, call->out);
    sheaf_loop_add(&loop, call->in);
    sheaf_loop_visit(&loop, dtype == SHEAF_F32 && kind == SUM ? sum_f32 : by_type[dtype].visit,
                     &kind, call);
}

static sheaf_value sum_alike(const sheaf_grad *g, sheaf_value x) {
    return sheaf_reduce(g->graph, &sheaf_op_reduce_sum, x, axes_of(g->attrs));
}

static void sum_grad(sheaf_grad *g) {
    g->dx[0] = SHEAF_GRAD(expand_like, g->dy[0], g->x[0]);
}

/* The product of the others, without dividing by a zero. */
static void product_grad(sheaf_grad *g) {
    sheaf_value zero = sheaf_scalar(g->graph, 0);
    sheaf_value is_zero = SHEAF_GRAD(if_equal, g->x[0], zero, sheaf_scalar(g->graph, 1));
    sheaf_value filled = SHEAF_GRAD(add, g->x[0], is_zero);
    sheaf_value all = sheaf_reduce(g->graph, g->op, filled, axes_of(g->attrs));
    sheaf_value others = SHEAF_GRAD(div, SHEAF_GRAD(mul, all, g->dy[0]), filled);
    g->dx[0] = SHEAF_GRAD(if_equal, sum_alike(g, is_zero), is_zero, others);
}

/* Ties share the gradient, as in torch.amax. */
static void extreme_grad(sheaf_grad *g) {
    sheaf_value ties = sum_alike(g, SHEAF_GRAD(if_equal, g->x[0], g->y, sheaf_scalar(g->graph, 1)));
    g->dx[0] = SHEAF_GRAD(if_equal, g->x[0], g->y, SHEAF_GRAD(div, g->dy[0], ties));
}

#define REDUCTION(title, kind, gradient)                                                           \
    {                                                                                              \
        .name = (title), .traits = SHEAF_OP_PURE, .min_inputs = 1, .outputs = 1,                   \
        .shape = reduce_shape, .grad = (gradient), .run = reduce_run, .variant = (kind),           \
        .is_rowwise = sheaf_rowwise_always                                                         \
    }
const sheaf_op sheaf_op_reduce_sum = REDUCTION("ReduceSum", SUM, sum_grad);
const sheaf_op sheaf_op_reduce_prod = REDUCTION("ReduceProd", PRODUCT, product_grad);
const sheaf_op sheaf_op_reduce_max = REDUCTION("ReduceMax", MAXIMUM, extreme_grad);
const sheaf_op sheaf_op_reduce_min = REDUCTION("ReduceMin", MINIMUM, extreme_grad);

static bool sum_to_shape(sheaf_call *call, GError **error) {
    sheaf_type whole = call->in[0].type;
    call->out[0].type = call->in[1].type;
    call->out[0].type.dtype = whole.dtype;
    return sheaf_broadcast(&whole, &call->in[1].type, error) &&
           sheaf_shape_expect(call, 0, whole, error);
}

const sheaf_op sheaf_op_sum_to = {
    .name = "SumTo",
    .traits = SHEAF_OP_PURE,
    .min_inputs = 2,
    .outputs = 1,
    .shape = sum_to_shape,
    .run = reduce_run,
    .variant = SUM,
    .is_rowwise = sheaf_rowwise_always,
};
