#include "graph/ops/loop.h"

#include <string.h>

void sheaf_loop_add(sheaf_loop *loop, const sheaf_tensor *operand) {
    int64_t *strides = loop->strides[loop->operands];
    int64_t stride = (int64_t)sheaf_dtype_size(operand->type.dtype);
    loop->data[loop->operands++] = operand->data;
    for (int axis = loop->space.rank - 1, own = operand->type.rank - 1; axis >= 0; axis--, own--) {
        int64_t size = own < 0 || !operand->count ? 1 : operand->type.dims[own];
        strides[axis] = size == 1 ? 0 : stride;
        stride *= size;
    }
}

void sheaf_loop_merge_axes(sheaf_loop *loop) {
    int64_t *dims = loop->space.dims;
    int kept = 0;
    for (int axis = 0; axis < loop->space.rank; axis++) {
        if (dims[axis] == 1) continue;
        bool joins = kept > 0;
        for (int i = 0; i < loop->operands && joins; i++)
            joins = loop->strides[i][kept - 1] == loop->strides[i][axis] * dims[axis];
        kept += !joins;
        dims[kept - 1] = joins ? dims[kept - 1] * dims[axis] : dims[axis];
        for (int i = 0; i < loop->operands; i++)
            loop->strides[i][kept - 1] = loop->strides[i][axis];
    }
    loop->space.rank = kept;
}

static void add_first_axis(sheaf_loop *loop) {
    size_t bytes = (size_t)loop->space.rank++ * sizeof(int64_t);
    memmove(loop->space.dims + 1, loop->space.dims, bytes);
    *loop->space.dims = 1;
    for (int i = 0; i < loop->operands; i++) {
        memmove(loop->strides[i] + 1, loop->strides[i], bytes);
        *loop->strides[i] = 0;
    }
}

typedef struct {
    const sheaf_loop *loop;
    int axis; /* that the threads share */
    sheaf_plane_visitor visit;
    const void *data;
} tour;

static void visit_planes(const tour *t, const sheaf_type *space, sheaf_plane plane) {
    const sheaf_loop *loop = t->loop;
    int64_t index[SHEAF_MAX_RANK] = {0};
    for (int axis = 0; axis >= 0;) {
        t->visit(&plane, t->data);
        for (axis = space->rank - 3; axis >= 0; axis--) {
            bool wraps = index[axis] + 1 == space->dims[axis];
            int64_t move = wraps ? -index[axis] : 1;
            index[axis] += move;
            for (int i = 0; i < loop->operands; i++) plane.at[i] += move * loop->strides[i][axis];
            if (!wraps) break;
        }
    }
}

/* A transposition reads a plane's rows from far apart, and the next plane's from just after them.
 * It goes through all planes with a few rows at a time, so that memory sees a few steady streams.
 */
static int64_t rows_at_once(const sheaf_loop *loop) {
    enum { STREAMS = 8 };
    int rows = loop->space.rank - 2;
    const int64_t *read = loop->strides[1];
    bool transposes =
        loop->operands == 2 && rows > 0 && read[rows - 1] && read[rows - 1] < read[rows];
    return transposes ? STREAMS : loop->space.dims[rows];
}

static void visit_range(const void *data, size_t from, size_t to,
                        sheaf_buffer *scratch G_GNUC_UNUSED) {
    const tour *t = data;
    const sheaf_loop *loop = t->loop;
    sheaf_type space = loop->space;
    space.dims[t->axis] = (int64_t)(to - from);
    int last = space.rank - 1;
    sheaf_plane plane = {.columns = space.dims[last]};
    for (int64_t row = 0; row < space.dims[last - 1]; row += plane.rows) {
        plane.rows = MIN(rows_at_once(loop), space.dims[last - 1] - row);
        for (int i = 0; i < loop->operands; i++) {
            plane.step[i] = loop->strides[i][last];
            plane.pitch[i] = loop->strides[i][last - 1];
            plane.at[i] =
                loop->data[i] + (int64_t)from * loop->strides[i][t->axis] + row * plane.pitch[i];
        }
        visit_planes(t, &space, plane);
    }
}

