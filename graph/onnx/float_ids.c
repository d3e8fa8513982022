#include "graph/onnx/float_ids.h"

#include "graph/ir/walk.h"
#include "graph/models/models.h"
#include "graph/ops/build.h"
#include "graph/providers/plain.h"

/* What is known of one node's outputs. */
typedef struct {
    bool varies;     /* with the values of the model's inputs, and not just with their shapes */
    bool computable; /* from those inputs alone */
    bool has_cells;  /* each element stands for one cell of a numeric column */
    int adjusted;    /* of a node that changes the cells' values, the input that has them; or -1 */
} origin;

static bool is_numerics(const sheaf_node *node) {
    return sheaf_node_is(node, SHEAF_OP_INPUT) && g_str_equal(node->name, SHEAF_INPUT_NUMERICS);
}

static bool is_integer(sheaf_type type) {
    return type.dtype == SHEAF_I64 || type.dtype == SHEAF_I32;
}

/* The inputs in which an op may adjust ids, as bits. */
static unsigned adjustable_inputs(const sheaf_op *op) {
    static const struct {
        const sheaf_op *op;
        unsigned inputs;
    } ops[] = {{&sheaf_op_add, 3},  {&sheaf_op_sub, 1},  {&sheaf_op_max, 3},  {&sheaf_op_min, 3},
               {&sheaf_op_clip, 1}, {&sheaf_op_abs, 1},  {&sheaf_op_relu, 1}, {&sheaf_op_mod, 1},
               {&sheaf_op_fmod, 1}, {&sheaf_op_gate, 1}, {&sheaf_op_where, 6}};
    for (size_t i = 0; i < G_N_ELEMENTS(ops); i++)
        if (ops[i].op == op) return ops[i].inputs;
    return 0;
}

/* Its other inputs must be fixed, or conditions. */
static int adjusted_input(const sheaf_graph *graph, const sheaf_node *node, const origin *origins) {
    unsigned inputs = adjustable_inputs(node->op);
    int adjusted = -1;
    for (int i = 0; inputs && i < node->n_in; i++) {
        const origin *input = &origins[node->edges[i].node];
        sheaf_type type = sheaf_graph_type(graph, node->edges[i]);
        if (adjusted < 0 && inputs >> i & 1 && input->has_cells &&
            sheaf_type_same(&type, node->types))
            adjusted = i;
        else if (input->varies && type.dtype != SHEAF_BOOL)
            return -1;
    }
    return adjusted;
}

static bool passes_cells_on(const sheaf_node *node, const origin *origins) {
    bool passes = sheaf_node_is(node, SHEAF_OP_REARRANGES) || node->op == &sheaf_op_concat ||
                  (node->op == &sheaf_op_cast && is_integer(node->types[0]));
    for (int i = 0; passes && i < node->n_in; i++) {
        const origin *input = &origins[node->edges[i].node];
        passes = !i || node->op == &sheaf_op_concat ? input->has_cells
                                                    : input->computable && !input->varies;
    }
    return passes;
}

static origin *origins_in(const sheaf_graph *graph) {
    origin *origins = g_new0(origin, (size_t)graph->n_nodes + 1);
    for (int i = 0; i < graph->n_nodes; i++) {
        const sheaf_node *node = graph->nodes[i];
        origin *o = &origins[i];
        o->varies = sheaf_node_is(node, SHEAF_OP_INPUT);
        o->computable = o->varies || sheaf_node_is(node, SHEAF_OP_PURE);
        for (int e = 0; e < node->n_in; e++) {
            o->varies |= sheaf_node_reads_value(node, e) && origins[node->edges[e].node].varies;
            o->computable &= origins[node->edges[e].node].computable;
        }
        o->adjusted = adjusted_input(graph, node, origins);
        o->has_cells = is_numerics(node) || o->adjusted >= 0 || passes_cells_on(node, origins);
        o->computable |= o->has_cells;
    }
    return origins;
}

