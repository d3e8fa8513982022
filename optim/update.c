#include "optim/update.h"

#include "base/prefetch.h"
#include "graph/exec/store.h"
#include "graph/ops/ops.h"
#include "optim/optimizer.h"

/* Work goes in blocks that stay in the first-level cache between their two passes. */
enum { BLOCK_FLOATS = 2048 };
/* A thread on its own locates few rows at a time, so that new keys' slots are still in its cache
 * when they are entered. It updates fewer still while the next load. */
enum { LOCATED_ALONE = 512, LOCATED_PER_THREAD = 4096, LOADED_ROWS = 16, SHARED_ROWS = 256 };

static bool is_sparse(const sheaf_call *call) {
    return call->in[0].type.dtype == SHEAF_TABLE;
}

/* Inputs from `first` on are gradients. */
static bool check_gradients(const sheaf_call *call, int first, GError **error) {
    sheaf_type type = call->in[0].type;
    if (is_sparse(call)) {
        if (!sheaf_shape_expect(call, 2, SHEAF_TYPE(SHEAF_I64, SHEAF_DIM_UNKNOWN), error))
            return false;
        type = SHEAF_TYPE(SHEAF_F32, call->in[2].type.dims[0], type.dims[1]);
    }
    for (int i = first; i < call->n_in; i++)
        if (!sheaf_shape_expect(call, i, type, error)) return false;
    return sheaf_shape_expect(call, 1, SHEAF_SCALAR(SHEAF_I64), error);
}

typedef struct {
    sheaf_call *call;
    int first; /* of the inputs that are gradients */
    sheaf_step_rule rule;
    sheaf_optimizer_kernel kernel;
    /* Of a table: those that are located, and the gradient of the first. */
    float **rows;
    const float *gradients;
    size_t row_bytes;
} updating;

static void update_dense(const void *data, size_t from, size_t to,
                         sheaf_buffer *scratch G_GNUC_UNUSED) {
    const updating *u = data;
    const sheaf_call *call = u->call;
    float block[BLOCK_FLOATS];
    for (size_t at = from; at < to; at += BLOCK_FLOATS) {
        size_t width = MIN(BLOCK_FLOATS, to - at);
        const float *total = (const float *)call->in[u->first].data + at;
        for (int input = u->first + 1; input < call->n_in; input++, total = block) {
            const float *next = (const float *)call->in[input].data + at;
            for (size_t i = 0; i < width; i++) block[i] = total[i] + next[i];
        }
        float *weights = (float *)call->in[0].data + at;
        u->kernel(&u->rule, (sheaf_rows){.rows = &weights,
                                         .gradients = total,
                                         .count = 1,
                                         .width = width,
                                         .pitch = call->in[0].count});
    }
}

static void update_rows(const void *data, size_t from, size_t to,
                        sheaf_buffer *scratch G_GNUC_UNUSED) {
    const updating *u = data;
    size_t width = (size_t)u->call->in[0].type.dims[1];
    size_t bytes = u->row_bytes;
    for (size_t at = from, loaded = from; at < to;) {
        for (; loaded < MIN(at + 2 * LOADED_ROWS, to); loaded++)
            if (u->rows[loaded]) sheaf_row_prefetch(u->rows[loaded], bytes);
        size_t count = 0;
        while (count < MIN(LOADED_ROWS, to - at) && u->rows[at + count]) count++;
        u->kernel(&u->rule, (sheaf_rows){.rows = u->rows + at,
                                         .gradients = u->gradients + at * width,
                                         .count = count,
                                         .width = width,
                                         .pitch = width});
        at += MAX(count, 1); /* past a key that awaits admission */
    }
}

