#include "tests/support/gradients.h"

#include "graph/passes/autodiff.h"

void fetch_gradients(sheaf_graph *graph, sheaf_value y) {
    must(sheaf_graph_check(graph, &error));
    sheaf_type type = sheaf_graph_type(graph, y);
    int64_t count = sheaf_type_count(&type);
    assert_true(count > 0);
    float *uneven = keep(g_malloc((size_t)count * sizeof *uneven), g_free);
    for (int64_t i = 0; i < count; i++) uneven[i] = sinf((float)(i * i + 1));
    sheaf_value weights = sheaf_constant(graph, F32(count, 1), uneven);
    sheaf_value row = sheaf_reshape(graph, y, (int64_t[]){1, -1}, 2);
    sheaf_value total = sheaf_gemm(graph, SHEAF_IN(row, weights), false, false);
    sheaf_value loss = sheaf_reshape(graph, total, (int64_t[]){0}, 0);
    sheaf_fetch(graph, "y", y);
    sheaf_fetch(graph, "weights", weights);
    int forward = graph->n_nodes;
    sheaf_gradient *gradients = keep(must(sheaf_graph_gradients(graph, loss, &error)), g_free);
    for (int i = 0; i < forward; i++) {
        const char *name = graph->nodes[i]->name;
        if (sheaf_value_exists(gradients[i].values))
            sheaf_fetch(graph, text("d/%s", name), gradients[i].values);
        if (sheaf_value_exists(gradients[i].ids))
            sheaf_fetch(graph, text("ids/%s", name), gradients[i].ids);
    }
}

static double objective_at(rig r, float *weight, float value) {
    float before = *weight;
    *weight = value;
    rig_step(r);
    const sheaf_tensor *y = rig_output(r, "y");
    const float *weights = rig_output(r, "weights")->data;
    double total = 0;
    for (size_t i = 0; i < y->count; i++) total += (double)((float *)y->data)[i] * weights[i];
    *weight = before;
    return total;
}

/* A wide step may cross a kink, and a narrow one drowns in rounding, so either may agree. */
static void check_element(rig r, float *weight, double gradient, const char *what, size_t index) {
    double slope = 0;
    for (int shift = 6; shift <= 12; shift += 3) {
        float step = 1.0F / (float)(1 << shift);
        slope =
            (objective_at(r, weight, *weight + step) - objective_at(r, weight, *weight - step)) /
            (2 * step);
        if (fabs(slope - gradient) <= 4e-3 * MAX(1, fabs(slope))) return;
    }
    expect(false, "%s, element %zu: the gradient is %g, but the slope is %g", what, index, gradient,
           slope);
}

static void *snapshot(rig r, const char *name) {
    rig_step(r);
    const sheaf_tensor *tensor = sheaf_executor_output(r.executor, name);
    return tensor ? keep(g_memdup2(tensor->data, sheaf_tensor_bytes(tensor)), g_free) : NULL;
}

void assert_gradients(sheaf_graph *graph, sheaf_value y, const char *what) {
    fetch_gradients(graph, y);
    rig r = rig_open(graph, SHEAF_ISA_PLAIN);
    assert_true(r.variables->held->len > 0);
    for (guint v = 0; v < r.variables->held->len; v++) {
        const sheaf_held *held = r.variables->held->pdata[v];
        const char *name = held->spec.name;
        const float *gradient = snapshot(r, text("d/%s", name));
        const uint64_t *ids = snapshot(r, text("ids/%s", name));
        size_t rows = ids ? rig_output(r, text("ids/%s", name))->count : 1;
        size_t width = held->spec.width;
        for (size_t row = 0; row < rows; row++) {
            float *weights = held->dense;
            if (held->table)
                must(sheaf_table_locate(held->table, ids + row, 1, &weights, NULL, &error));
            for (size_t i = 0; i < width; i++)
                check_element(r, weights + i, gradient ? gradient[row * width + i] : 0,
                              text("%s: %s", what, name), row * width + i);
        }
    }
}
