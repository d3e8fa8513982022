/* Fusing, grouping and the arena, on random graphs. */
#include "graph/exec/arena.h"

#include "graph/ir/walk.h"
#include "graph/passes/passes.h"
#include "tests/support/gradients.h"

enum { SIDE = 6, MOST_NODES = 30 };

/* A vector whose length only the step knows, averaged back into x. The sine of a sum
 * would blow up rounding errors. */
static sheaf_value through_unknown_shape(sheaf_graph *g, sheaf_value x) {
    sheaf_value flat = sheaf_reshape(g, x, (int64_t[]){-1}, 1);
    sheaf_value places = SHEAF_APPLY(g, sheaf_op_non_zero, SHEAF_APPLY(g, sheaf_op_relu, flat));
    sheaf_value picked = SHEAF_APPLY(g, sheaf_op_tanh, sheaf_take(g, flat, places, 0, 1));
    sheaf_value total = sheaf_reduce(g, &sheaf_op_reduce_sum, picked, 3);
    return SHEAF_APPLY(g, sheaf_op_sub, x,
                       SHEAF_APPLY(g, sheaf_op_div, total, sheaf_scalar(g, SIDE * SIDE)));
}

static sheaf_value grow(sheaf_graph *g, GRand *r, sheaf_value x, sheaf_value other) {
    static const sheaf_op *const unary[] = {&sheaf_op_tanh, &sheaf_op_sigmoid, &sheaf_op_neg,
                                            &sheaf_op_sin};
    static const sheaf_op *const binary[] = {&sheaf_op_add, &sheaf_op_sub, &sheaf_op_mul};
    switch (g_rand_int_range(r, 0, 8)) {
    case 0:
        return SHEAF_APPLY(g, sheaf_op_relu,
                           sheaf_gemm(g, SHEAF_IN(x, some(g, F32(SIDE, SIDE))), false, true));
    case 1:
        return sheaf_reshape(g, sheaf_reshape(g, x, (int64_t[]){-1}, 1), (int64_t[]){SIDE, SIDE},
                             2);
    case 2:
        return through_unknown_shape(g, x);
    case 3:
        return sheaf_output(sheaf_split(g, sheaf_concat(g, SHEAF_IN(x, other), 1), 1,
                                        (int64_t[]){2, SIDE, SIDE - 2}, 3),
                            1);
    case 4:
    case 5:
        return SHEAF_APPLY(g, *unary[g_rand_int_range(r, 0, 4)], x);
    default:
        return SHEAF_APPLY(g, *binary[g_rand_int_range(r, 0, 3)], x, other);
    }
}

static sheaf_graph *random_graph(guint32 seed) {
    g_autoptr(GRand) r = g_rand_new_with_seed(seed);
    sheaf_graph *g = sheaf_graph_new();
    sheaf_value pool[MOST_NODES] = {some(g, F32(SIDE, SIDE))};
    int count = g_rand_int_range(r, 2, MOST_NODES);
    for (int i = 1; i < count; i++)
        pool[i] = grow(g, r, pool[i - 1], pool[g_rand_int_range(r, 0, i)]);
    fetch_gradients(g, pool[count - 1]);
    for (int i = 0; i < g->n_nodes; i++) g->nodes[i]->dynamic = !g_rand_int_range(r, 0, 15);
    return g;
}

static rig stepped(sheaf_graph *g, sheaf_isa isa) {
    rig r = rig_open(g, isa);
    for (int step = 0; step < 2; step++) rig_step(r);
    return r;
}

static void assert_same_outputs(rig actual, rig expected, double tolerance) {
    for (int i = 0; i < expected.graph->n_nodes; i++) {
        const sheaf_node *node = expected.graph->nodes[i];
        if (sheaf_node_is(node, SHEAF_OP_OUTPUT))
            assert_tensors_close(rig_output(actual, node->name), rig_output(expected, node->name),
                                 tolerance);
    }
}

TEST(fusing_keeps_results_and_grouping_changes_no_bit) {
    for (int round = 0; round < 300; round++) {
        guint32 seed = (guint32)random_bits();
        sheaf_graph *unplanned = random_graph(seed);
        for (int i = 0; i < unplanned->n_nodes; i++) unplanned->nodes[i]->dynamic = true;
        rig tuned = stepped(random_graph(seed), sheaf_isa_best());
        assert_same_outputs(tuned, stepped(unplanned, sheaf_isa_best()), 0);
        assert_same_outputs(tuned, stepped(random_graph(seed), SHEAF_ISA_PLAIN), 2e-3);
    }
}

