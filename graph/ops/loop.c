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

static void merge_axes(sheaf_loop *loop) {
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
    if (!kept) dims[kept++] = 1;
    loop->space.rank = kept;
}

void sheaf_loop_visit(sheaf_loop *loop, void (*visit)(const sheaf_loop_run *run, const void *data),
                      const void *data) {
    if (!sheaf_type_count(&loop->space)) return;
    merge_axes(loop);
    int last = loop->space.rank - 1;
    int64_t index[SHEAF_MAX_RANK] = {0};
    sheaf_loop_run run = {.count = loop->space.dims[last]};
    for (int i = 0; i < loop->operands; i++) {
        run.at[i] = loop->data[i];
        run.step[i] = loop->strides[i][last];
    }
    for (int axis = 0; axis >= 0;) {
        visit(&run, data);
        for (axis = last - 1; axis >= 0; axis--) {
            bool wraps = index[axis] + 1 == loop->space.dims[axis];
            int64_t move = wraps ? -index[axis] : 1;
            index[axis] += move;
            for (int i = 0; i < loop->operands; i++) run.at[i] += move * loop->strides[i][axis];
            if (!wraps) break;
        }
    }
}

static inline void copy_elements(sheaf_loop_run run, size_t size) {
    for (int64_t i = 0; i < run.count; i++)
        memcpy(run.at[0] + i * run.step[0], run.at[1] + i * run.step[1], size);
}

static void copy_run(const sheaf_loop_run *run, const void *data) {
    int64_t size = *(const int64_t *)data;
    g_assert(run->at[0] && run->at[1]);
    if (run->step[0] == size && run->step[1] == size)
        memcpy(run->at[0], run->at[1], (size_t)(run->count * size));
    else if (size == 4)
        copy_elements(*run, 4);
    else
        copy_elements(*run, (size_t)size);
}

void sheaf_loop_copy(sheaf_loop *loop, sheaf_dtype dtype) {
    sheaf_loop_visit(loop, copy_run, &(int64_t){(int64_t)sheaf_dtype_size(dtype)});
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