static void update_sparse(updating *u) {
    sheaf_call *call = u->call;
    const uint64_t *ids = call->in[2].data;
    size_t width = (size_t)call->in[0].type.dims[1];
    size_t block =
        call->pool ? LOCATED_PER_THREAD * (size_t)sheaf_pool_threads(call->pool) : LOCATED_ALONE;
    u->rows = sheaf_buffer_reserve(call->scratch, block * sizeof *u->rows);
    u->row_bytes = call->store->row_floats(call->in[0].data) * sizeof(float);
    for (size_t at = 0; at < call->in[2].count; at += block) {
        size_t count = MIN(block, call->in[2].count - at);
        if (!call->store->locate(call->in[0].data, ids + at, count, u->rows, call->pool,
                                 &call->error))
            return;
        u->gradients = (const float *)call->in[u->first].data + at * width;
        sheaf_pool_share(call->pool, count, SHARED_ROWS, update_rows, u, NULL);
    }
    call->store->advance(call->in[0].data);
}

static void update(sheaf_call *call, int first, float scale, sheaf_optimizer_kernel kernel) {
    sheaf_step_rule rule =
        sheaf_step_rule_of(call->attrs, *(const int64_t *)call->in[1].data, scale);
    updating u = {.call = call, .first = first, .rule = rule, .kernel = kernel};
    if (is_sparse(call))
        update_sparse(&u);
    else
        sheaf_pool_share(call->pool, call->in[0].count, sheaf_pool_grain(0), update_dense, &u,
                         call->scratch);
}

static bool update_shape(sheaf_call *call, GError **error) {
    return check_gradients(call, call->n_in - 1, error);
}

static void update_run(sheaf_call *call) {
    update(call, call->n_in - 1, 1, sheaf_optimize_plain);
}

const sheaf_op sheaf_op_update = {
    .name = "Update",
    .traits = SHEAF_OP_UPDATE | SHEAF_OP_ROOT,
    .min_inputs = 3,
    .shape = update_shape,
    .run = update_run,
};

const sheaf_op sheaf_op_update_rows = {
    .name = "UpdateRows",
    .traits = SHEAF_OP_UPDATE | SHEAF_OP_ROOT,
    .min_inputs = 4,
    .shape = update_shape,
    .run = update_run,
};

/* The fused form is (variable, step, [ids,] examples, gradients...). */
static int examples_input(const sheaf_call *call) {
    return is_sparse(call) ? 3 : 2;
}

static bool fused_shape(sheaf_call *call, GError **error) {
    return check_gradients(call, examples_input(call) + 1, error);
}

static const sheaf_op fused_op = {
    .name = "SumMeanUpdate",
    .traits = SHEAF_OP_UPDATE | SHEAF_OP_ROOT | SHEAF_OP_FAN_IN,
    .shape = fused_shape,
};

static bool claim_update(const sheaf_provider *provider, sheaf_claim *claim) {
    int last = claim->node->n_in - 1;
    claim->kernel = *(const sheaf_kernel *)provider->data;
    if (!claim->kernel || !sheaf_node_is(claim->node, SHEAF_OP_UPDATE) ||
        !sheaf_claim_absorb(claim, last, &sheaf_op_mean))
        return false;
    if (claim->node->op == &sheaf_op_update) sheaf_claim_absorb(claim, last + 1, &sheaf_op_sum);
    claim->op = &fused_op;
    return true;
}

#ifdef __x86_64__
static void fused_run(sheaf_call *call, sheaf_optimizer_kernel kernel) {
    int examples = examples_input(call);
    update(call, examples + 1, 1.0F / (float)*(const int64_t *)call->in[examples].data, kernel);
}

static void fused_avx2(sheaf_call *call) {
    fused_run(call, sheaf_optimize_avx2);
}

static void fused_avx512(sheaf_call *call) {
    fused_run(call, sheaf_optimize_avx512);
}

static const sheaf_kernel fused_kernels[] = {NULL, fused_avx2, fused_avx512};
#else
static const sheaf_kernel fused_kernels[] = {NULL, NULL, NULL};
#endif

sheaf_provider sheaf_provider_fused_updates(sheaf_isa isa) {
    return (sheaf_provider){.name = "fused", .claim = claim_update, .data = &fused_kernels[isa]};
}
