#include "graph/providers/openblas.h"
#include "tests/support/gradients.h"
#include "tests/support/samples.h"

static rig run_sample(const sample *s, const int64_t *sizes, sheaf_isa isa) {
    sheaf_graph *graph = sheaf_graph_new();
    fetch_gradients(graph, s->build(graph, sizes[0], sizes[1], sizes[2]));
    rig r = rig_open(graph, isa);
    rig_step(r);
    rig_step(r); /* buffers now hold what an earlier step left */
    return r;
}

static void assert_twins(const sample *s, const int64_t *sizes) {
    rig plain = run_sample(s, sizes, SHEAF_ISA_PLAIN);
    assert_int_equal(rig_claimed(plain, "fused"), 0);
    for (sheaf_isa isa = SHEAF_ISA_AVX2; isa <= sheaf_isa_best(); isa++) {
        rig fast = run_sample(s, sizes, isa);
        assert_true(rig_claimed(fast, "fused") > 0);
        for (int i = 0; i < plain.graph->n_nodes; i++) {
            const char *name = plain.graph->nodes[i]->name;
            if (sheaf_node_is(plain.graph->nodes[i], SHEAF_OP_OUTPUT))
                assert_tensors_close(rig_output(fast, name), rig_output(plain, name), 1e-3);
        }
    }
}

TEST(fast_kernels_match_their_plain_twins_at_ragged_sizes) {
    static const int64_t edges[] = {1, 2, 5, 6, 7, 8, 9, 15, 16, 17, 25, 32, 33};
    for (const sample *s = samples; s->name; s++) {
        print_message("%s\n", s->name);
        for (int round = 0; round < 40; round++) {
            int64_t sizes[3];
            for (int i = 0; i < 3; i++) sizes[i] = edges[random_below(G_N_ELEMENTS(edges))];
            assert_twins(s, sizes);
        }
    }
}

TEST(large_products_match_their_plain_twins) {
    static const int64_t sizes[][3] = {
        {70, 530, 75}, {530, 50, 70}, {13, 70, 1100}, {300, 67, 130}};
    for (const sample *s = samples; s->name; s++)
        for (size_t i = 0; i < G_N_ELEMENTS(sizes); i++)
            if (g_str_has_prefix(s->name, "gemm") || g_str_equal(s->name, "mlp"))
                assert_twins(s, sizes[i]);
}

TEST(openblas_matches_the_definition_for_every_transposition) {
    for (int round = 0; round < 200; round++) {
        size_t m = random_below(9), n = random_below(20), k = random_below(20);
        sheaf_product p = {.m = m, .n = n, .k = k, .trans_a = round & 1, .trans_b = round & 2};
        p.a = random_floats(m * k);
        p.b = random_floats(k * n);
        p.bias = round & 4 ? random_floats(n) : NULL;
        p.out = random_floats(m * n);
        sheaf_blas_multiply(&p);
        for (size_t at = 0; at < m * n; at++) {
            size_t i = at / n, j = at % n;
            double sum = p.bias ? p.bias[j] : 0;
            for (size_t d = 0; d < k; d++)
                sum +=
                    p.a[p.trans_a ? d * m + i : i * k + d] * p.b[p.trans_b ? j * k + d : d * n + j];
            assert_close(p.out[at], sum, 1e-5);
        }
    }
}

TEST_MAIN(CASE(fast_kernels_match_their_plain_twins_at_ragged_sizes),
          CASE(large_products_match_their_plain_twins),
          CASE(openblas_matches_the_definition_for_every_transposition))
