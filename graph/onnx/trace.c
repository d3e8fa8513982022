#include "graph/onnx/trace.h"

#include "graph/ir/walk.h"
#include "graph/models/models.h"
#include "graph/ops/build.h"
#include "graph/providers/plain.h"

/* What is known of one node's outputs. */
typedef struct {
    bool varies;     /* with the values of the model's inputs, and not just with their shapes */
    bool computable; /* from those inputs alone */
    bool has_cells;  /* each element stands for one cell of the input that is followed */
    int adjusted;    /* of a node that changes the cells' values, the input that has them; or -1 */
} origin;

typedef enum { FOLLOW_NUMERICS, FOLLOW_INTEGERS } followed;

static bool is_input(const sheaf_node *node, followed input) {
    return sheaf_node_is(node, SHEAF_OP_INPUT) &&
           g_str_equal(node->name,
                       input == FOLLOW_NUMERICS ? SHEAF_INPUT_NUMERICS : SHEAF_INPUT_IDS);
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

static bool passes_cells_on(const sheaf_node *node, const origin *origins,
                            followed input_followed) {
    bool passes = sheaf_node_is(node, SHEAF_OP_REARRANGES) || node->op == &sheaf_op_concat ||
                  (node->op == &sheaf_op_cast && is_integer(node->types[0]) &&
                   input_followed == FOLLOW_NUMERICS);
    for (int i = 0; passes && i < node->n_in; i++) {
        const origin *input = &origins[node->edges[i].node];
        passes = !i || node->op == &sheaf_op_concat ? input->has_cells
                                                    : input->computable && !input->varies;
    }
    return passes;
}

static origin *origins_in(const sheaf_graph *graph, followed input) {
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
        o->adjusted = input == FOLLOW_NUMERICS ? adjusted_input(graph, node, origins) : -1;
        o->has_cells =
            is_input(node, input) || o->adjusted >= 0 || passes_cells_on(node, origins, input);
        o->computable |= o->has_cells;
    }
    return origins;
}

bool *sheaf_nodes_from_numerics(const sheaf_graph *graph, bool ids_aside) {
    g_autofree origin *origins = origins_in(graph, FOLLOW_NUMERICS);
    bool *follows = g_new0(bool, (size_t)graph->n_nodes + 1);
    for (int i = 0; i < graph->n_nodes; i++) {
        const sheaf_node *node = graph->nodes[i];
        if (ids_aside && origins[i].has_cells && is_integer(node->types[0])) continue;
        follows[i] = is_input(node, FOLLOW_NUMERICS);
        for (int e = 0; e < node->n_in; e++)
            follows[i] |= sheaf_node_reads_value(node, e) && follows[node->edges[e].node];
    }
    return follows;
}

static void use_clear(gpointer use) {
    g_array_unref(((sheaf_column_use *)use)->columns);
}

/* Gives each sheaf_column_use of cells that are integers, as yet without its columns. */
static GArray *uses_in(const sheaf_graph *graph, const origin *origins, sheaf_value output) {
    GArray *used = g_array_new(false, false, sizeof(sheaf_column_use));
    g_array_set_clear_func(used, use_clear);
    g_autofree bool *live = g_new0(bool, (size_t)graph->n_nodes + 1);
    live[output.node] = true;
    sheaf_graph_mark_ancestors(graph, live);
    for (int i = 0; i < graph->n_nodes; i++) {
        const sheaf_node *node = graph->nodes[i];
        for (int e = 0; live[i] && !origins[i].has_cells && e < node->n_in; e++)
            if (origins[node->edges[e].node].has_cells && sheaf_node_reads_value(node, e) &&
                is_integer(sheaf_graph_type(graph, node->edges[e])))
                g_array_append_val(
                    used,
                    ((sheaf_column_use){.node = i,
                                        .input = e,
                                        .columns = g_array_new(false, false, sizeof(int64_t))}));
    }
    return used;
}

