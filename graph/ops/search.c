/* Ops whose output size depends on the data. A shape rule gives an upper bound, which the kernel
 * lowers. */
#include <stdlib.h>

#include "graph/ops/build.h"
#include "graph/ops/loop.h"

static bool non_zero_shape(sheaf_call *call, GError **error G_GNUC_UNUSED) {
    call->out[0].type = SHEAF_TYPE(SHEAF_I64, call->in[0].type.rank,
                                   call->building ? SHEAF_DIM_UNKNOWN : (int64_t)call->in[0].count);
    return true;
}

static void non_zero_run(sheaf_call *call) {
    const sheaf_tensor *x = call->in;
    int64_t *places = call->out->data;
    int64_t found = 0;
    for (size_t i = 0; i < x->count; i++) found += sheaf_tensor_real(x, i) != 0;
    for (int64_t i = 0, column = 0; column < found; i++) {
        if (sheaf_tensor_real(x, (size_t)i) == 0) continue;
        for (int64_t d = x->type.rank - 1, rest = i; d >= 0; rest /= x->type.dims[d--])
            places[d * found + column] = rest % x->type.dims[d];
        column++;
    }
    call->out[0] = sheaf_tensor_of(SHEAF_TYPE(SHEAF_I64, x->type.rank, found), places);
}

const sheaf_op sheaf_op_non_zero = {
    .name = "NonZero",
    .traits = SHEAF_OP_PURE,
    .min_inputs = 1,
    .outputs = 1,
    .shape = non_zero_shape,
    .run = non_zero_run,
};

static bool unique_shape(sheaf_call *call, GError **error G_GNUC_UNUSED) {
    int64_t slices = call->in[0].type.dims[sheaf_attr_int(call->attrs, "axis")];
    call->out[0].type = call->out[2].type =
        SHEAF_TYPE(SHEAF_I64, call->building ? SHEAF_DIM_UNKNOWN : slices);
    call->out[1].type = SHEAF_TYPE(SHEAF_I64, slices);
    return true;
}

typedef struct {
    const sheaf_tensor *x;
    sheaf_axis axis;
} slices;

static int compare_slices(const slices *s, size_t a, size_t b) {
    for (size_t i = 0; s->x->count && i < s->axis.outer * s->axis.inner; i++) {
        size_t start = i / s->axis.inner * s->axis.size * s->axis.inner + i % s->axis.inner;
        int order =
            sheaf_tensor_compare(s->x, start + a * s->axis.inner, start + b * s->axis.inner);
        if (order) return order;
    }
    return 0;
}

static int by_value_then_place(const void *x, const void *y, void *data) {
    size_t a = *(const size_t *)x;
    size_t b = *(const size_t *)y;
    return compare_slices(data, a, b) ?: (a > b) - (a < b);
}

static void unique_run(sheaf_call *call) {
    int axis = (int)sheaf_attr_int(call->attrs, "axis");
    slices s = {call->in, sheaf_axis_of(&call->in[0].type, axis, axis + 1)};
    size_t count = s.axis.size;
    size_t *order = sheaf_buffer_reserve(call->scratch, 2 * count * sizeof *order);
    size_t *first_equal = order + count;
    for (size_t i = 0; i < count; i++) order[i] = i;
    qsort_r(order, count, sizeof *order, by_value_then_place, &s);
    for (size_t i = 0; i < count; i++)
        first_equal[order[i]] =
            i && !compare_slices(&s, order[i - 1], order[i]) ? first_equal[order[i - 1]] : order[i];

    int64_t *firsts = call->out[0].data;
    int64_t *which = call->out[1].data;
    int64_t *counts = call->out[2].data;
    int64_t found = 0;
    bool sorted = sheaf_attr_int(call->attrs, "sorted");
    for (size_t i = 0; i < count; i++) {
        size_t at = sorted ? order[i] : i;
        if (first_equal[at] == at) {
            firsts[found] = (int64_t)at;
            counts[found] = 0;
            which[at] = found++;
        }
        which[at] = which[first_equal[at]];
        counts[which[at]]++;
    }
    call->out[0] = sheaf_tensor_of(SHEAF_TYPE(SHEAF_I64, found), firsts);
    call->out[2] = sheaf_tensor_of(SHEAF_TYPE(SHEAF_I64, found), counts);
}

const sheaf_op sheaf_op_unique = {
    .name = "Unique",
    .traits = SHEAF_OP_PURE,
    .min_inputs = 1,
    .outputs = 3,
    .shape = unique_shape,
    .run = unique_run,
};
