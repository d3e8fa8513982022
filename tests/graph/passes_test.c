/* The passes' contracts. tests/launch/random_graphs_test.c checks that they keep results. */
#include "graph/passes/passes.h"

#include "graph/ir/walk.h"
#include "graph/passes/transfer.h"
#include "tests/support/rig.h"

#define ON_WORKER ((sheaf_owner){SHEAF_WORKER, 0})
#define ON_SERVER ((sheaf_owner){SHEAF_SERVER, 0})

static sheaf_graph *new_graph(void) {
    return keep(sheaf_graph_new(), sheaf_graph_free);
}

static sheaf_value relu_on(sheaf_graph *g, sheaf_owner owner, sheaf_value x) {
    sheaf_graph_scope(g, "", owner);
    return SHEAF_APPLY(g, sheaf_op_relu, x);
}

static sheaf_value input_on_worker(sheaf_graph *g) {
    sheaf_graph_scope(g, "", ON_WORKER);
    return sheaf_input(g, text("x%d", g->n_nodes), F32(SHEAF_DIM_BATCH, 2));
}

static void fetch_on_worker(sheaf_graph *g, sheaf_value y) {
    sheaf_graph_scope(g, "", ON_WORKER);
    sheaf_fetch(g, text("y%d", g->n_nodes), y);
}

static int sends_of(const sheaf_graph *g, sheaf_owner owner) {
    int count = 0;
    for (int i = 0; i < g->n_nodes; i++)
        count += sheaf_node_is(g->nodes[i], SHEAF_OP_SEND) &&
                 sheaf_owner_equal(g->nodes[i]->owner, owner);
    return count;
}

static void split_and_fuse(sheaf_graph *g, sheaf_fusion fusion) {
    must(sheaf_pass_split(g, &error));
    must(sheaf_pass_fuse(g, &fusion, &error));
    must(sheaf_pass_order(g, (sheaf_layout){0}, &error));
}

TEST(a_value_crosses_to_a_peer_once) {
    sheaf_graph *g = new_graph();
    sheaf_value x = input_on_worker(g);
    for (int i = 0; i < 3; i++) fetch_on_worker(g, relu_on(g, ON_SERVER, x));
    must(sheaf_pass_split(g, &error));
    assert_int_equal(sends_of(g, ON_WORKER), 1);
    assert_int_equal(sends_of(g, ON_SERVER), 3);
}

TEST(fusion_ends_a_bundle_where_it_is_told) {
    const sheaf_fusion fusions[] = {
        {true, NULL, 0}, {true, (int64_t[]){0, 2}, 2}, {false, NULL, 0}};
    const int bundles[] = {1, 3, 5};
    for (int f = 0; f < 3; f++) {
        sheaf_graph *g = new_graph();
        for (int i = 0; i < 5; i++) fetch_on_worker(g, relu_on(g, ON_SERVER, input_on_worker(g)));
        split_and_fuse(g, fusions[f]);
        assert_int_equal(sends_of(g, ON_WORKER), bundles[f]);
        assert_int_equal(sends_of(g, ON_SERVER), bundles[f]);
    }
}

TEST(fusion_leaves_apart_what_would_make_a_cycle) {
    sheaf_graph *g = new_graph();
    sheaf_value x = input_on_worker(g);
    for (int trip = 0; trip < 2; trip++) x = relu_on(g, ON_WORKER, relu_on(g, ON_SERVER, x));
    fetch_on_worker(g, x);
    fetch_on_worker(g, relu_on(g, ON_SERVER, input_on_worker(g)));
    split_and_fuse(g, (sheaf_fusion){.by_peer = true});
    assert_int_equal(sends_of(g, ON_WORKER), 2);
    assert_int_equal(sends_of(g, ON_SERVER), 2);
}

TEST(one_huge_variable_is_sliced_evenly) {
    sheaf_graph *g = new_graph();
    sheaf_fetch(g, "huge", some(g, F32(1000, 701)));
    sheaf_fetch(g, "small", some(g, F32(10)));
    must(sheaf_pass_owners(g, (sheaf_layout){.workers = 1, .servers = 7}, &error));
    double held[7] = {0};
    for (int i = 0; i < g->n_nodes; i++)
        if (sheaf_node_is(g->nodes[i], SHEAF_OP_VARIABLE))
            held[g->nodes[i]->owner.rank] += (double)sheaf_type_count(g->nodes[i]->types);
    for (int s = 0; s < 7; s++) assert_close(held[s], 701010.0 / 7, 0.01);
}

TEST(bad_owners_are_refused_by_name) {
    sheaf_graph *g = new_graph();
    sheaf_value far = relu_on(g, (sheaf_owner){SHEAF_SERVER, 2}, input_on_worker(g));
    fetch_on_worker(g, sheaf_graph_name(g, far, "far"));
    assert_fails(sheaf_pass_owners(g, (sheaf_layout){.workers = 1, .servers = 2}, &error),
                 "\"far\" is labelled server:2");
    g = new_graph();
    fetch_on_worker(g,
                    sheaf_graph_name(g, relu_on(g, (sheaf_owner){0}, input_on_worker(g)), "bare"));
    assert_fails(sheaf_pass_split(g, &error), "\"bare\" has no label");
}

TEST(order_refuses_parts_that_would_deadlock) {
    sheaf_graph *g = new_graph();
    int there = sheaf_transfer_add_bundle(g, SHEAF_NO_INPUTS, ON_WORKER,
                                          (sheaf_link){.peer = ON_SERVER}, false);
    int back = sheaf_transfer_add_bundle(g, SHEAF_NO_INPUTS, ON_SERVER,
                                         (sheaf_link){.peer = ON_WORKER}, false);
    sheaf_node_follow(g->nodes[back - 1], there, SHEAF_EDGE_AFTER);
    sheaf_node_follow(g->nodes[there - 1], back, SHEAF_EDGE_AFTER);
    assert_fails(sheaf_pass_order(g, (sheaf_layout){0}, &error), "cycle");
}

TEST(order_refuses_a_send_without_its_recv) {
    sheaf_graph *g = new_graph();
    int recv = sheaf_transfer_add_bundle(g, SHEAF_NO_INPUTS, ON_WORKER,
                                         (sheaf_link){.peer = ON_SERVER}, false);
    sheaf_graph_replace(g, recv, SHEAF_NO_VALUE);
    must(sheaf_graph_settle(g, &error));
    assert_fails(sheaf_pass_order(g, (sheaf_layout){0}, &error), "nothing receives");
}

TEST_MAIN(CASE(a_value_crosses_to_a_peer_once), CASE(fusion_ends_a_bundle_where_it_is_told),
          CASE(fusion_leaves_apart_what_would_make_a_cycle),
          CASE(one_huge_variable_is_sliced_evenly), CASE(bad_owners_are_refused_by_name),
          CASE(order_refuses_parts_that_would_deadlock),
          CASE(order_refuses_a_send_without_its_recv))
