/* Ops that compute sizes and indices, mostly for Take. On axes of fixed size they fold away. */
#include <inttypes.h>
#include <string.h>

#include "graph/ops/build.h"

#define MEASURING_OP(title, inputs, rule, kernel)                                                  \
    {                                                                                              \
        .name = (title), .traits = SHEAF_OP_PURE | SHEAF_OP_MEASURES, .min_inputs = (inputs),      \
        .outputs = 1, .shape = (rule), .run = (kernel)                                             \
    }

static bool shape_shape(sheaf_call *call, GError **error G_GNUC_UNUSED) {
    call->out[0].type = SHEAF_TYPE(SHEAF_I64, sheaf_attr_int(call->attrs, "to") -
                                                  sheaf_attr_int(call->attrs, "from"));
    return true;
}

static void shape_run(sheaf_call *call) {
    memcpy(call->out->data, call->in[0].type.dims + sheaf_attr_int(call->attrs, "from"),
           sheaf_tensor_bytes(call->out));
}

const sheaf_op sheaf_op_shape = MEASURING_OP("Shape", 1, shape_shape, shape_run);

static int64_t axis_size(const sheaf_call *call) {
    return call->in[0].type.dims[sheaf_attr_int(call->attrs, "axis")];
}

static int64_t number(const sheaf_call *call, int input) {
    return sheaf_tensor_int(&call->in[input], 0);
}

/* Inputs from `first` on must be single numbers. Sets `*known` if they all have data. */
static bool check_numbers(const sheaf_call *call, int first, bool *known, GError **error) {
    *known = !first || axis_size(call) >= 0;
    for (int i = first; i < call->n_in; i++) {
        int64_t count = sheaf_type_count(&call->in[i].type);
        if (count >= 0 && count != 1) return sheaf_refuse(error, "input %d must be one number", i);
        *known &= call->in[i].data != NULL;
    }
    return true;
}

/* Gives how many, and sets `*start`. */
static int64_t slice_of(const sheaf_call *call, int64_t *start) {
    int64_t size = axis_size(call);
    int64_t step = CLAMP(number(call, 3), -INT64_MAX, INT64_MAX);
    int64_t ends[2];
    for (int i = 0; i < 2; i++) {
        int64_t at = number(call, 1 + i);
        at += at < 0 ? size : 0;
        ends[i] = step > 0 ? CLAMP(at, 0, size) : CLAMP(at, -i, size - 1);
    }
    *start = ends[0];
    int64_t distance = step > 0 ? ends[1] - ends[0] : ends[0] - ends[1];
    return size && distance > 0 ? (distance - 1) / ABS(step) + 1 : 0;
}

static bool slice_index_shape(sheaf_call *call, GError **error) {
    bool known = false;
    if (!check_numbers(call, 1, &known, error)) return false;
    if (known && !number(call, 3)) return sheaf_refuse(error, "the step is 0");
    call->out[0].type =
        SHEAF_TYPE(SHEAF_I64, known ? slice_of(call, &(int64_t){0}) : SHEAF_DIM_UNKNOWN);
    return true;
}

static void slice_index_run(sheaf_call *call) {
    int64_t start = 0;
    int64_t count = slice_of(call, &start);
    int64_t step = number(call, 3);
    for (int64_t i = 0; i < count; i++) ((int64_t *)call->out->data)[i] = start + i * step;
}

const sheaf_op sheaf_op_slice_index =
    MEASURING_OP("SliceIndex", 4, slice_index_shape, slice_index_run);

static bool pad_index_shape(sheaf_call *call, GError **error) {
    bool known = false;
    int64_t size = SHEAF_DIM_UNKNOWN;
    if (!check_numbers(call, 1, &known, error)) return false;
    if (known && (__builtin_add_overflow(axis_size(call), number(call, 1), &size) ||
                  __builtin_add_overflow(size, number(call, 2), &size) || size < 0))
        return sheaf_refuse(error, "the padded size is invalid");
    call->out[0].type = SHEAF_TYPE(SHEAF_I64, size);
    return true;
}

/* The place within `size` elements that padding repeats at `at`. */
static int64_t padded_place(sheaf_pad_mode mode, int64_t at, int64_t size) {
    if (mode == SHEAF_PAD_WRAP) return sheaf_modulo(at, size);
    int64_t folded = sheaf_modulo(at, WRAP(size - 1, *, 2));
    return folded < size ? folded : WRAP(size - 1, -, WRAP(folded, -, size - 1));
}

