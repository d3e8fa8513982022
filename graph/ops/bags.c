/* What nn.EmbeddingBag needs beyond the sums and means of embedding.c: bags given by offsets, and
 * their maxima. */
#include <inttypes.h>
#include <string.h>

#include "graph/ops/build.h"

enum { LIKE, COUNT, STARTS, ENDS };

static bool bag_sizes_shape(sheaf_call *call, GError **error) {
    sheaf_type vector = SHEAF_TYPE(SHEAF_I64, SHEAF_DIM_UNKNOWN);
    call->out[0].type = SHEAF_TYPE(SHEAF_I32, call->in[LIKE].type.dims[0], 1);
    return sheaf_shape_expect(call, LIKE, vector, error) &&
           sheaf_shape_expect(call, COUNT, SHEAF_SCALAR(SHEAF_I64), error) &&
           sheaf_shape_expect(call, STARTS, vector, error) &&
           sheaf_shape_expect(call, ENDS, vector, error);
}

static void bag_sizes_run(sheaf_call *call) {
    size_t bags = call->out->count;
    if (sheaf_tensor_int(&call->in[COUNT], 0) != (int64_t)bags || call->in[STARTS].count < bags ||
        call->in[ENDS].count < bags) {
        g_set_error(&call->error, SHEAF_ERROR, SHEAF_ERROR_INPUT,
                    "the offsets do not match the number of bags");
        return;
    }
    const int64_t *starts = call->in[STARTS].data;
    const int64_t *ends = call->in[ENDS].data;
    for (size_t i = 0; i < bags; i++) {
        if (starts[i] != (i ? ends[i - 1] : 0) || ends[i] < starts[i] || ends[i] > INT32_MAX) {
            g_set_error(&call->error, SHEAF_ERROR, SHEAF_ERROR_INPUT,
                        "the offsets must ascend from 0, but bag %zu goes from %" PRId64
                        " to %" PRId64,
                        i, starts[i], ends[i]);
            return;
        }
        ((int32_t *)call->out->data)[i] = (int32_t)(ends[i] - starts[i]);
    }
}

const sheaf_op sheaf_op_bag_sizes = {
    .name = "BagSizes",
    .traits = SHEAF_OP_PURE | SHEAF_OP_MEASURES,
    .min_inputs = 4,
    .outputs = 1,
    .shape = bag_sizes_shape,
    .run = bag_sizes_run,
};

static bool bag_max_shape(sheaf_call *call, GError **error) {
    return sheaf_op_bag_sum.shape(call, error);
}

static bool bag_max_grad_shape(sheaf_call *call, GError **error) {
    return sheaf_op_bag_sum_grad.shape(call, error);
}

/* Where the first of the largest lies among `count` elements, `width` apart. A NaN wins. */
static size_t largest(const float *column, size_t count, size_t width) {
    size_t best = 0;
    for (size_t at = width; at < count * width; at += width)
        if (column[at] > column[best] || isnan(column[at])) best = at;
    return best;
}

/* Both the maximum and, as its variant, the gradient. */
static void bag_max_run(sheaf_call *call) {
    size_t width = (size_t)call->in[0].type.dims[1];
    const float *rows = call->in[0].data;
    const int32_t *sizes = call->in[1].data;
    float *out = memset(call->out->data, 0, sheaf_tensor_bytes(call->out));
    size_t start = 0;
    for (size_t bag = 0; bag < call->in[1].count; start += (size_t)sizes[bag++] * width)
        for (size_t d = 0; sizes[bag] && d < width; d++) {
            size_t winner = start + d + largest(rows + start + d, (size_t)sizes[bag], width);
            if (call->op->variant)
                out[winner] = ((const float *)call->in[2].data)[bag * width + d];
            else
                out[bag * width + d] = rows[winner];
        }
}

static void bag_max_grad(sheaf_grad *g) {
    g->dx[0] = SHEAF_GRAD(bag_max_grad, g->x[0], g->x[1], g->dy[0]);
}

const sheaf_op sheaf_op_bag_max = {
    .name = "BagMax",
    .traits = SHEAF_OP_PURE,
    .min_inputs = 2,
    .outputs = 1,
    .shape = bag_max_shape,
    .grad = bag_max_grad,
    .run = bag_max_run,
};

const sheaf_op sheaf_op_bag_max_grad = {
    .name = "BagMaxGrad",
    .traits = SHEAF_OP_PURE,
    .min_inputs = 3,
    .outputs = 1,
    .shape = bag_max_grad_shape,
    .run = bag_max_run,
    .variant = 1,
};
