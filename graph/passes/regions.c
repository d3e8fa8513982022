/* The Regions pass, which `sheaf plan --after` calls "cluster".
 *
 * Three numbers never fall along an edge: the latest Recv that a node waits for, the earliest Send
 * that waits for it, and how often a path to it has changed kind. Nodes that agree on all three
 * form a region, so regions have no cycle, and none makes a node wait for a peer or a peer for a
 * node. */
#include "graph/ir/walk.h"
#include "graph/passes/passes.h"

static bool is_unknown(const sheaf_type *type) {
    for (int i = 0; i < type->rank && type->dtype != SHEAF_TABLE; i++)
        if (type->dims[i] == SHEAF_DIM_UNKNOWN) return true;
    return false;
}

static bool touches_unknown(const sheaf_graph *graph, const sheaf_node *node) {
    for (int i = 0; i < node->n_out; i++)
        if (is_unknown(&node->types[i])) return true;
    for (int i = 0; i < node->n_in; i++)
        if (is_unknown(&graph->nodes[node->edges[i].node]->types[node->edges[i].output]))
            return true;
    return false;
}

/* Its value is there before the step starts. */
static bool is_given(const sheaf_node *node) {
    return sheaf_node_is(node, SHEAF_OP_CONSTANT | SHEAF_OP_VARIABLE | SHEAF_OP_INPUT);
}

static bool same_kind(const sheaf_node *a, const sheaf_node *b) {
    return a->dynamic == b->dynamic && a->phase == b->phase && a->per_worker == b->per_worker &&
           a->on_device == b->on_device;
}

typedef struct {
    int recv, send, level;
} place;

static void find_places(const sheaf_graph *graph, place *places) {
    for (int i = 0; i < graph->n_nodes; i++) {
        const sheaf_node *node = graph->nodes[i];
        places[i] = (place){sheaf_node_is(node, SHEAF_OP_RECV) ? i : -1,
                            sheaf_node_is(node, SHEAF_OP_SEND) ? i : graph->n_nodes, 0};
        for (int e = 0; e < node->n_edges; e++) {
            int from = node->edges[e].node;
            if (node->edges[e].output == SHEAF_EDGE_WIRE || is_given(graph->nodes[from])) continue;
            places[i].recv = MAX(places[i].recv, places[from].recv);
            places[i].level =
                MAX(places[i].level, places[from].level + !same_kind(node, graph->nodes[from]));
        }
    }
    for (int i = graph->n_nodes - 1; i >= 0; i--)
        for (int e = 0; e < graph->nodes[i]->n_edges; e++) {
            place *earlier = &places[graph->nodes[i]->edges[e].node];
            earlier->send = MIN(earlier->send, places[i].send);
        }
}

void sheaf_pass_regions(sheaf_graph *graph) {
    g_autofree place *places = g_new0(place, (size_t)graph->n_nodes + 1);
    g_autoptr(GHashTable) numbers = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (int i = 0; i < graph->n_nodes; i++)
        graph->nodes[i]->dynamic |= touches_unknown(graph, graph->nodes[i]);
    find_places(graph, places);
    for (int i = 0; i < graph->n_nodes; i++) {
        sheaf_node *node = graph->nodes[i];
        sheaf_owner_text owner = sheaf_owner_name(node->owner);
        char *key = sheaf_node_is(node, SHEAF_OP_CONSTANT) ? g_strdup(owner.text)
                    : is_given(node) || sheaf_node_is(node, SHEAF_OP_SEND | SHEAF_OP_RECV)
                        ? NULL
                        : g_strdup_printf("%s %d %d %d %d %d %d %d", owner.text, places[i].recv,
                                          places[i].send, places[i].level, node->dynamic,
                                          node->phase, node->per_worker, node->on_device);
        if (!key) continue;
        node->region = GPOINTER_TO_INT(g_hash_table_lookup(numbers, key)) ?: ++graph->regions;
        g_hash_table_insert(numbers, key, GINT_TO_POINTER(node->region));
    }
}
