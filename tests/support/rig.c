#include "tests/support/rig.h"

#include "graph/ir/walk.h"
#include "graph/passes/passes.h"
#include "optim/update.h"

rig rig_open(sheaf_graph *graph, sheaf_isa isa) {
    const sheaf_provider providers[] = {sheaf_provider_fused_updates(isa),
                                        sheaf_provider_fused(isa), sheaf_provider_reference()};
    must(sheaf_graph_settle(graph, &error));
    must(sheaf_pass_assign(graph, providers, G_N_ELEMENTS(providers), NULL, &error));
    rig r = {.variables = keep(sheaf_variables_new(), sheaf_variables_free), .graph = graph};
    sheaf_executor_options options = {.store = &r.variables->store};
    if (isa != SHEAF_ISA_PLAIN) {
        sheaf_pass_regions(graph);
        options.pool = keep(sheaf_pool_new(graph->n_nodes % 3 + 1), sheaf_pool_free);
    }
    r.executor = must(sheaf_executor_new(graph, options, &error));
    keep(r.executor, sheaf_executor_free);
    return r;
}

void rig_step(rig r) {
    must(sheaf_executor_step(r.executor, NULL, NULL, &error));
}

const sheaf_tensor *rig_output(rig r, const char *name) {
    const sheaf_tensor *output = sheaf_executor_output(r.executor, name);
    expect(output, "there is no output %s", name);
    return output;
}

int rig_claimed(rig r, const char *provider) {
    int count = 0;
    for (int i = 0; i < r.graph->n_nodes; i++)
        count += g_str_equal(r.graph->nodes[i]->provider, provider);
    return count;
}

sheaf_value some(sheaf_graph *graph, sheaf_type type) {
    return sheaf_variable(graph, text("v%d", graph->n_nodes), type, 7, 0, 1);
}

void assert_tensors_close(const sheaf_tensor *actual, const sheaf_tensor *expected,
                          double tolerance) {
    assert_true(sheaf_type_fits(&actual->type, &expected->type));
    if (expected->type.dtype != SHEAF_F32)
        assert_memory_equal(actual->data, expected->data, sheaf_tensor_bytes(expected));
    for (size_t i = 0; i < expected->count && expected->type.dtype == SHEAF_F32; i++)
        assert_close(((const float *)actual->data)[i], ((const float *)expected->data)[i],
                     tolerance);
}
