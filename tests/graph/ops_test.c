/* Forward results, against values worked out by hand. */
#include "graph/losses/loss.h"
#include "tests/support/rig.h"

extern const sheaf_loss sheaf_loss_bce;

static const sheaf_tensor *value_of(sheaf_graph *graph, sheaf_value y) {
    sheaf_fetch(graph, "y", y);
    rig r = rig_open(graph, SHEAF_ISA_PLAIN);
    rig_step(r);
    return rig_output(r, "y");
}

static void assert_value(sheaf_graph *graph, sheaf_value y, sheaf_type type, void *expected) {
    sheaf_tensor tensor = sheaf_tensor_of(type, expected);
    assert_tensors_close(value_of(graph, y), &tensor, 1e-6);
}

static sheaf_value three_vectors(sheaf_graph *g) {
    return sheaf_constant(g, F32(1, 3, 2), (float[]){1, 2, 3, 4, 5, 6});
}

TEST(interactions_are_the_dot_products_of_pairs) {
    sheaf_graph *g = sheaf_graph_new();
    assert_value(g, SHEAF_APPLY(g, sheaf_op_dots, three_vectors(g)), F32(1, 3),
                 (float[]){11, 17, 39});
    g = sheaf_graph_new();
    assert_value(g, SHEAF_APPLY(g, sheaf_op_fm, three_vectors(g)), F32(1, 1), (float[]){67});
}

TEST(a_bag_gives_its_mean_and_an_empty_one_zeros) {
    sheaf_graph *g = sheaf_graph_new();
    sheaf_value rows = sheaf_constant(g, F32(3, 1), (float[]){1, 2, 6});
    sheaf_value sizes = sheaf_constant(g, SHEAF_TYPE(SHEAF_I32, 1, 3), (int32_t[]){2, 0, 1});
    assert_value(g, SHEAF_APPLY(g, sheaf_op_bag_mean, rows, sizes), F32(1, 3, 1),
                 (float[]){1.5F, 0, 6});
}

TEST(bce_does_not_overflow_on_extreme_logits) {
    sheaf_scored_rows rows = {.outputs = (float[]){0, 1e4F, -1e4F}, .labels = (float[]){1, 0, 0}};
    assert_close(sheaf_loss_bce.value(&rows, 0), M_LN2, 1e-12);
    assert_close(sheaf_loss_bce.value(&rows, 1), 1e4, 1e-12);
    assert_close(sheaf_loss_bce.value(&rows, 2), 0, 1e-12);
}

TEST(each_loss_has_a_kind_of_its_own) {
    for (const sheaf_loss *const *listed = sheaf_loss_list; *listed; listed++)
        for (const sheaf_loss *loss = *listed; loss; loss = loss->of_probability)
            assert_ptr_equal(sheaf_loss_of_kind(loss->kind), loss);
}

TEST(bf16_rounds_to_the_nearest_and_ties_to_even) {
    float x[] = {1 + 0x1p-8F, 1 + 0x3p-8F, -1 - 0x1.01p-8F, 0x1.fep127F, 0x1.ffp127F, 0};
    memcpy(&x[5], &(uint32_t){0x7f800001}, sizeof *x); /* a NaN in its lowest bit alone */
    sheaf_graph *g = sheaf_graph_new();
    sheaf_value packed = SHEAF_APPLY(g, sheaf_op_pack, sheaf_constant(g, F32(6), x));
    const float *y = value_of(g, SHEAF_APPLY(g, sheaf_op_unpack, packed))->data;
    assert_memory_equal(y, ((float[]){1, 1 + 0x1p-6F, -1 - 0x1p-7F, 0x1.fep127F, INFINITY}), 20);
    assert_true(isnan(y[5]));
}

