/* The card's kernels against the reference provider's, through the copy pass and the executor. */
#include "gpu/provider.h"
#include "gpu/variables.h"
#include "graph/ir/walk.h"
#include "graph/passes/passes.h"
#include "tests/support/card.h"
#include "tests/support/gradients.h"
#include "tests/support/samples.h"

static rig run_on_card(sheaf_graph *graph, sheaf_device *card, sheaf_card_holdings holdings) {
    must(sheaf_graph_settle(graph, &error));
    const sheaf_provider providers[] = {sheaf_provider_cuda(graph, holdings),
                                        sheaf_provider_reference()};
    keep((void *)providers->data, g_free);
    must(sheaf_pass_assign(graph, providers, G_N_ELEMENTS(providers), NULL, &error));
    must(sheaf_pass_copies(graph, &error));
    sheaf_pass_regions(graph);
    rig r = {.variables = keep(sheaf_variables_new(), sheaf_variables_free), .graph = graph};
    sheaf_card_variables *on_card =
        keep(sheaf_card_variables_new(r.variables, card), sheaf_card_variables_free);
    sheaf_executor_options options = {.store = &on_card->store, .device = card};
    r.executor = keep(must(sheaf_executor_new(graph, options, &error)), sheaf_executor_free);
    must(sheaf_card_variables_to_card(on_card, &error));
    rig_step(r);
    return r;
}

static rig run_on_host(sheaf_graph *graph) {
    rig r = rig_open(graph, SHEAF_ISA_PLAIN);
    rig_step(r);
    return r;
}

static const sheaf_card_holdings all = {.dense = true, .tables = true};

/* The nodes that wait for a copy from the card, but for outputs. */
static int fallbacks_in(rig r) {
    int count = 0;
    for (int i = 0; i < r.graph->n_nodes; i++) {
        const sheaf_node *node = r.graph->nodes[i];
        for (int e = 0; e < node->n_in && !sheaf_node_is(node, SHEAF_OP_OUTPUT); e++)
            count += sheaf_node_is(r.graph->nodes[node->edges[e].node], SHEAF_OP_DOWNLOADS);
    }
    return count;
}

static sheaf_graph *with_gradients(const sample *s, const int64_t *sizes) {
    sheaf_graph *graph = sheaf_graph_new();
    fetch_gradients(graph, s->build(graph, sizes[0], sizes[1], sizes[2]));
    return graph;
}

/* Sparse gradients have other rows where the card finds the distinct ids, so here tables are the
 * host's. The tests of training cover those on the card. */
static rig assert_twins(sheaf_device *card, const sample *s, const int64_t *sizes) {
    rig plain = run_on_host(with_gradients(s, sizes));
    rig fast = run_on_card(with_gradients(s, sizes), card, (sheaf_card_holdings){.dense = true});
    assert_true(rig_claimed(fast, "cuda") > 0);
    for (int step = 0; step < 3; step++) rig_step(fast); /* the last of which is replayed */
    for (int i = 0; i < plain.graph->n_nodes; i++) {
        const char *name = plain.graph->nodes[i]->name;
        if (sheaf_node_is(plain.graph->nodes[i], SHEAF_OP_OUTPUT))
            assert_tensors_close(rig_output(fast, name), rig_output(plain, name), 1e-3);
    }
    return fast;
}

TEST(kernels_match_their_plain_twins_at_ragged_sizes) {
    static const int64_t edges[] = {1, 2, 3, 7, 8, 9, 17};
    static const char *const unsupported[] = {
        "rnn",          "gru",          "linear_gru", "lstm", "broadcast_mat_mul",
        "scaled_noise", "class_scores", NULL};
    sheaf_device *card = open_card(SHEAF_FLOAT32);
    for (const sample *s = samples; s->name; s++) {
        print_message("%s\n", s->name);
        for (int round = 0; round < rounds(6, 60); round++) {
            int64_t sizes[3];
            for (int i = 0; i < 3; i++) sizes[i] = edges[random_below(G_N_ELEMENTS(edges))];
            int fallbacks = fallbacks_in(assert_twins(card, s, sizes));
            expect(!fallbacks || g_strv_contains(unsupported, s->name), "%s left the card",
                   s->name);
        }
    }
}