/* A negative pad crops, and what is left is what wraps or reflects. */
static void pad_index_run(sheaf_call *call) {
    int64_t size = axis_size(call);
    int64_t before = number(call, 1);
    int64_t first = -CLAMP(before, -size, 0);
    int64_t kept = size - first + CLAMP(number(call, 2), -size, 0);
    sheaf_pad_mode mode = (sheaf_pad_mode)sheaf_attr_int(call->attrs, "mode");
    if (mode != SHEAF_PAD_EDGE && kept < 1 && call->out->count) {
        g_set_error(&call->error, SHEAF_ERROR, SHEAF_ERROR_INPUT, "no element is left to pad with");
        return;
    }
    for (int64_t i = 0; i < (int64_t)call->out->count; i++) {
        int64_t at = WRAP(i, -, before);
        ((int64_t *)call->out->data)[i] = mode == SHEAF_PAD_EDGE
                                              ? CLAMP(at, 0, size - 1)
                                              : first + padded_place(mode, at - first, kept);
    }
}

const sheaf_op sheaf_op_pad_index = MEASURING_OP("PadIndex", 3, pad_index_shape, pad_index_run);

/* Moves a flat index on by one axis of `size`. */
static inline bool descend(sheaf_call *call, int64_t *flat, int64_t at, int64_t size) {
    if (at < -size || at >= size)
        return sheaf_refuse(&call->error, "index %" PRId64 " is out of range for size %" PRId64, at,
                            size);
    *flat = WRAP(WRAP(*flat, *, size), +, at < 0 ? at + size : at);
    return true;
}

static bool element_index_shape(sheaf_call *call, GError **error) {
    call->out[0].type = call->in[1].type;
    return call->in[1].type.rank == call->in[0].type.rank ||
           sheaf_refuse(error, "the index must have as many axes as the data");
}

static void element_index_run(sheaf_call *call) {
    const sheaf_type *x = &call->in[0].type;
    int64_t axis = sheaf_attr_int(call->attrs, "axis");
    int64_t place[SHEAF_MAX_RANK] = {0};
    int64_t *flat = memset(call->out->data, 0, sheaf_tensor_bytes(call->out));
    for (size_t i = 0; i < call->out->count; i++) {
        for (int d = 0; d < x->rank; d++)
            if (!descend(call, &flat[i],
                         d == axis ? ((const int64_t *)call->in[1].data)[i] : place[d], x->dims[d]))
                return;
        for (int d = x->rank - 1; d >= 0 && ++place[d] == call->out->type.dims[d]; d--)
            place[d] = 0;
    }
}

const sheaf_op sheaf_op_element_index =
    MEASURING_OP("ElementIndex", 2, element_index_shape, element_index_run);

static bool tuple_index_shape(sheaf_call *call, GError **error) {
    sheaf_type *out = &call->out[0].type;
    int64_t shared = sheaf_attr_int(call->attrs, "batch_dims");
    *out = call->in[1].type;
    if (shared < 0 || shared >= out->rank || out->dims[--out->rank] < 0 ||
        out->dims[out->rank] > call->in[0].type.rank - shared)
        return sheaf_refuse(error, "the index tuples do not fit the data");
    sheaf_type fitting = call->in[0].type;
    memcpy(fitting.dims, out->dims, (size_t)shared * sizeof *out->dims);
    return sheaf_shape_expect(call, 0, fitting, error);
}

static void tuple_index_run(sheaf_call *call) {
    const sheaf_type *out = &call->out->type;
    int shared = (int)sheaf_attr_int(call->attrs, "batch_dims");
    int64_t per_batch = sheaf_type_span(out, shared, out->rank);
    const int64_t *index = call->in[1].data;
    int64_t *flat = call->out->data;
    for (int64_t i = 0; i < (int64_t)call->out->count; i++) {
        flat[i] = i / per_batch;
        for (int d = 0; d < call->in[1].type.dims[out->rank]; d++)
            if (!descend(call, &flat[i], *index++, call->in[0].type.dims[shared + d])) return;
    }
}

const sheaf_op sheaf_op_tuple_index =
    MEASURING_OP("TupleIndex", 2, tuple_index_shape, tuple_index_run);

