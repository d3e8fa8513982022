/* The Stage pass. */
#include <math.h>

#include "graph/ir/walk.h"
#include "graph/ops/ops.h"
#include "graph/passes/modes.h"

typedef struct {
    const sheaf_model *model;
    const sheaf_graph *graph;
    int stages;
    /* By node. */
    bool *live; /* the output depends on it */
    bool *from_batch, *from_weights;
    bool *named; /* by a cut */
    int *stage;
} stager;

/* Any other node is cheap to run wherever it is needed first, and to pass along. */
static bool is_work(const stager *s, int node) {
    return s->live[node] && s->from_batch[node] && s->from_weights[node];
}

static void pull_inputs_forward(const stager *s) {
    for (int i = s->graph->n_nodes - 1; i >= 0; i--)
        for (int e = 0; e < s->graph->nodes[i]->n_in && s->live[i]; e++) {
            int *earlier = &s->stage[s->graph->nodes[i]->edges[e].node];
            *earlier = MIN(*earlier, s->stage[i]);
        }
}

static bool mark_name(const stager *s, const char *name, int stage, GError **error) {
    const sheaf_value *tensor =
        s->model->tensors ? g_hash_table_lookup(s->model->tensors, name) : NULL;
    bool found = false;
    for (int i = 0; i < s->graph->n_nodes; i++) {
        if (!s->live[i] ||
            (tensor ? tensor->node != i : !sheaf_node_is_named(s->graph->nodes[i], name)))
            continue;
        found = s->named[i] = true;
        s->stage[i] = MIN(s->stage[i], stage);
    }
    return found || sheaf_refuse(error, "names \"%s\", which is no %s that the output depends on",
                                 name, s->model->tensors ? "tensor or node" : "layer or node");
}

/* The first by the alphabet, where an imported model has several. */
static const char *name_of(const stager *s, sheaf_value value) {
    const char *found = NULL;
    GHashTableIter at;
    gpointer name = NULL;
    gpointer tensor = NULL;
    if (s->model->tensors)
        for (g_hash_table_iter_init(&at, s->model->tensors);
             g_hash_table_iter_next(&at, &name, &tensor);)
            if (sheaf_value_equal(*(sheaf_value *)tensor, value) &&
                (!found || g_strcmp0(name, found) < 0))
                found = name;
    return found ?: s->graph->nodes[value.node]->name;
}

static bool check_separation(const stager *s, GError **error) {
    for (int i = 0; i < s->graph->n_nodes; i++)
        for (int e = 0; e < s->graph->nodes[i]->n_in && s->live[i]; e++) {
            sheaf_value edge = s->graph->nodes[i]->edges[e];
            if (s->stage[edge.node] < s->stage[i] && is_work(s, edge.node) &&
                !s->named[edge.node] && sheaf_graph_type(s->graph, edge).dtype == SHEAF_F32)
                return sheaf_refuse(error,
                                    "does not separate the graph: the edge from \"%s\" to \"%s\" "
                                    "still crosses cut %d; name it there too, or cut elsewhere",
                                    name_of(s, edge), s->graph->nodes[i]->name,
                                    s->stage[edge.node] + 1);
        }
    return true;
}

static bool follow_cuts(const stager *s, const GPtrArray *cuts, GError **error) {
    for (guint cut = 0; cut < cuts->len; cut++)
        for (GStrv name = cuts->pdata[cut]; *name; name++)
            if (!mark_name(s, *name, (int)cut, error)) return false;
    pull_inputs_forward(s);
    g_autofree bool *filled = g_new0(bool, (size_t)s->stages);
    for (int i = 0; i < s->graph->n_nodes; i++) filled[s->stage[i]] |= s->live[i];
    for (int stage = 0; stage < s->stages; stage++)
        if (!filled[stage])
            return sheaf_refuse(error,
                                "leaves nothing after cut %d%s; list the cuts from the input on, "
                                "and before the output",
                                stage, stage + 1 < s->stages ? " and before the next" : "");
    return check_separation(s, error);
}

static double elements_of(const sheaf_graph *graph, sheaf_value value, double batch) {
    sheaf_type type = sheaf_graph_type(graph, value);
    return sheaf_type_bytes(&type, batch, batch) / sizeof(float);
}

/* In multiply-adds. A product's m n k is the root of its three sizes, and writing an element to
 * memory takes about as long as ELEMENT_COST of them. */
