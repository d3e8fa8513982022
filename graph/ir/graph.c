#include "graph/ir/graph.h"

#include <string.h>

sheaf_graph *sheaf_graph_new(void) {
    sheaf_graph *graph = g_new0(sheaf_graph, 1);
    graph->scope = g_strdup("");
    return graph;
}

void sheaf_node_free(sheaf_node *node) {
    for (void **known = node->known; known && *known; known++) g_free(*known);
    g_free(node->known);
    g_free(node->name);
    g_free(node->edges);
    g_free(node->types);
    sheaf_attrs_free(node->attrs);
    g_free(node);
}

void sheaf_graph_free(sheaf_graph *graph) {
    if (!graph) return;
    for (int i = 0; i < graph->n_nodes; i++) sheaf_node_free(graph->nodes[i]);
    g_free(graph->nodes);
    g_free(graph->scope);
    g_clear_error(&graph->error);
    g_free(graph);
}

bool sheaf_graph_check(const sheaf_graph *graph, GError **error) {
    if (graph->error) g_propagate_error(error, g_error_copy(graph->error));
    return !graph->error;
}

void sheaf_graph_scope(sheaf_graph *graph, const char *scope, sheaf_owner owner) {
    g_free(graph->scope);
    graph->scope = g_strconcat(scope, *scope ? "/" : "", NULL);
    graph->owner = owner;
}

bool sheaf_graph_admits(sheaf_graph *graph, const sheaf_op *op, sheaf_values inputs) {
    if (graph->error) return false;
    bool complete = inputs.count >= op->min_inputs;
    for (int i = 0; i < inputs.count; i++) complete &= sheaf_value_exists(inputs.values[i]);
    return complete || sheaf_refuse(&graph->error, "%s%s lacks an input", graph->scope, op->name);
}

sheaf_value sheaf_graph_declare(sheaf_graph *graph, const sheaf_op *op, sheaf_values inputs,
                                const sheaf_attr *attrs, const sheaf_type *types, int n_types) {
    if (!sheaf_graph_admits(graph, op, inputs)) return SHEAF_NO_VALUE;
    sheaf_node *node = g_new(sheaf_node, 1);
    *node = (sheaf_node){
        .op = op,
        .name = g_strdup_printf("%s%s_%d", graph->scope, op->name, graph->next_serial++),
        .edges = g_memdup2(inputs.values, (size_t)inputs.count * sizeof(sheaf_value)),
        .n_in = inputs.count,
        .n_edges = inputs.count,
        .types = g_memdup2(types, (size_t)n_types * sizeof *types),
        .n_out = n_types,
        .owner = graph->owner,
        .per_worker = sheaf_owner_is_replicated(graph->owner),
        .phase = op->traits & (SHEAF_OP_VARIABLE | SHEAF_OP_CONSTANT) ? SHEAF_BOTH : SHEAF_NOW,
    };
    sheaf_attrs_merge(&node->attrs, attrs);
    graph->branches |= sheaf_node_is(node, SHEAF_OP_JOINS);
    if (graph->n_nodes == graph->capacity) {
        graph->capacity = MAX(64, graph->capacity * 2);
        graph->nodes = g_renew(sheaf_node *, graph->nodes, (size_t)graph->capacity);
    }
    graph->nodes[graph->n_nodes] = node;
    return (sheaf_value){graph->n_nodes++, 0};
}

sheaf_value sheaf_graph_copy(sheaf_graph *graph, const sheaf_node *node, sheaf_values inputs,
                             const char *name) {
    return sheaf_graph_name(
        graph, sheaf_graph_declare(graph, node->op, inputs, node->attrs, node->types, node->n_out),
        name);
}

sheaf_value sheaf_graph_name(sheaf_graph *graph, sheaf_value value, const char *name) {
    if (!sheaf_value_exists(value)) return value;
    sheaf_node *node = graph->nodes[value.node];
    g_free(node->name);
    node->name = g_strconcat(graph->scope, name, NULL);
    return value;
}

void sheaf_graph_replace(sheaf_graph *graph, int node, sheaf_value successor) {
    graph->nodes[node]->removed = true;
    graph->nodes[node]->successor = successor;
}

sheaf_type sheaf_graph_type(const sheaf_graph *graph, sheaf_value value) {
    if (!sheaf_value_exists(value)) return SHEAF_SCALAR(SHEAF_F32);
    return graph->nodes[value.node]->types[value.output];
}

bool sheaf_node_is_named(const sheaf_node *node, const char *name) {
    return g_str_has_prefix(node->name, name) && strchr("/", node->name[strlen(name)]);
}

void sheaf_node_follow(sheaf_node *node, int earlier, int kind) {
    node->edges = g_renew(sheaf_value, node->edges, (size_t)node->n_edges + 1);
    node->edges[node->n_edges++] = (sheaf_value){earlier, kind};
}

void sheaf_node_drop_edges(sheaf_node *node, int kind) {
    int kept = node->n_in;
    for (int i = node->n_in; i < node->n_edges; i++)
        if (node->edges[i].output != kind) node->edges[kept++] = node->edges[i];
    node->n_edges = kept;
}

const sheaf_node *sheaf_graph_source(const sheaf_graph *graph, sheaf_value value,
                                     const sheaf_op *op) {
    return sheaf_value_exists(value) && graph->nodes[value.node]->op == op
               ? graph->nodes[value.node]
               : NULL;
}