/* Leaves the nodes that rearrange cells, so that each used value says which cells it has. */
static GPtrArray *fetch_cells(sheaf_graph *graph, const origin *origins, const GArray *used) {
    g_autofree sheaf_value *values = g_new(sheaf_value, used->len);
    for (guint i = 0; i < used->len; i++) {
        const sheaf_column_use *use = &g_array_index(used, sheaf_column_use, i);
        values[i] = graph->nodes[use->node]->edges[use->input];
    }
    for (int i = 0; i < graph->n_nodes; i++)
        if (origins[i].adjusted >= 0)
            sheaf_graph_replace(graph, i, graph->nodes[i]->edges[origins[i].adjusted]);
        else if (!origins[i].computable)
            sheaf_graph_replace(graph, i, SHEAF_NO_VALUE);
    GPtrArray *names = g_ptr_array_new_with_free_func(g_free);
    for (guint i = 0; i < used->len; i++) {
        g_ptr_array_add(names, g_strdup_printf("cells%u", i));
        sheaf_fetch(graph, names->pdata[i], values[i]);
    }
    return names;
}

static int64_t width_of(const sheaf_graph *graph, followed input) {
    for (int i = 0; i < graph->n_nodes; i++)
        if (is_input(graph->nodes[i], input)) return graph->nodes[i]->types[0].dims[1];
    return 0;
}

/* One row goes through, in which each cell that is followed holds its column's number. */
static GArray *trace(sheaf_graph *taken, sheaf_value output, followed input, GError **error) {
    g_autoptr(sheaf_graph) graph = taken;
    g_autofree origin *origins = origins_in(graph, input);
    g_autoptr(GArray) used = uses_in(graph, origins, output);
    if (!used->len) return g_steal_pointer(&used);
    int64_t n_integers = width_of(graph, FOLLOW_INTEGERS);
    int64_t n_numbers = width_of(graph, FOLLOW_NUMERICS);
    g_autofree int64_t *integers = g_new0(int64_t, (size_t)n_integers + 1);
    g_autofree float *numbers = g_new(float, (size_t)n_numbers + 1);
    for (int64_t i = 0; i < n_integers && input == FOLLOW_INTEGERS; i++) integers[i] = i;
    for (int64_t i = 0; i < n_numbers; i++) numbers[i] = (float)i;
    sheaf_feed row[] = {
        {SHEAF_INPUT_NUMERICS, sheaf_tensor_of(SHEAF_TYPE(SHEAF_F32, 1, n_numbers), numbers)},
        {SHEAF_INPUT_IDS, sheaf_tensor_of(SHEAF_TYPE(SHEAF_I64, 1, n_integers), integers)},
        {0}};
    g_autoptr(GPtrArray) names = fetch_cells(graph, origins, used);
    g_autoptr(sheaf_executor) probe =
        sheaf_executor_new_plain(g_steal_pointer(&graph), NULL, error);
    if (!probe || !sheaf_executor_step(probe, row, NULL, error)) return NULL;
    for (guint i = 0; i < names->len; i++) {
        const sheaf_tensor *cells = sheaf_executor_output(probe, names->pdata[i]);
        for (size_t at = 0; at < cells->count; at++)
            g_array_append_val(g_array_index(used, sheaf_column_use, i).columns,
                               (int64_t){sheaf_tensor_int(cells, at)});
    }
    return g_steal_pointer(&used);
}

bool *sheaf_float_id_columns(sheaf_graph *taken, sheaf_value output, int columns) {
    bool *is_id = g_new0(bool, (size_t)columns + 1);
    g_autoptr(GArray) uses = trace(taken, output, FOLLOW_NUMERICS, NULL);
    for (guint i = 0; uses && i < uses->len; i++) {
        const GArray *used = g_array_index(uses, sheaf_column_use, i).columns;
        for (guint k = 0; k < used->len; k++) is_id[g_array_index(used, int64_t, k)] = true;
    }
    return is_id;
}

GArray *sheaf_integer_uses(sheaf_graph *taken, sheaf_value output, GError **error) {
    return trace(taken, output, FOLLOW_INTEGERS, error);
}