#define SAMPLE(name) static sheaf_value name(sheaf_graph *g, int64_t a, int64_t b, int64_t c)

SAMPLE(reductions) {
    const sheaf_op *const ops[] = {&sheaf_op_reduce_sum, &sheaf_op_reduce_max, &sheaf_op_reduce_min,
                                   &sheaf_op_reduce_prod};
    sheaf_value x = some(g, F32(a, b, c));
    sheaf_value total = sheaf_scalar(g, 0);
    for (unsigned axes = 1; axes < 8; axes++)
        total = SHEAF_APPLY(g, sheaf_op_add, total, sheaf_reduce(g, ops[axes % 4], x, axes));
    return total;
}

SAMPLE(attention) {
    sheaf_value x = sheaf_transpose(g, some(g, F32(b, a, c)), (int64_t[]){1, 0, 2});
    sheaf_value queries = SHEAF_APPLY(g, sheaf_op_mat_mul, x, some(g, F32(c, c)));
    sheaf_value scores = sheaf_graph_add(g, &sheaf_op_mat_mul, SHEAF_IN(queries, x),
                                         SHEAF_ATTRS(SHEAF_INT("transB", 1)));
    sheaf_value masked = SHEAF_APPLY(
        g, sheaf_op_where, SHEAF_APPLY(g, sheaf_op_less, some(g, F32(b)), sheaf_scalar(g, 0.5F)),
        scores, sheaf_scalar(g, -9));
    sheaf_value shares =
        sheaf_graph_add(g, &sheaf_op_softmax, SHEAF_IN(masked), SHEAF_ATTRS(SHEAF_INT("axis", 2)));
    return sheaf_graph_add(g, &sheaf_op_log_softmax,
                           SHEAF_IN(SHEAF_APPLY(g, sheaf_op_mat_mul, shares, x)),
                           SHEAF_ATTRS(SHEAF_INT("axis", 1)));
}

SAMPLE(repeated_takes) {
    return sheaf_take(g, some(g, F32(a, b, c)),
                      sheaf_constant_ints(g, (int64_t[]){-1, 0, b / 2, 0}, 4), 1, 2);
}

SAMPLE(many_pieces_and_terms) {
    enum { PIECES = 19 };
    sheaf_value pieces[PIECES];
    for (int i = 0; i < PIECES; i++) pieces[i] = some(g, F32(a, b, c));
    return SHEAF_APPLY(
        g, sheaf_op_mul,
        sheaf_reduce(g, &sheaf_op_reduce_sum, sheaf_sum(g, (sheaf_values){pieces, PIECES}), 2),
        sheaf_concat(g, (sheaf_values){pieces, PIECES}, 1));
}

TEST(reductions_attention_and_long_lists_stay_on_the_card) {
    static const sample own[] = {{"reductions", reductions},
                                 {"attention", attention},
                                 {"repeated_takes", repeated_takes},
                                 {"many_pieces_and_terms", many_pieces_and_terms}};
    static const int64_t sizes[][3] = {{1, 1, 1}, {3, 1, 5}, {70, 9, 8}, {2, 67, 3}, {5, 4, 1}};
    sheaf_device *card = open_card(SHEAF_FLOAT32);
    for (size_t s = 0; s < G_N_ELEMENTS(own); s++)
        for (size_t i = 0; i < G_N_ELEMENTS(sizes); i++)
            expect(!fallbacks_in(assert_twins(card, &own[s], sizes[i])), "%s left the card",
                   own[s].name);
}

#define OP_ADDRESS(name, ...) &sheaf_op_##name,

static sheaf_graph *function_of_variables(const sheaf_op *op) {
    sheaf_graph *g = sheaf_graph_new();
    sheaf_value in[3];
    for (int i = 0; i < 3; i++)
        in[i] = SHEAF_APPLY(g, sheaf_op_abs, some(g, F32(5, i == 1 ? 1 : 7)));
    sheaf_fetch(g, "y",
                sheaf_graph_add(g, op, (sheaf_values){in, op->min_inputs},
                                SHEAF_ATTRS(SHEAF_FLOAT("alpha", 0.3), SHEAF_FLOAT("beta", 1.1))));
    return g;
}

