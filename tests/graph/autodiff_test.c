#include "graph/passes/autodiff.h"

#include "tests/support/gradients.h"
#include "tests/support/samples.h"

TEST(every_gradient_matches_finite_differences) {
    for (const sample *s = samples; s->name; s++) {
        sheaf_graph *graph = sheaf_graph_new();
        assert_gradients(graph, s->build(graph, 3, 4, 5), s->name);
    }
}

static void doubling_grad(sheaf_grad *g) {
    g->dx[0] = SHEAF_APPLY(g->graph, sheaf_op_add, g->dy[0], g->dy[0]);
}

TEST(a_gradient_node_takes_its_forward_nodes_owner) {
    sheaf_op op = sheaf_op_relu;
    op.grad = doubling_grad;
    g_autoptr(sheaf_graph) graph = sheaf_graph_new();
    sheaf_value x = some(graph, SHEAF_SCALAR(SHEAF_F32));
    sheaf_graph_scope(graph, "there", (sheaf_owner){SHEAF_SERVER, 3});
    sheaf_value y = SHEAF_APPLY(graph, op, x);
    sheaf_gradient *gradients = keep(must(sheaf_graph_gradients(graph, y, &error)), g_free);
    assert_string_equal(sheaf_owner_name(graph->nodes[gradients[x.node].values.node]->owner).text,
                        "server:3");
}

TEST(an_op_without_a_gradient_is_refused_by_name) {
    sheaf_op op = sheaf_op_relu;
    op.grad = NULL;
    g_autoptr(sheaf_graph) graph = sheaf_graph_new();
    sheaf_value y = SHEAF_APPLY(graph, op, some(graph, SHEAF_SCALAR(SHEAF_F32)));
    assert_fails(sheaf_graph_gradients(graph, sheaf_graph_name(graph, y, "odd"), &error),
                 "node \"odd\": Relu has no gradient");
}

TEST_MAIN(CASE(every_gradient_matches_finite_differences),
          CASE(a_gradient_node_takes_its_forward_nodes_owner),
          CASE(an_op_without_a_gradient_is_refused_by_name))
