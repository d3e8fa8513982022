#include "graph/exec/wave.h"

#include "graph/exec/rowwise.h"

#define SECONDS_WORTH_A_WAVE 2e-6   /* a quicker node is run at once */
#define SECONDS_WORTH_A_THREAD 8e-6 /* and a quicker share of a wave, by the thread that has it */

enum {
    TILE_BYTES = 96 << 10, /* of one tensor, so that a few stay in the second-level cache */
    /* Every tile reads all the weights, so it should move many times as much of its own. */
    TILED_PER_WHOLE_BYTE = 24,
    TILES_PER_THREAD = 2, /* if that allows, so that one thread can make up for another's delay */
    TILE_MULTIPLE = 6,    /* examples, which a matrix product takes at once */
};

sheaf_wave sheaf_wave_of(sheaf_pool *pool, sheaf_timeline *timeline) {
    return (sheaf_wave){
        .apart = g_ptr_array_new(), .chain = g_ptr_array_new(), .pool = pool, .timeline = timeline};
}

void sheaf_wave_clear(sheaf_wave *wave) {
    g_ptr_array_unref(wave->apart);
    g_ptr_array_unref(wave->chain);
}

void sheaf_wave_forget(sheaf_wave *wave) {
    g_ptr_array_set_size(wave->apart, 0);
    g_ptr_array_set_size(wave->chain, 0);
}

int64_t sheaf_wave_examples_in(const sheaf_wave_node *node) {
    const sheaf_call *call = &node->call;
    int64_t examples = call->out->type.dims[0] / sheaf_rows_per_example(node->node->types);
    if (examples < 1) return 0;
    for (int i = 0; i < call->n_out; i++)
        if (call->out[i].type.dims[0] != examples * sheaf_rows_per_example(&node->node->types[i]))
            return 0;
    for (int i = 0; i < call->n_in; i++)
        if (node->tiled[i] && call->in[i].type.dims[0] % examples) return 0;
    return examples;
}

bool sheaf_wave_wants(const sheaf_wave *wave, const sheaf_wave_node *node, bool is_tiled) {
    if (sheaf_node_is(node->node, SHEAF_OP_VIEW)) return false;
    if (is_tiled) return wave->pool || sheaf_tensor_bytes(node->call.out) > TILE_BYTES;
    return wave->pool && node->seconds >= SECONDS_WORTH_A_WAVE;
}

/* Gives how long the kernel took, if anyone wants to know. */
static double run_kernel(const sheaf_wave *wave, const sheaf_node *node, sheaf_call *call) {
    bool is_traced = sheaf_timeline_wants_nodes(wave->timeline) && node->n_in;
    double since = is_traced || wave->pool ? sheaf_now() : 0;
    node->kernel(call);
    if (is_traced) sheaf_timeline_note_node(wave->timeline, node->op->name, node->name, since);
    return wave->pool ? sheaf_now() - since : 0;
}

void sheaf_wave_run_one(const sheaf_wave *wave, sheaf_wave_node *node, sheaf_buffer *scratch) {
    node->call.scratch = scratch;
    node->seconds = run_kernel(wave, node->node, &node->call);
}

typedef struct {
    size_t first, count, all; /* examples */
} tile;

static sheaf_tensor rows_of(sheaf_tensor whole, tile t) {
    size_t each = whole.count / t.all;
    whole.data = (char *)whole.data + t.first * each * sheaf_dtype_size(whole.type.dtype);
    whole.count = t.count * each;
    whole.type.dims[0] = whole.type.dims[0] / (int64_t)t.all * (int64_t)t.count;
    return whole;
}