TEST(every_function_of_floats_matches) {
    static const sheaf_op *const ops[] = {SHEAF_FUNCTIONS(OP_ADDRESS)};
    sheaf_device *card = open_card(SHEAF_FLOAT32);
    for (const sheaf_op *const *op = ops; *op != &sheaf_op_bitwise_not; op++) {
        rig fast = run_on_card(function_of_variables(*op), card, all);
        expect(!fallbacks_in(fast), "%s left the card", (*op)->name);
        assert_tensors_close(rig_output(fast, "y"),
                             rig_output(run_on_host(function_of_variables(*op)), "y"), 1e-5);
    }
}

enum { TERMS = 3000, ROWS = 4 };

static const float *scattered(sheaf_device *card, const float *terms, const int32_t *index) {
    sheaf_graph *g = sheaf_graph_new();
    sheaf_fetch(g, "y",
                SHEAF_APPLY(g, sheaf_op_scatter_add, some(g, F32(ROWS, 1)),
                            sheaf_constant(g, SHEAF_TYPE(SHEAF_I32, TERMS), index),
                            sheaf_constant(g, F32(TERMS, 1), terms)));
    return rig_output(run_on_card(g, card, all), "y")->data;
}

TEST(a_rows_gradients_add_up_to_the_nearest_float_in_any_order) {
    static const float scales[ROWS] = {1e-30F, 1, 1e30F, 1};
    sheaf_device *card = open_card(SHEAF_FLOAT32);
    float *terms = random_floats(TERMS);
    int32_t index[TERMS];
    double exact[ROWS] = {0};
    for (int i = 0; i < TERMS; i++) {
        index[i] = i ? random_below(ROWS) : ROWS - 1;
        exact[index[i]] += terms[i] *= scales[index[i]];
    }
    terms[0] = INFINITY;
    const float *sums = scattered(card, terms, index);
    assert_true(isnan(sums[ROWS - 1]));
    for (int row = 0; row < ROWS - 1; row++) assert_true(sums[row] == (float)exact[row]);
    assert_memory_equal(scattered(card, terms, index), sums, (ROWS - 1) * sizeof *sums);
}

static sheaf_graph *product_of_variables(void) {
    sheaf_graph *g = sheaf_graph_new();
    sheaf_value x = some(g, F32(21, 37));
    sheaf_fetch(g, "y", sheaf_gemm(g, SHEAF_IN(x, some(g, F32(13, 37))), false, true));
    return g;
}

TEST(bf16_products_are_near_but_not_equal) {
    const sheaf_tensor *exact = rig_output(run_on_host(product_of_variables()), "y");
    const sheaf_tensor *near =
        rig_output(run_on_card(product_of_variables(), open_card(SHEAF_BFLOAT16), all), "y");
    double gap = 0;
    for (size_t i = 0; i < exact->count; i++)
        gap = fmax(gap, fabs(sheaf_tensor_real(exact, i) - sheaf_tensor_real(near, i)));
    expect(gap > 1e-3 && gap < 3e-2, "the gap is %g", gap);
}

/* The pieces pass the first size of the areas that they are staged in, several times. */
TEST(uploads_of_any_size_arrive_whole_and_in_order) {
    enum { FLOATS = 3 << 20 };
    sheaf_device *card = open_card(SHEAF_FLOAT32);
    float *sent = random_floats(FLOATS);
    float *back = keep(g_new0(float, FLOATS), g_free);
    float *there = must(card->allocate(card, FLOATS * sizeof *there, "a test", &error));
    for (size_t at = 0, count = 0; at < FLOATS; at += count) {
        count = (size_t)random_below(1 << random_below(21));
        count = MIN(count, FLOATS - at);
        card->upload(card, there + at, sent + at, count * sizeof *sent);
        if (!random_below(8)) card->submit(card);
    }
    card->download(card, back, there, FLOATS * sizeof *back);
    card->release(card, there);
    must(sheaf_device_finish(card, &error));
    assert_memory_equal(back, sent, FLOATS * sizeof *back);
}

TEST_MAIN(CASE(kernels_match_their_plain_twins_at_ragged_sizes),
          CASE(reductions_attention_and_long_lists_stay_on_the_card),
          CASE(every_function_of_floats_matches),
          CASE(a_rows_gradients_add_up_to_the_nearest_float_in_any_order),
          CASE(bf16_products_are_near_but_not_equal),
          CASE(uploads_of_any_size_arrive_whole_and_in_order))
