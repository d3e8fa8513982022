#include "graph/passes/bounds.h"

#include "graph/ops/ops.h"

#define UNBOUNDED ((sheaf_bounds){-INFINITY, INFINITY})

static sheaf_bounds either(sheaf_bounds a, sheaf_bounds b) {
    return (sheaf_bounds){fmin(a.least, b.least), fmax(a.most, b.most)};
}

static sheaf_bounds exactly(double x) {
    return (sheaf_bounds){x, x};
}

static sheaf_bounds sum(sheaf_bounds a, sheaf_bounds b) {
    return (sheaf_bounds){a.least + b.least, a.most + b.most};
}

static sheaf_bounds times(double a, double b) {
    return exactly(a == 0 || b == 0 ? 0 : a * b);
}

static sheaf_bounds product(sheaf_bounds a, sheaf_bounds b) {
    return either(either(times(a.least, b.least), times(a.least, b.most)),
                  either(times(a.most, b.least), times(a.most, b.most)));
}

static sheaf_bounds reciprocal(sheaf_bounds a) {
    return a.least > 0 || a.most < 0 ? (sheaf_bounds){1 / a.most, 1 / a.least} : UNBOUNDED;
}

static sheaf_bounds larger(sheaf_bounds a, sheaf_bounds b) {
    return (sheaf_bounds){fmax(a.least, b.least), fmax(a.most, b.most)};
}

static sheaf_bounds smaller(sheaf_bounds a, sheaf_bounds b) {
    return (sheaf_bounds){fmin(a.least, b.least), fmin(a.most, b.most)};
}

static double softplus(double x) {
    return fmax(x, 0) + log1p(exp(-fabs(x)));
}

static sheaf_bounds of_function(const sheaf_op *op, sheaf_bounds a, sheaf_bounds b,
                                sheaf_bounds c) {
    static const struct {
        const sheaf_op *op;
        double (*function)(double);
    } ascending[] = {{&sheaf_op_exp, exp},   {&sheaf_op_log, log}, {&sheaf_op_sqrt, sqrt},
                     {&sheaf_op_tanh, tanh}, {&sheaf_op_erf, erf}, {&sheaf_op_softplus, softplus}};
    for (size_t i = 0; i < G_N_ELEMENTS(ascending); i++)
        if (op == ascending[i].op)
            return (sheaf_bounds){ascending[i].function(a.least), ascending[i].function(a.most)};
    if (op == &sheaf_op_sigmoid) return (sheaf_bounds){0, 1};
    if (op == &sheaf_op_add) return sum(a, b);
    if (op == &sheaf_op_neg) return product(a, exactly(-1));
    if (op == &sheaf_op_sub) return sum(a, product(b, exactly(-1)));
    if (op == &sheaf_op_mul) return product(a, b);
    if (op == &sheaf_op_square) return larger(product(a, a), exactly(0));
    if (op == &sheaf_op_reciprocal) return reciprocal(a);
    if (op == &sheaf_op_div) return product(a, reciprocal(b));
    if (op == &sheaf_op_pow && sheaf_bounds_are_unit(a) && b.least >= 0)
        return (sheaf_bounds){0, 1};
    if (op == &sheaf_op_relu) return larger(a, exactly(0));
    if (op == &sheaf_op_max) return larger(a, b);
    if (op == &sheaf_op_min) return smaller(a, b);
    if (op == &sheaf_op_clip) return smaller(larger(a, b), c);
    if (op == &sheaf_op_where) return either(b, c);
    return op == &sheaf_op_cast ? a : UNBOUNDED;
}

static sheaf_bounds of_constant(sheaf_tensor constant) {
    sheaf_bounds bounds = exactly(sheaf_tensor_real(&constant, 0));
    for (size_t i = 1; i < constant.count; i++)
        bounds = either(bounds, exactly(sheaf_tensor_real(&constant, i)));
    return bounds;
}

