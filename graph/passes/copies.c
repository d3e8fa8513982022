/* The Copies pass. */
#include "graph/ir/walk.h"
#include "graph/ops/ops.h"
#include "graph/passes/passes.h"
#include "graph/passes/transfer.h"

typedef struct {
    sheaf_graph *graph;
    GHashTable *made; /* from a value to the index of its copy */
    GArray *places;   /* of int, by node: the index of the node that it is to run beside */
} copier;

static int add_copy(const copier *c, sheaf_value value, const sheaf_node *reader) {
    sheaf_graph *graph = c->graph;
    const sheaf_node *source = graph->nodes[value.node];
    const sheaf_op *op = source->on_device ? &sheaf_op_download : &sheaf_op_upload;
    bool is_constant = sheaf_node_is(source, SHEAF_OP_CONSTANT);
    sheaf_graph_scope(graph, source->name, source->owner);
    sheaf_value copy = is_constant ? sheaf_graph_copy(graph, source, SHEAF_NO_INPUTS, "on_device")
                                   : sheaf_graph_declare(graph, op, SHEAF_IN(value), NULL,
                                                         &source->types[value.output], 1);
    sheaf_node *node = graph->nodes[copy.node];
    node->provider = (source->on_device ? source : reader)->provider;
    node->kernel = op->run;
    node->runs_alone = true;
    node->on_device = reader->on_device;
    return copy.node;
}

static bool needs_copy(const sheaf_graph *graph, const sheaf_node *node, int input) {
    sheaf_dtype dtype = sheaf_graph_type(graph, node->edges[input]).dtype;
    return node->on_device != graph->nodes[node->edges[input].node]->on_device &&
           sheaf_node_reads_value(node, input) &&
           (node->on_device ? dtype == SHEAF_F32 : dtype != SHEAF_TABLE);
}

static bool check_input(const sheaf_graph *graph, const sheaf_node *node, int input,
                        GError **error) {
    const sheaf_node *source = graph->nodes[node->edges[input].node];
    bool is_its_variable = !input && sheaf_node_is(node, SHEAF_OP_LOOKUP | SHEAF_OP_UPDATE);
    bool are_ids = source->on_device && needs_copy(graph, node, input) &&
                   sheaf_graph_type(graph, node->edges[input]).dtype == SHEAF_I64;
    return node->on_device == source->on_device || !(is_its_variable || are_ids) ||
           sheaf_refuse(error, "\"%s\" and \"%s\" must be on one device, but %s and %s have them",
                        node->name, source->name, node->provider, source->provider);
}

static void reroute(const copier *c, int reader, sheaf_value *edge) {
    char *key = g_strdup_printf("%d %d", edge->node, edge->output);
    int copy = GPOINTER_TO_INT(g_hash_table_lookup(c->made, key));
    if (!copy) {
        const sheaf_node *node = c->graph->nodes[reader];
        copy = add_copy(c, *edge, node);
        g_array_append_vals(c->places, node->on_device ? &reader : &edge->node, 1);
    }
    g_hash_table_insert(c->made, key, GINT_TO_POINTER(copy));
    *edge = (sheaf_value){copy, 0};
}

bool sheaf_pass_copies(sheaf_graph *graph, GError **error) {
    g_autoptr(GHashTable) made = sheaf_transfers_new();
    g_autoptr(GArray) places = g_array_new(false, false, sizeof(int));
    copier c = {.graph = graph, .made = made, .places = places};
    int count = graph->n_nodes;
    for (int i = 0; i < count; i++) g_array_append_val(places, i);
    for (int i = 0; i < count; i++) {
        sheaf_node *node = graph->nodes[i];
        for (int e = 0; e < node->n_in; e++) {
            if (!check_input(graph, node, e, error)) return false;
            if (needs_copy(graph, node, e)) reroute(&c, i, &node->edges[e]);
        }
    }
    return sheaf_graph_sort(graph, (const int *)(void *)places->data, error) &&
           sheaf_graph_settle(graph, error);
}
