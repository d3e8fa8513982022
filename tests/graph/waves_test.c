/* Tiles, waves and shared kernels, against one thread that runs each node whole. */
#include "graph/exec/rowwise.h"
#include "graph/ir/walk.h"
#include "graph/passes/autodiff.h"
#include "graph/passes/passes.h"
#include "tests/support/rig.h"

enum { LENGTH = 5, WIDTH = 24, MOST_VALUES = 14, KINDS = 16, BATCH = 600 };

static sheaf_value with_axis(sheaf_graph *g, const sheaf_op *op, sheaf_value x, int axis) {
    return sheaf_graph_add(g, op, SHEAF_IN(x), SHEAF_ATTRS(SHEAF_INT("axis", axis)));
}

static sheaf_value dense(sheaf_graph *g, sheaf_value x, const int64_t *shape) {
    sheaf_value rows = sheaf_reshape(g, x, (int64_t[]){-1, WIDTH}, 2);
    sheaf_value weights = some(g, F32(WIDTH, WIDTH));
    sheaf_value y = sheaf_gemm(g, SHEAF_IN(rows, weights, some(g, F32(WIDTH))), false, true);
    return SHEAF_APPLY(g, sheaf_op_tanh,
                       sheaf_reshape(g, SHEAF_APPLY(g, sheaf_op_relu, y), shape, 3));
}

/* Each value is [batch, LENGTH, WIDTH]. Some of these mix the examples, and must not be tiled. */
static sheaf_value grow(sheaf_graph *g, GRand *r, sheaf_value x, sheaf_value other) {
    const int64_t swapped[] = {1, 0, 2};
    int axis = g_rand_int_range(r, 0, 3);
    switch (g_rand_int_range(r, 0, KINDS)) {
    case 0:
    case 1:
        return dense(g, x, (int64_t[]){-1, LENGTH, WIDTH});
    case 2:
        return sheaf_transpose(
            g, dense(g, sheaf_transpose(g, x, swapped), (int64_t[]){LENGTH, -1, WIDTH}), swapped);
    case 3:
        return with_axis(g, &sheaf_op_softmax, x, axis);
    case 4:
        return SHEAF_APPLY(g, sheaf_op_tanh, with_axis(g, &sheaf_op_cum_sum, x, axis));
    case 5:
        return SHEAF_APPLY(g, sheaf_op_sub, x,
                           sheaf_reduce(g, &sheaf_op_reduce_max, other, 1U << axis));
    case 6:
        return SHEAF_APPLY(g, sheaf_op_sigmoid,
                           SHEAF_APPLY(g, sheaf_op_mul, x,
                                       sheaf_reduce(g, &sheaf_op_reduce_sum, other, 1U << axis)));
    case 7:
        return sheaf_output(sheaf_split(g, sheaf_concat(g, SHEAF_IN(x, other), 2), 2,
                                        (int64_t[]){7, WIDTH, WIDTH - 7}, 3),
                            1);
    case 8:
        return sheaf_take(g, x, sheaf_constant_ints(g, (int64_t[]){4, 0, 0, -2, 1}, LENGTH), 1, 2);
    case 9: {
        sheaf_value scores = sheaf_graph_add(g, &sheaf_op_mat_mul, SHEAF_IN(x, other),
                                             SHEAF_ATTRS(SHEAF_INT("transB", true)));
        return SHEAF_APPLY(g, sheaf_op_mat_mul, with_axis(g, &sheaf_op_softmax, scores, 2), x);
    }
    case 10:
        return sheaf_graph_add(g, &sheaf_op_dropout,
                               SHEAF_IN(x, sheaf_input(g, "position", SHEAF_SCALAR(SHEAF_I64))),
                               SHEAF_ATTRS(SHEAF_FLOAT("ratio", 0.3)));
    case 11:
        return SHEAF_APPLY(g, sheaf_op_where, SHEAF_APPLY(g, sheaf_op_less, x, other), x,
                           some(g, F32(WIDTH)));
    case 12:
        return SHEAF_APPLY(g, sheaf_op_expand, sheaf_reduce(g, &sheaf_op_reduce_min, x, 2),
                           sheaf_sizes(g, other, 0, 3));
    case 13: {
        sheaf_value twice = sheaf_concat(g, SHEAF_IN(x, other), 0);
        sheaf_value pairs = sheaf_reshape(g, twice, (int64_t[]){-1, 2, LENGTH, WIDTH}, 4);
        return sheaf_squeeze(g, sheaf_reduce(g, &sheaf_op_reduce_sum, pairs, 2), 2);
    }
    default:
        return SHEAF_APPLY(g, sheaf_op_add, x, other);
    }
}