/* With each region as one node, the graph must still sort. */
static void assert_no_cycle(const sheaf_graph *g) {
    g_autoptr(sheaf_graph) merged = sheaf_graph_new();
    for (int i = 0; i <= g->regions; i++)
        sheaf_graph_declare(merged, &sheaf_op_send, SHEAF_NO_INPUTS, NULL, NULL, 0);
    for (int i = 0; i < g->n_nodes; i++)
        for (int e = 0; e < g->nodes[i]->n_edges; e++) {
            int from = g->nodes[g->nodes[i]->edges[e].node]->region;
            if (from != g->nodes[i]->region)
                sheaf_node_follow(merged->nodes[g->nodes[i]->region], from, SHEAF_EDGE_AFTER);
        }
    must(sheaf_graph_sort(merged, NULL, &error));
}

/* Whether every reader of `value`, and of its views, is sure to have run before node `later`. */
static bool dead_before(const sheaf_graph *g, sheaf_value value, const bool *before) {
    for (int i = 0; i < g->n_nodes; i++)
        for (int e = 0; e < g->nodes[i]->n_in; e++) {
            const sheaf_node *reader = g->nodes[i];
            if (!sheaf_value_equal(reader->edges[e], value)) continue;
            if (!before[i] || sheaf_node_is(reader, SHEAF_OP_OUTPUT)) return false;
            if (!e && sheaf_node_is(reader, SHEAF_OP_VIEW) &&
                !dead_before(g, (sheaf_value){i, 0}, before))
                return false;
        }
    return before[value.node];
}

static bool dead_before_node(const sheaf_graph *g, sheaf_value value, int node) {
    g_autofree bool *before = g_new0(bool, (size_t)g->n_nodes);
    before[node] = true;
    sheaf_graph_mark_ancestors(g, before);
    before[node] = false;
    return dead_before(g, value, before);
}

/* Gives the number of earlier nodes' values that share memory with output `o` of node `i`. */
static int check_reuse(const sheaf_graph *g, const sheaf_arena *arena, int i, int o) {
    sheaf_extent mine = arena->extents[arena->first[i] + o];
    if (!mine.bytes) return 0;
    assert_true(mine.offset + mine.bytes <= arena->bytes &&
                sheaf_type_bytes(&g->nodes[i]->types[o], 0, 0) <= (double)mine.bytes);
    int reused = 0;
    for (int j = 0; j <= i; j++)
        for (int p = 0; p < (j < i ? g->nodes[j]->n_out : o); p++) {
            sheaf_extent other = arena->extents[arena->first[j] + p];
            if (!other.bytes || other.offset >= mine.offset + mine.bytes ||
                mine.offset >= other.offset + other.bytes)
                continue;
            assert_true(dead_before_node(g, (sheaf_value){j, p}, i) ||
                        dead_before_node(g, (sheaf_value){i, o}, j));
            reused++;
        }
    return reused;
}

TEST(regions_have_no_cycle_and_no_two_live_buffers_overlap) {
    int reused = 0, dynamic = 0;
    for (int round = 0; round < 200; round++) {
        g_autoptr(sheaf_graph) g = random_graph((guint32)random_bits());
        must(sheaf_graph_settle(g, &error));
        sheaf_pass_regions(g);
        assert_no_cycle(g);
        g_autoptr(sheaf_arena) arena = sheaf_arena_plan(g, 0);
        for (int i = 0; i < g->n_nodes; i++) {
            if (g->nodes[i]->op == &sheaf_op_non_zero)
                assert_true(g->nodes[i]->dynamic && ++dynamic);
            for (int o = 0; o < g->nodes[i]->n_out; o++) reused += check_reuse(g, arena, i, o);
        }
    }
    assert_true(reused > 0 && dynamic > 0);
}

TEST_MAIN(CASE(fusing_keeps_results_and_grouping_changes_no_bit),
          CASE(regions_have_no_cycle_and_no_two_live_buffers_overlap))