bool *sheaf_nodes_from_numerics(const sheaf_graph *graph, bool ids_aside) {
    g_autofree origin *origins = origins_in(graph);
    bool *follows = g_new0(bool, (size_t)graph->n_nodes + 1);
    for (int i = 0; i < graph->n_nodes; i++) {
        const sheaf_node *node = graph->nodes[i];
        if (ids_aside && origins[i].has_cells && is_integer(node->types[0])) continue;
        follows[i] = is_numerics(node);
        for (int e = 0; e < node->n_in; e++)
            follows[i] |= sheaf_node_reads_value(node, e) && follows[node->edges[e].node];
    }
    return follows;
}

/* Gives the values that hold such integers where the model goes on to compute with them. */
static GArray *used_ids(const sheaf_graph *graph, const origin *origins, sheaf_value output) {
    GArray *used = g_array_new(false, false, sizeof(sheaf_value));
    g_autofree bool *live = g_new0(bool, (size_t)graph->n_nodes + 1);
    live[output.node] = true;
    sheaf_graph_mark_ancestors(graph, live);
    for (int i = 0; i < graph->n_nodes; i++) {
        const sheaf_node *node = graph->nodes[i];
        for (int e = 0; live[i] && !origins[i].has_cells && e < node->n_in; e++)
            if (origins[node->edges[e].node].has_cells && sheaf_node_reads_value(node, e) &&
                is_integer(sheaf_graph_type(graph, node->edges[e])))
                g_array_append_val(used, node->edges[e]);
    }
    return used;
}

/* Leaves the nodes that rearrange cells, so that each used value says which cells it has. */
static GPtrArray *fetch_cells(sheaf_graph *graph, const origin *origins, const GArray *used) {
    for (int i = 0; i < graph->n_nodes; i++)
        if (origins[i].adjusted >= 0)
            sheaf_graph_replace(graph, i, graph->nodes[i]->edges[origins[i].adjusted]);
        else if (!origins[i].computable)
            sheaf_graph_replace(graph, i, SHEAF_NO_VALUE);
    GPtrArray *names = g_ptr_array_new_with_free_func(g_free);
    for (guint i = 0; i < used->len; i++) {
        g_ptr_array_add(names, g_strdup_printf("cells%u", i));
        sheaf_fetch(graph, names->pdata[i], g_array_index(used, sheaf_value, i));
    }
    return names;
}

static int64_t integer_columns(const sheaf_graph *graph) {
    for (int i = 0; i < graph->n_nodes; i++)
        if (sheaf_node_is(graph->nodes[i], SHEAF_OP_INPUT) &&
            g_str_equal(graph->nodes[i]->name, SHEAF_INPUT_IDS))
            return graph->nodes[i]->types[0].dims[1];
    return 0;
}

/* One row goes through, in which each cell holds its column's number. */
bool *sheaf_float_id_columns(sheaf_graph *taken, sheaf_value output, int columns) {
    g_autoptr(sheaf_graph) graph = taken;
    bool *is_id = g_new0(bool, (size_t)columns + 1);
    g_autofree origin *origins = origins_in(graph);
    g_autoptr(GArray) used = used_ids(graph, origins, output);
    if (!used->len) return is_id;
    int64_t integers = integer_columns(graph);
    g_autofree int64_t *zeros = g_new0(int64_t, (size_t)integers + 1);
    g_autofree float *numbers = g_new(float, (size_t)columns);
    for (int i = 0; i < columns; i++) numbers[i] = (float)i;
    sheaf_feed row[] = {
        {SHEAF_INPUT_NUMERICS, sheaf_tensor_of(SHEAF_TYPE(SHEAF_F32, 1, columns), numbers)},
        {SHEAF_INPUT_IDS, sheaf_tensor_of(SHEAF_TYPE(SHEAF_I64, 1, integers), zeros)},
        {0}};
    g_autoptr(GPtrArray) names = fetch_cells(graph, origins, used);
    g_autoptr(sheaf_executor) probe = sheaf_executor_new_plain(g_steal_pointer(&graph), NULL, NULL);
    if (!probe || !sheaf_executor_step(probe, row, NULL, NULL)) return is_id;
    for (guint i = 0; i < names->len; i++) {
        const sheaf_tensor *cells = sheaf_executor_output(probe, names->pdata[i]);
        for (size_t at = 0; at < cells->count; at++) is_id[sheaf_tensor_int(cells, at)] = true;
    }
    return is_id;
}
