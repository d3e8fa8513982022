#include "worker/cache/ops.h"

#include <string.h>

#include "base/prefetch.h"
#include "graph/ops/ops.h"
#include "worker/cache/cache.h"

enum { BLOCK_ROWS = 128 };

static sheaf_type rows_type(const sheaf_call *call, int64_t count) {
    return SHEAF_TYPE(SHEAF_F32, count, sheaf_attr_int(call->attrs, "floats"));
}

/* The kernel sets the sizes. */
static bool swap_shape(sheaf_call *call, GError **error G_GNUC_UNUSED) {
    int64_t count = call->building ? SHEAF_DIM_UNKNOWN : 0;
    for (int i = 0; i < call->n_out; i++)
        call->out[i].type = i % SHEAF_SWAP_OUTPUTS == SHEAF_SWAP_ROWS
                                ? rows_type(call, count)
                                : SHEAF_TYPE(SHEAF_I64, count);
    return true;
}

static sheaf_tensor keys_of(const GArray *keys) {
    return sheaf_tensor_of(SHEAF_TYPE(SHEAF_I64, keys->len), keys->data);
}

static void swap_run(sheaf_call *call) {
    sheaf_swap_options options = {.servers = call->n_out / SHEAF_SWAP_OUTPUTS,
                                  .staleness = (uint32_t)sheaf_attr_int(call->attrs, "staleness"),
                                  .added = (size_t)sheaf_attr_int(call->attrs, "added"),
                                  .flush = sheaf_tensor_int(&call->in[2], 0)};
    const sheaf_cache_trade *trade = sheaf_cache_swap(call->in[0].data, call->in[1].data,
                                                      call->in[1].count, options, &call->error);
    for (int i = 0; trade && i < options.servers; i++) {
        sheaf_tensor *out = call->out + (size_t)i * SHEAF_SWAP_OUTPUTS;
        out[SHEAF_SWAP_WANTED] = keys_of(trade[i].wanted);
        out[SHEAF_SWAP_KEYS] = keys_of(trade[i].keys);
        out[SHEAF_SWAP_ROWS] =
            sheaf_tensor_of(rows_type(call, trade[i].keys->len), trade[i].rows->data);
    }
}

const sheaf_op sheaf_op_cache_swap = {
    .name = "CacheSwap",
    .traits = SHEAF_OP_VIEW,
    .min_inputs = 3,
    .shape = swap_shape,
    .run = swap_run,
};

static bool fill_shape(sheaf_call *call G_GNUC_UNUSED, GError **error G_GNUC_UNUSED) {
    return true;
}

static void fill_run(sheaf_call *call) {
    for (int i = 1; i < call->n_in && !call->error; i++)
        sheaf_cache_fill(call->in[0].data, i - 1, &call->in[i], &call->error);
}

const sheaf_op sheaf_op_cache_fill = {
    .name = "CacheFill",
    .min_inputs = 2,
    .shape = fill_shape,
    .run = fill_run,
};

static bool write_shape(sheaf_call *call, GError **error) {
    int workers = call->n_in / 2;
    for (int i = 1; i <= workers; i++)
        if (!sheaf_shape_expect(call, workers + i, rows_type(call, call->in[i].type.dims[0]),
                                error))
            return false;
    return true;
}

static void write_rows(sheaf_call *call, const sheaf_tensor *keys, const float *given) {
    size_t floats = (size_t)sheaf_attr_int(call->attrs, "floats");
    size_t added = (size_t)sheaf_attr_int(call->attrs, "added");
    float *rows[BLOCK_ROWS];
    for (size_t at = 0; at < keys->count; at += BLOCK_ROWS) {
        size_t count = MIN(BLOCK_ROWS, keys->count - at);
        if (!call->store->locate(call->in[0].data, (const uint64_t *)keys->data + at, count, rows,
                                 NULL, &call->error))
            return;
        for (size_t r = 0; r < count; r++) sheaf_row_prefetch(rows[r], floats * sizeof *given);
        for (size_t r = 0; r < count; r++, given += floats) {
            for (size_t i = 0; i < added; i++) rows[r][i] += given[i];
            memcpy(rows[r] + added, given + added, (floats - added) * sizeof *given);
        }
    }
}

static void write_run(sheaf_call *call) {
    int workers = call->n_in / 2;
    for (int i = 1; i <= workers && !call->error; i++)
        write_rows(call, &call->in[i], call->in[workers + i].data);
    call->store->release(call->in[0].data);
}

const sheaf_op sheaf_op_write_rows = {
    .name = "WriteRows",
    .traits = SHEAF_OP_WRITES | SHEAF_OP_FAN_IN | SHEAF_OP_ROOT,
    .min_inputs = 3,
    .shape = write_shape,
    .run = write_run,
};

static bool fetch_shape(sheaf_call *call, GError **error G_GNUC_UNUSED) {
    call->out[0].type = rows_type(call, call->in[1].type.dims[0]);
    return true;
}

static void fetch_run(sheaf_call *call) {
    call->store->read(call->in[0].data, call->in[1].data, call->in[1].count, SHEAF_READ_WHOLE,
                      call->out[0].data);
}

const sheaf_op sheaf_op_fetch_rows = {
    .name = "FetchRows",
    .min_inputs = 2,
    .outputs = 1,
    .shape = fetch_shape,
    .run = fetch_run,
};
