/* Random numbers that follow the example's position in the job, not the worker that has it. */
#include "base/random.h"
#include "graph/ops/loop.h"
#include "graph/ops/ops.h"

enum { UNIFORM, NORMAL }; /* variants */

static bool draws_shape(sheaf_call *call, GError **error) {
    call->out[0].type = call->in[0].type;
    call->out[0].type.dtype = SHEAF_F32;
    return sheaf_shape_expect(call, 1, SHEAF_SCALAR(SHEAF_I64), error);
}

/* The Box-Muller transform, of the two halves of the bits. */
static float normal_of(uint64_t bits) {
    float radius = sqrtf(-2 * logf(1 - sheaf_unit(bits)));
    return radius * cosf(2 * (float)G_PI * sheaf_unit(bits << 32));
}

static void draws_run(sheaf_call *call) {
    if (!call->out->count) return;
    int axis = (int)sheaf_attr_int(call->attrs, "axis");
    size_t per_example = (size_t)sheaf_attr_int(call->attrs, "per_example");
    sheaf_axis along = {.outer = 1, .size = 1, .inner = call->out->count};
    if (per_example) {
        along = sheaf_axis_of(&call->out->type, axis, axis + 1);
        along.size /= per_example;
        along.inner *= per_example;
    }
    uint64_t position = *(const uint64_t *)call->in[1].data;
    uint64_t seed = (uint64_t)sheaf_attr_int(call->attrs, "seed");
    float *y = call->out->data;
    for (size_t outer = 0; outer < along.outer; outer++)
        for (size_t example = 0; example < along.size; example++) {
            uint64_t stream = sheaf_draw(seed, position + example);
            for (size_t i = 0; i < along.inner; i++) {
                uint64_t bits = sheaf_draw(stream, outer * along.inner + i);
                *y++ = call->op->variant == NORMAL ? normal_of(bits) : sheaf_unit(bits);
            }
        }
}

#define DRAWS_OP(title, kind)                                                                      \
    {                                                                                              \
        .name = (title), .traits = SHEAF_OP_PURE | SHEAF_OP_MEASURES, .min_inputs = 2,             \
        .outputs = 1, .shape = draws_shape, .run = draws_run, .variant = (kind)                    \
    }
const sheaf_op sheaf_op_uniform = DRAWS_OP("UniformDraws", UNIFORM);
const sheaf_op sheaf_op_normal = DRAWS_OP("NormalDraws", NORMAL);

static bool multinomial_shape(sheaf_call *call, GError **error) {
    sheaf_type rows = SHEAF_TYPE(SHEAF_F32, call->in[0].type.dims[0], SHEAF_DIM_UNKNOWN);
    call->out[0].type = call->in[1].type;
    call->out[0].type.dtype = SHEAF_I64;
    return sheaf_shape_expect(call, 0, rows, error) && sheaf_shape_expect(call, 1, rows, error);
}

/* The first of the ascending `totals` that lies above `value`, or else the last. */
static int64_t first_above(const double *totals, size_t count, double value) {
    size_t low = 0;
    for (size_t high = count - 1; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (totals[middle] > value)
            high = middle;
        else
            low = middle + 1;
    }
    return (int64_t)low;
}

static void multinomial_run(sheaf_call *call) {
    size_t classes = (size_t)call->in[0].type.dims[1];
    size_t samples = (size_t)call->in[1].type.dims[1];
    const float *logits = call->in[0].data;
    const float *draws = call->in[1].data;
    int64_t *picks = call->out->data;
    for (size_t at = 0; at < call->out->count; at += samples, logits += classes) {
        double *totals = sheaf_buffer_reserve(call->scratch, classes * sizeof *totals);
        double most = -INFINITY;
        double total = 0;
        for (size_t c = 0; c < classes; c++) most = MAX(most, logits[c]);
        for (size_t c = 0; c < classes; c++) totals[c] = total += exp(logits[c] - most);
        if (!(total > 0)) {
            g_set_error(&call->error, SHEAF_ERROR, SHEAF_ERROR_INPUT,
                        "a row's probabilities are all 0, or not numbers");
            return;
        }
        for (size_t i = at; i < at + samples; i++)
            picks[i] = first_above(totals, classes, draws[i] * total);
    }
}

const sheaf_op sheaf_op_multinomial = {
    .name = "Multinomial",
    .traits = SHEAF_OP_PURE,
    .min_inputs = 2,
    .outputs = 1,
    .shape = multinomial_shape,
    .run = multinomial_run,
};