static double cost_of(const sheaf_graph *graph, int index, double batch) {
    enum { ELEMENT_COST = 8 };
    const sheaf_node *node = graph->nodes[index];
    double out = elements_of(graph, (sheaf_value){index, 0}, batch);
    if (node->op != &sheaf_op_gemm && node->op != &sheaf_op_mat_mul)
        return 1 + (sheaf_node_is(node, SHEAF_OP_VIEW) ? 0 : ELEMENT_COST * out);
    return 1 + ELEMENT_COST * out +
           sqrt(out * elements_of(graph, node->edges[0], batch) *
                elements_of(graph, node->edges[1], batch));
}

/* The nodes are laid end to end by cost. Each goes to the equal share that its middle falls in,
 * unless that would leave a stage empty. */
static bool balance(const stager *s, double batch, GError **error) {
    double total = 0;
    int left = 0;
    for (int i = 0; i < s->graph->n_nodes; i++) {
        total += is_work(s, i) ? cost_of(s->graph, i, batch) : 0;
        left += is_work(s, i);
    }
    if (left < s->stages)
        return sheaf_refuse(error, "is %d, but the model has work for %d at most", s->stages, left);
    double done = 0;
    for (int i = 0, last = -1; i < s->graph->n_nodes; i++) {
        if (!is_work(s, i)) continue;
        double cost = cost_of(s->graph, i, batch);
        int share = MIN((int)((done + cost / 2) / total * s->stages), s->stages - 1);
        last = s->stage[i] = MAX(MIN(share, last + 1), MAX(last, s->stages - left));
        done += cost;
        left--;
    }
    pull_inputs_forward(s);
    return true;
}

/* A table's later readers look up in its own stage, so that their ids need not travel back. */
static void gather_lookups(const stager *s) {
    for (int i = 0; i < s->graph->n_nodes; i++) {
        const sheaf_node *node = s->graph->nodes[i];
        if (sheaf_node_is(node, SHEAF_OP_LOOKUP) && !s->from_weights[node->edges[1].node])
            s->stage[i] = s->stage[node->edges[0].node];
        if (sheaf_node_is(node, SHEAF_OP_INPUT)) s->stage[i] = 0;
    }
    pull_inputs_forward(s);
}

static sheaf_owner last_owner_read(const sheaf_graph *graph, const sheaf_node *node,
                                   sheaf_layout layout) {
    int stage = 0;
    for (int e = 0; e < node->n_in; e++)
        stage = MAX(stage, sheaf_owner_stage(graph->nodes[node->edges[e].node]->owner));
    return sheaf_layout_stage(layout, stage);
}

bool sheaf_pass_stage(sheaf_model *model, sheaf_layout layout, const GPtrArray *cuts, int64_t batch,
                      GError **error) {
    sheaf_graph *graph = model->graph;
    size_t n = (size_t)graph->n_nodes + 1;
    g_autofree bool *live = g_new0(bool, n);
    g_autofree bool *from_batch = sheaf_graph_reached_from(graph, SHEAF_OP_INPUT);
    g_autofree bool *from_weights = sheaf_graph_reached_from(graph, SHEAF_OP_VARIABLE);
    g_autofree bool *named = g_new0(bool, n);
    g_autofree int *stage = g_new0(int, n);
    stager s = {.model = model,
                .graph = graph,
                .stages = layout.stages,
                .live = live,
                .from_batch = from_batch,
                .from_weights = from_weights,
                .named = named,
                .stage = stage};
    live[model->output.node] = true;
    sheaf_graph_mark_ancestors(graph, live);
    for (int i = 0; i < graph->n_nodes; i++) stage[i] = layout.stages - 1;
    if (cuts ? !follow_cuts(&s, cuts, error) : !balance(&s, (double)batch, error)) return false;
    gather_lookups(&s);
    for (int i = 0; i < graph->n_nodes; i++)
        graph->nodes[i]->owner = live[i] ? sheaf_layout_stage(layout, stage[i])
                                         : last_owner_read(graph, graph->nodes[i], layout);
    for (guint i = 0; i < model->averages->len; i++) {
        const sheaf_average *average = &g_array_index(model->averages, sheaf_average, i);
        graph->nodes[average->variable.node]->owner = graph->nodes[average->total.node]->owner;
    }
    return true;
}

void sheaf_pass_stage_by_variables(sheaf_graph *graph, sheaf_layout layout) {
    for (int i = 0; i < graph->n_nodes; i++)
        if (!sheaf_node_is(graph->nodes[i], SHEAF_OP_VARIABLE | SHEAF_OP_OUTPUT))
            graph->nodes[i]->owner = last_owner_read(graph, graph->nodes[i], layout);
}