static sheaf_graph *random_graph(guint32 seed) {
    g_autoptr(GRand) r = g_rand_new_with_seed(seed);
    sheaf_graph *g = sheaf_graph_new();
    sheaf_value x = sheaf_input(g, "x", F32(SHEAF_DIM_BATCH, LENGTH, WIDTH));
    sheaf_value values[MOST_VALUES] = {
        SHEAF_APPLY(g, sheaf_op_mul, x, some(g, F32(LENGTH, WIDTH)))};
    int count = g_rand_int_range(r, 3, MOST_VALUES);
    for (int i = 1; i < count; i++)
        values[i] = grow(g, r, values[i - 1], values[g_rand_int_range(r, 0, i)]);
    sheaf_fetch(g, "y", values[count - 1]);
    sheaf_value total = sheaf_reduce(g, &sheaf_op_reduce_sum,
                                     SHEAF_APPLY(g, sheaf_op_mul, values[count - 1], x), 7);
    sheaf_value loss = sheaf_squeeze(g, total, 7);
    int forward = g->n_nodes;
    g_autofree sheaf_gradient *gradients = must(sheaf_graph_gradients(g, loss, &error));
    for (int i = 0; i < forward; i++)
        if (sheaf_value_exists(gradients[i].values))
            sheaf_fetch(g, text("d/%d", i), gradients[i].values);
    return g;
}

/* Without `threads`, every node runs alone, in memory of its own. */
static rig open_graph(sheaf_graph *g, int threads, int64_t batch) {
    sheaf_provider providers[] = {sheaf_provider_fused(sheaf_isa_best()),
                                  sheaf_provider_reference()};
    providers[0].runs_alone = providers[1].runs_alone = !threads;
    must(sheaf_graph_settle(g, &error));
    must(sheaf_pass_assign(g, providers, 2, NULL, &error));
    if (threads) sheaf_pass_regions(g);
    rig r = {.variables = keep(sheaf_variables_new(), sheaf_variables_free), .graph = g};
    sheaf_pool *pool = keep(sheaf_pool_new(threads), sheaf_pool_free);
    sheaf_executor_options options = {.store = &r.variables->store, .pool = pool, .batch = batch};
    r.executor = keep(must(sheaf_executor_new(g, options, &error)), sheaf_executor_free);
    return r;
}

static int tile_edges(const sheaf_graph *g) {
    int count = 0;
    for (int i = 0; i < g->n_nodes; i++)
        for (int e = 0; e < g->nodes[i]->n_edges; e++)
            count += g->nodes[i]->edges[e].output == SHEAF_EDGE_TILE;
    return count;
}

TEST(tiles_and_threads_change_no_bit) {
    const int64_t batches[] = {BATCH, 37, 1, BATCH + 50, BATCH - 1};
    float *x = random_floats((BATCH + 50) * LENGTH * WIDTH);
    int reused = 0;
    for (int round = 0; round < rounds(IS_SANITIZED ? 15 : 40, 200); round++) {
        guint32 seed = (guint32)random_bits();
        rig plain = open_graph(random_graph(seed), 0, BATCH);
        rig tiled = open_graph(random_graph(seed), 1 + round % 4, BATCH);
        reused += tile_edges(tiled.graph);
        for (size_t b = 0; b < G_N_ELEMENTS(batches); b++) {
            const sheaf_feed feeds[] = {
                {"x", sheaf_tensor_of(F32(batches[b], LENGTH, WIDTH), x)},
                {"position", sheaf_tensor_of(SHEAF_SCALAR(SHEAF_I64), &(int64_t){round})},
                {0}};
            must(sheaf_executor_step(plain.executor, feeds, NULL, &error));
            must(sheaf_executor_step(tiled.executor, feeds, NULL, &error));
            for (int i = 0; i < plain.graph->n_nodes; i++) {
                const sheaf_node *node = plain.graph->nodes[i];
                if (!sheaf_node_is(node, SHEAF_OP_OUTPUT)) continue;
                const sheaf_tensor *expected = rig_output(plain, node->name);
                expect(!memcmp(rig_output(tiled, node->name)->data, expected->data,
                               sheaf_tensor_bytes(expected)),
                       "round %d, batch %d: %s differs", round, (int)batches[b], node->name);
            }
        }
    }
    assert_true(reused > 0);
}