TEST(dropout_drops_its_ratio_and_keeps_the_mean) {
    enum { COUNT = 20000 };
    sheaf_graph *g = sheaf_graph_new();
    sheaf_value ones = sheaf_variable(g, "ones", F32(COUNT / 10, 10), 0, 1, 0);
    sheaf_value position = sheaf_constant(g, SHEAF_SCALAR(SHEAF_I64), &(int64_t){0});
    const float *y = value_of(g, sheaf_graph_add(g, &sheaf_op_dropout, SHEAF_IN(ones, position),
                                                 SHEAF_ATTRS(SHEAF_FLOAT("ratio", 0.25))))
                         ->data;
    double dropped = 0, total = 0;
    for (int i = 0; i < COUNT; i++) {
        dropped += y[i] == 0;
        total += y[i];
    }
    assert_close(dropped / COUNT, 0.25, 0.015);
    assert_close(total / COUNT, 1, 0.02);
}

TEST(distinct_ids_are_grouped_by_shard_and_index_the_originals) {
    enum { COUNT = 500 };
    for (int shards = 1; shards <= 7; shards += 2) {
        uint64_t ids[COUNT] = {0, UINT64_MAX, 1ULL << 63};
        for (int i = 3; i < COUNT; i++)
            ids[i] = random_below(2) ? random_bits() : ids[random_below(i)];
        sheaf_graph *g = sheaf_graph_new();
        sheaf_value all = sheaf_constant(g, SHEAF_TYPE(SHEAF_I64, COUNT), ids);
        sheaf_value once = sheaf_graph_add(g, &sheaf_op_distinct, SHEAF_IN(all),
                                           SHEAF_ATTRS(SHEAF_INT("shards", shards)));
        for (int i = 0; i < 3; i++) sheaf_fetch(g, text("%d", i), sheaf_output(once, i));
        rig r = rig_open(g, sheaf_isa_best());
        rig_step(r);
        const uint64_t *found = rig_output(r, "0")->data;
        const int32_t *index = rig_output(r, "1")->data;
        const int64_t *counts = rig_output(r, "2")->data;
        g_autoptr(GHashTable) set = g_hash_table_new(g_int64_hash, g_int64_equal);
        for (int i = 0; i < COUNT; i++) {
            assert_true(found[index[i]] == ids[i]);
            g_hash_table_add(set, &ids[i]);
        }
        assert_int_equal(rig_output(r, "0")->count, g_hash_table_size(set));
        for (int s = 0; s < shards; s++) {
            assert_true(counts[s] > 0);
            for (int64_t i = 0; i < counts[s]; i++)
                assert_int_equal(sheaf_shard_of(*found++, shards), s);
        }
    }
}

TEST(a_shape_error_sticks_to_the_graph_and_names_the_op) {
    g_autoptr(sheaf_graph) g = sheaf_graph_new();
    sheaf_value x = some(g, F32(2, 3));
    sheaf_value bad = sheaf_gemm(g, SHEAF_IN(x, x), false, false);
    assert_false(sheaf_value_exists(SHEAF_APPLY(g, sheaf_op_relu, bad)));
    assert_fails(sheaf_graph_check(g, &error), "Gemm: input 1 is f32[2,3], not f32[3,3]");
}

TEST(an_index_out_of_range_fails_the_step) {
    sheaf_graph *g = sheaf_graph_new();
    sheaf_value index = sheaf_constant(g, SHEAF_TYPE(SHEAF_I32, 1), &(int32_t){2});
    sheaf_fetch(g, "y", SHEAF_APPLY(g, sheaf_op_gather, some(g, F32(2, 3)), index));
    rig r = rig_open(g, sheaf_isa_best());
    assert_fails(sheaf_executor_step(r.executor, NULL, NULL, &error), "out of range");
}

TEST_MAIN(CASE(interactions_are_the_dot_products_of_pairs),
          CASE(a_bag_gives_its_mean_and_an_empty_one_zeros),
          CASE(bce_does_not_overflow_on_extreme_logits), CASE(each_loss_has_a_kind_of_its_own),
          CASE(bf16_rounds_to_the_nearest_and_ties_to_even),
          CASE(dropout_drops_its_ratio_and_keeps_the_mean),
          CASE(distinct_ids_are_grouped_by_shard_and_index_the_originals),
          CASE(a_shape_error_sticks_to_the_graph_and_names_the_op),
          CASE(an_index_out_of_range_fails_the_step))