/* The first axis of the output that is long enough to share evenly, or else its longest; -1 if the
 * output has none. Threads must not share the cache lines of a short row. */
static int axis_to_share(const sheaf_loop *loop, int threads) {
    enum { EVEN_PARTS = 8, LEAST_BYTES = 256 };
    const int64_t *dims = loop->space.dims;
    int best = -1;
    for (int axis = 0; axis < loop->space.rank; axis++) {
        if (loop->strides[0][axis] * dims[axis] < (int64_t)LEAST_BYTES * threads) continue;
        if (dims[axis] >= (int64_t)EVEN_PARTS * threads) return axis;
        if (best < 0 || dims[axis] > dims[best]) best = axis;
    }
    return best;
}

void sheaf_loop_visit(sheaf_loop *loop, sheaf_plane_visitor visit, const void *data,
                      const sheaf_call *call) {
    size_t count = (size_t)sheaf_type_count(&loop->space);
    if (!count) return;
    sheaf_loop_merge_axes(loop);
    while (loop->space.rank < 2) add_first_axis(loop);
    int axis = call->pool ? axis_to_share(loop, sheaf_pool_threads(call->pool)) : -1;
    tour t = {.loop = loop, .axis = MAX(axis, 0), .visit = visit, .data = data};
    size_t length = (size_t)loop->space.dims[t.axis];
    sheaf_pool_share(axis < 0 ? NULL : call->pool, length, sheaf_pool_grain(count / length),
                     visit_range, &t, call->scratch);
}

static inline void copy_elements(sheaf_plane p, size_t size) {
    for (int64_t row = 0; row < p.rows; row++, p.at[0] += p.pitch[0], p.at[1] += p.pitch[1])
        for (int64_t i = 0; i < p.columns; i++)
            memcpy(p.at[0] + i * (int64_t)size, p.at[1] + i * p.step[1], size);
}

static void repeat_floats(sheaf_plane p) {
    for (int64_t row = 0; row < p.rows; row++, p.at[0] += p.pitch[0], p.at[1] += p.pitch[1]) {
        float x = *(const float *)p.at[1];
        for (int64_t i = 0; i < p.columns; i++) ((float *)p.at[0])[i] = x;
    }
}

static void copy_plane(const sheaf_plane *p, const void *data) {
    const sheaf_dtype dtype = *(const sheaf_dtype *)data;
    size_t size = sheaf_dtype_size(dtype);
    g_assert(p->at[0] && p->at[1]);
    if (p->step[1] == (int64_t)size)
        for (sheaf_patch at = {0}; at.row < p->rows; at.row++)
            memcpy(sheaf_plane_at(p, 0, at), sheaf_plane_at(p, 1, at), (size_t)p->columns * size);
    else if (dtype == SHEAF_F32 && !p->step[1])
        repeat_floats(*p);
    else if (size == 4)
        copy_elements(*p, 4);
    else
        copy_elements(*p, size);
}

void sheaf_loop_copy(sheaf_loop *loop, const sheaf_call *call) {
    sheaf_loop_visit(loop, copy_plane, &loop->space.dtype, call);
}

bool sheaf_broadcast(sheaf_type *type, const sheaf_type *other, GError **error) {
    sheaf_type out = {type->dtype, MAX(type->rank, other->rank), {0}};
    for (int back = 1; back <= out.rank; back++) {
        int64_t x = back > type->rank ? 1 : type->dims[type->rank - back];
        int64_t y = back > other->rank ? 1 : other->dims[other->rank - back];
        if (x != y && x != 1 && y != 1 && x >= 0 && y >= 0)
            return sheaf_refuse(
                error, "the sizes %" G_GINT64_FORMAT " and %" G_GINT64_FORMAT " do not broadcast",
                x, y);
        out.dims[out.rank - back] = x == 1 ? y : y == 1 ? x : MAX(x, y);
    }
    *type = out;
    return true;
}