/* How many elements of its input a node adds up for each of its output. */
static sheaf_bounds terms_of(const sheaf_graph *graph, const sheaf_node *node) {
    sheaf_type whole = sheaf_type_at(sheaf_graph_type(graph, node->edges[0]), 1);
    sheaf_type sums = sheaf_type_at(node->types[0], 1);
    int64_t terms = sheaf_type_count(&whole);
    int64_t count = sheaf_type_count(&sums);
    return terms >= 0 && count > 0 ? exactly((double)terms / (double)count)
                                   : (sheaf_bounds){0, INFINITY};
}

static bool is_softmax_over(const sheaf_graph *graph, sheaf_value x, const sheaf_node *terms,
                            int64_t axes) {
    const sheaf_node *softmax = sheaf_graph_source(graph, x, &sheaf_op_softmax);
    return softmax && sheaf_type_same(softmax->types, terms->types) &&
           axes == 1 << sheaf_attr_int(softmax->attrs, "axis");
}

/* A sum that is weighted by a softmax stays within the bounds of what it weighs. */
static sheaf_bounds of_sum(const sheaf_graph *graph, const sheaf_node *node,
                           const sheaf_bounds *known) {
    const sheaf_node *terms = sheaf_graph_source(graph, node->edges[0], &sheaf_op_mul);
    for (int i = 0; terms && node->op == &sheaf_op_reduce_sum && i < 2; i++)
        if (is_softmax_over(graph, terms->edges[i], terms, sheaf_attr_int(node->attrs, "axes")))
            return known[terms->edges[!i].node];
    return product(known[node->edges[0].node], terms_of(graph, node));
}

static sheaf_bounds of_node(const sheaf_graph *graph, int index, const sheaf_bounds *known) {
    const sheaf_node *node = graph->nodes[index];
    const sheaf_op *op = node->op;
    if (!node->n_out) return UNBOUNDED;
    sheaf_tensor constant = sheaf_graph_constant(graph, (sheaf_value){index, 0});
    if (constant.count && node->n_out == 1) return of_constant(constant);
    if (node->types[0].dtype == SHEAF_BOOL || op == &sheaf_op_softmax) return (sheaf_bounds){0, 1};
    if (node->types[0].dtype != SHEAF_F32) return UNBOUNDED;
    sheaf_bounds in[] = {UNBOUNDED, UNBOUNDED, UNBOUNDED};
    for (int i = 0; i < MIN(node->n_in, 3); i++) in[i] = known[node->edges[i].node];
    if (sheaf_node_is(node, SHEAF_OP_ELEMENTWISE)) return of_function(op, in[0], in[1], in[2]);
    if (op == &sheaf_op_log_softmax) return (sheaf_bounds){-INFINITY, 0};
    if (op == &sheaf_op_choose) return either(in[1], in[2]);
    if (op == &sheaf_op_reduce_sum || op == &sheaf_op_field_sum) return of_sum(graph, node, known);
    if (op == &sheaf_op_reduce_prod && sheaf_bounds_are_unit(in[0])) return (sheaf_bounds){0, 1};
    for (int i = 1; op == &sheaf_op_concat && i < node->n_in; i++)
        in[0] = either(in[0], known[node->edges[i].node]);
    bool picks = sheaf_node_is(node, SHEAF_OP_REARRANGES) || op == &sheaf_op_concat ||
                 op == &sheaf_op_reduce_max || op == &sheaf_op_reduce_min;
    return picks ? in[0] : UNBOUNDED;
}

sheaf_bounds sheaf_graph_bounds(const sheaf_graph *graph, sheaf_value value) {
    g_autofree sheaf_bounds *known = g_new0(sheaf_bounds, (size_t)value.node + 1);
    for (int i = 0; i <= value.node; i++) {
        sheaf_bounds bounds = of_node(graph, i, known);
        known[i] = (sheaf_bounds){isnan(bounds.least) ? -INFINITY : bounds.least,
                                  isnan(bounds.most) ? INFINITY : bounds.most};
    }
    return known[value.node];
}