/* The last layer but one is read whole, after all tiles have passed through the chain. */
static sheaf_graph *narrow_layers(void) {
    static const int64_t widths[] = {1, 1, 2, 5, 3, 1, 4, 2};
    sheaf_graph *g = sheaf_graph_new();
    sheaf_value x = sheaf_input(g, "x", F32(SHEAF_DIM_BATCH, 1));
    for (size_t i = 1; i < G_N_ELEMENTS(widths); i++)
        x = sheaf_gemm(g, SHEAF_IN(x, some(g, F32(widths[i - 1], widths[i]))), false, false);
    sheaf_fetch(g, "y", sheaf_reduce(g, &sheaf_op_reduce_sum, x, 1));
    return g;
}

/* Tensors of a few bytes fit in each other's blocks, though their tiles lie in other places. */
TEST(a_tiny_batch_is_right_whatever_batch_was_planned_for) {
    const sheaf_feed feeds[] = {{"x", sheaf_tensor_of(F32(3, 1), random_floats(3))}, {0}};
    rig plain = open_graph(narrow_layers(), 0, 0);
    must(sheaf_executor_step(plain.executor, feeds, NULL, &error));
    for (int planned = 0; planned < 5; planned++) {
        rig tiled = open_graph(narrow_layers(), 3, planned);
        must(sheaf_executor_step(tiled.executor, feeds, NULL, &error));
        assert_tensors_close(rig_output(tiled, "y"), rig_output(plain, "y"), 0);
    }
}

static float element_at(const sheaf_tensor *t, const int64_t *place) {
    int64_t at = 0;
    for (int axis = 0; axis < 3; axis++)
        at = at * t->type.dims[axis] + place[axis] % t->type.dims[axis];
    return ((const float *)t->data)[at];
}

TEST(broadcasts_and_sums_follow_their_definitions_across_blocks_and_threads) {
    static const int64_t sizes[] = {1, 3, 32, 50, 511, 513, 1100};
    for (int round = 0; round < 150; round++) {
        sheaf_type types[3] = {F32(1, 1, 1), F32(1, 1, 1), F32(1, 1, 1)};
        for (int axis = 3, room = 150000; axis--;) {
            int64_t size = sizes[random_below(G_N_ELEMENTS(sizes))];
            types[0].dims[axis] = size = MIN(size, room);
            room /= (int)size;
            for (int i = 1; i < 3; i++) types[i].dims[axis] = random_below(2) ? size : 1;
        }
        sheaf_graph *g = sheaf_graph_new();
        sheaf_value in[3];
        for (int i = 0; i < 3; i++) sheaf_fetch(g, text("%d", i), in[i] = some(g, types[i]));
        sheaf_value y =
            SHEAF_APPLY(g, sheaf_op_where, SHEAF_APPLY(g, sheaf_op_less, in[1], sheaf_scalar(g, 0)),
                        in[0], in[2]);
        sheaf_fetch(g, "y", y);
        sheaf_fetch(g, "sums", sheaf_sum_to(g, y, in[2]));
        rig r = rig_open(g, sheaf_isa_best());
        rig_step(r);
        const sheaf_tensor *given[] = {rig_output(r, "0"), rig_output(r, "1"), rig_output(r, "2")};
        const sheaf_tensor *sums = rig_output(r, "sums");
        const float *got = rig_output(r, "y")->data;
        const int64_t *dims = types[0].dims, *kept = types[2].dims;
        g_autofree double *totals = g_new0(double, sums->count);
        for (int64_t i = 0; i < (int64_t)given[0]->count; i++) {
            int64_t p[] = {i / dims[2] / dims[1], i / dims[2] % dims[1], i % dims[2]};
            float expected = element_at(given[element_at(given[1], p) < 0 ? 0 : 2], p);
            expect(got[i] == expected, "round %d: element %d is wrong", round, (int)i);
            totals[(p[0] % kept[0] * kept[1] + p[1] % kept[1]) * kept[2] + p[2] % kept[2]] +=
                expected;
        }
        for (size_t i = 0; i < sums->count; i++)
            assert_close(((float *)sums->data)[i], totals[i], 5e-3);
    }
}

TEST_MAIN(CASE(tiles_and_threads_change_no_bit),
          CASE(a_tiny_batch_is_right_whatever_batch_was_planned_for),
          CASE(broadcasts_and_sums_follow_their_definitions_across_blocks_and_threads))