static bool class_index_shape(sheaf_call *call, GError **error) {
    const sheaf_type *x = &call->in[0].type;
    sheaf_type classes = {.dtype = SHEAF_I64};
    for (int axis = 0; axis < x->rank; axis++)
        if (axis != 1) classes.dims[classes.rank++] = x->dims[axis];
    call->out[0].type = classes;
    return sheaf_shape_expect(call, 1, classes, error);
}

static void class_index_run(sheaf_call *call) {
    const sheaf_type *x = &call->in[0].type;
    int64_t inner = sheaf_type_span(x, 2, x->rank);
    const int64_t *classes = call->in[1].data;
    for (int64_t i = 0; i < (int64_t)call->out->count; i++) {
        if (classes[i] < 0 || classes[i] >= x->dims[1]) {
            g_set_error(&call->error, SHEAF_ERROR, SHEAF_ERROR_INPUT,
                        "class %" PRId64 " is out of range for %" PRId64 " classes", classes[i],
                        x->dims[1]);
            return;
        }
        ((int64_t *)call->out->data)[i] = (i / inner * x->dims[1] + classes[i]) * inner + i % inner;
    }
}

const sheaf_op sheaf_op_class_index =
    MEASURING_OP("ClassIndex", 2, class_index_shape, class_index_run);

static bool scatter_index_shape(sheaf_call *call, GError **error G_GNUC_UNUSED) {
    call->out[0].type = SHEAF_TYPE(SHEAF_I64, call->in[0].type.dims[0]);
    return true;
}

static void scatter_index_run(sheaf_call *call) {
    int64_t *sources = call->out->data;
    const int64_t *places = call->in[1].data;
    for (size_t i = 0; i < call->out->count; i++) sources[i] = (int64_t)i;
    for (size_t i = 0; i < call->in[1].count; i++)
        sources[places[i]] = (int64_t)(call->out->count + i);
}

const sheaf_op sheaf_op_scatter_index =
    MEASURING_OP("ScatterIndex", 2, scatter_index_shape, scatter_index_run);

static bool range_shape(sheaf_call *call, GError **error) {
    bool known = false;
    sheaf_dtype dtype = call->in[0].type.dtype;
    if (!check_numbers(call, 0, &known, error)) return false;
    if (dtype != SHEAF_F32 && dtype != SHEAF_I64)
        return sheaf_refuse(error, "its inputs must be f32 or i64");
    call->out[0].type = SHEAF_TYPE(dtype, SHEAF_DIM_UNKNOWN);
    if (!known) return true;
    double span = dtype == SHEAF_I64
                      ? (double)((__int128)number(call, 1) - number(call, 0))
                      : sheaf_tensor_real(call->in + 1, 0) - sheaf_tensor_real(call->in, 0);
    double count = ceil(span / sheaf_tensor_real(call->in + 2, 0));
    if (!(count < 0x1p53)) return sheaf_refuse(error, "the range has no end");
    call->out[0].type.dims[0] = (int64_t)MAX(count, 0);
    return true;
}

static void range_run(sheaf_call *call) {
    for (size_t i = 0; i < call->out->count; i++)
        if (call->out->type.dtype == SHEAF_I64)
            ((int64_t *)call->out->data)[i] = WRAP(number(call, 0), +, WRAP(i, *, number(call, 2)));
        else
            ((float *)call->out->data)[i] = (float)(sheaf_tensor_real(call->in, 0) +
                                                    (double)i * sheaf_tensor_real(call->in + 2, 0));
}

const sheaf_op sheaf_op_range = {
    .name = "Range",
    .traits = SHEAF_OP_PURE,
    .min_inputs = 3,
    .outputs = 1,
    .shape = range_shape,
    .run = range_run,
};

static void row_ids_run(sheaf_call *call) {
    const int64_t *ids = call->out->data = call->in[0].data;
    int64_t rows = sheaf_attr_int(call->attrs, "rows");
    for (size_t i = 0; i < call->out->count && !call->error; i++)
        if (ids[i] < 0 || ids[i] >= rows)
            g_set_error(&call->error, SHEAF_ERROR, SHEAF_ERROR_INPUT,
                        "id %" PRId64 " is out of range for table \"%s\", which has %" PRId64
                        " rows",
                        ids[i], (const char *)sheaf_attr_data(call->attrs, "table"), rows);
}

const sheaf_op sheaf_op_row_ids = {
    .name = "RowIds",
    .traits = SHEAF_OP_PURE | SHEAF_OP_VIEW,
    .min_inputs = 1,
    .outputs = 1,
    .shape = sheaf_shape_like_input,
    .run = row_ids_run,
};
