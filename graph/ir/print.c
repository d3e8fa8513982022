#include "graph/ir/print.h"

#include <xxhash.h>

static void print_edges(const sheaf_graph *graph, const sheaf_node *node, GString *out) {
    g_string_append_c(out, '(');
    for (int e = 0; e < node->n_edges; e++) {
        const sheaf_node *source = graph->nodes[node->edges[e].node];
        if (e == node->n_in)
            g_string_append(out, e ? "; after " : "after ");
        else if (e)
            g_string_append(out, ", ");
        g_string_append(out, source->name);
        if (e < node->n_in && source->n_out > 1)
            g_string_append_printf(out, ":%d", node->edges[e].output);
    }
    g_string_append_c(out, ')');
}

static void print_link(const sheaf_node *node, GString *out) {
    bool sends = sheaf_node_is(node, SHEAF_OP_SEND);
    bool kept = sheaf_owner_equal(node->link.peer, node->owner);
    g_string_append_printf(out, " %s=%s key=%d", sends ? "to" : "from",
                           kept ? "itself" : sheaf_owner_name(node->link.peer).text,
                           node->link.key);
    if (node->link.delayed) g_string_append(out, sends ? " for=next_step" : " sent=last_step");
}

void sheaf_node_print(const sheaf_graph *graph, const sheaf_node *node, GString *out) {
    g_string_append_printf(out, "%s = %s", node->name, node->op->name);
    print_edges(graph, node, out);
    sheaf_attrs_print(node->attrs, out);
    if (sheaf_node_is(node, SHEAF_OP_SEND | SHEAF_OP_RECV)) print_link(node, out);
    for (int i = 0; i < node->n_out; i++) {
        g_string_append(out, i ? ", " : " -> ");
        sheaf_type_print(&node->types[i], out);
    }
    if (node->phase == SHEAF_AHEAD) g_string_append(out, " [next batch]");
    if (node->per_worker && node->owner.role == SHEAF_SERVER) g_string_append(out, " [per worker]");
    if (node->provider) g_string_append_printf(out, " [%s]", node->provider);
    if (node->region)
        g_string_append_printf(out, " [%s cluster %d]", node->dynamic ? "dynamic" : "known",
                               node->region);
    g_string_append_c(out, '\n');
}

uint64_t sheaf_graph_fingerprint(const sheaf_graph *graph, uint64_t seed) {
    g_autoptr(GString) line = g_string_new(NULL);
    for (int i = 0; i < graph->n_nodes; i++) {
        g_assert(!graph->nodes[i]->provider);
        g_string_assign(line, sheaf_owner_name(graph->nodes[i]->owner).text);
        sheaf_node_print(graph, graph->nodes[i], line);
        seed = XXH3_64bits_withSeed(line->str, line->len, seed);
    }
    return seed;
}