static void run_on_tile(const sheaf_wave *wave, sheaf_wave_node *node, tile t,
                        sheaf_buffer *scratch) {
    sheaf_call call = node->call;
    call.in = g_newa(sheaf_tensor, (size_t)(call.n_in + call.n_out));
    call.out = call.in + call.n_in;
    call.first_example = (int64_t)t.first;
    call.scratch = scratch;
    if (wave->tiles > 1) call.pool = NULL;
    for (int i = 0; i < call.n_in; i++)
        call.in[i] = node->tiled[i] ? rows_of(node->call.in[i], t) : node->call.in[i];
    for (int i = 0; i < call.n_out; i++) call.out[i] = rows_of(node->call.out[i], t);
    double seconds = run_kernel(wave, node->node, &call);
    g_assert(!call.error);
    if (!t.first) node->seconds = seconds * (double)wave->tiles;
}

static size_t tile_start(const sheaf_wave *wave, size_t number) {
    size_t examples = (size_t)wave->examples;
    size_t unit = examples / wave->tiles >= TILE_MULTIPLE ? TILE_MULTIPLE : 1;
    size_t units = (examples + unit - 1) / unit;
    return MIN(units * number / wave->tiles * unit, examples);
}

/* The nodes that run apart come first, since they cannot be cut as finely. */
static void run_item(const void *data, size_t item, size_t end G_GNUC_UNUSED,
                     sheaf_buffer *scratch) {
    const sheaf_wave *wave = data;
    if (item < wave->apart->len) {
        sheaf_wave_run_one(wave, wave->apart->pdata[item], scratch);
        return;
    }
    size_t number = item - wave->apart->len;
    tile t = {.first = tile_start(wave, number), .all = (size_t)wave->examples};
    t.count = tile_start(wave, number + 1) - t.first;
    for (guint i = 0; i < wave->chain->len; i++)
        run_on_tile(wave, wave->chain->pdata[i], t, scratch);
}

static double seconds_in(const GPtrArray *nodes) {
    double seconds = 0;
    for (guint i = 0; i < nodes->len; i++) seconds += ((sheaf_wave_node *)nodes->pdata[i])->seconds;
    return seconds;
}

static size_t count_tiles(const sheaf_wave *wave) {
    size_t largest = 0;
    size_t tiled = 0;
    size_t whole = 1;
    for (guint n = 0; n < wave->chain->len; n++) {
        const sheaf_wave_node *node = wave->chain->pdata[n];
        largest = MAX(largest, sheaf_tensor_bytes(node->call.out));
        tiled += sheaf_tensor_bytes(node->call.out);
        for (int i = sheaf_node_is(node->node, SHEAF_OP_INDEXES); i < node->call.n_in; i++)
            *(node->tiled[i] ? &tiled : &whole) += sheaf_tensor_bytes(&node->call.in[i]);
    }
    double worth = seconds_in(wave->chain) / SECONDS_WORTH_A_THREAD;
    size_t threads = (size_t)CLAMP(worth, 1, sheaf_pool_threads(wave->pool));
    size_t wanted = MAX(largest / TILE_BYTES, threads > 1 ? threads * TILES_PER_THREAD : 1);
    size_t each = MIN(wanted, tiled / whole / TILED_PER_WHOLE_BYTE) / threads;
    return MIN(MAX(each, 1) * threads, (size_t)wave->examples);
}

/* By insertion, since the library's sort may allocate. */
static void put_longest_first(const GPtrArray *nodes) {
    enum { MOST_MOVES = 64 };
    sheaf_wave_node **list = (sheaf_wave_node **)nodes->pdata;
    for (guint i = 1; i < nodes->len; i++) {
        sheaf_wave_node *node = list[i];
        guint at = i;
        for (; at && i - at < MOST_MOVES && list[at - 1]->seconds < node->seconds; at--)
            list[at] = list[at - 1];
        list[at] = node;
    }
}

void sheaf_wave_run(sheaf_wave *wave, sheaf_buffer *scratch) {
    wave->tiles = wave->chain->len ? count_tiles(wave) : 0;
    put_longest_first(wave->apart);
    bool is_worth_sharing =
        seconds_in(wave->apart) + seconds_in(wave->chain) > SECONDS_WORTH_A_THREAD;
    sheaf_pool_deal(is_worth_sharing ? wave->pool : NULL, wave->apart->len + wave->tiles, run_item,
                    wave, scratch);
    sheaf_wave_forget(wave);
}
