/* Unfolds one process's share of the job's graph. */
#include "graph/passes/passes.h"

typedef struct {
    const sheaf_graph *whole;
    sheaf_graph *part;
    sheaf_layout layout;
    sheaf_owner self;
    int *first; /* by node of the whole: its first copy in the part, or -1 */
} unfolder;

static int copies_of(const unfolder *u, const sheaf_node *node) {
    return node->per_worker && u->self.role == SHEAF_SERVER ? sheaf_layout_replicas(u->layout) : 1;
}

/* A per-worker node reads its own worker's copy of a source; any other node reads every copy. */
static void append_edge(const unfolder *u, const sheaf_node *node, int copy, sheaf_value edge,
                        GArray *edges) {
    if (u->first[edge.node] < 0) return; /* a wire from another process */
    int copies = copies_of(u, u->whole->nodes[edge.node]);
    bool own = copies > 1 && node->per_worker;
    for (int i = own ? copy : 0; i < (own ? copy + 1 : copies); i++) {
        sheaf_value source = {u->first[edge.node] + i, edge.output};
        g_array_append_val(edges, source);
    }
}

static void add_copy(const unfolder *u, const sheaf_node *node, int copy) {
    g_autoptr(GArray) inputs = g_array_new(false, false, sizeof(sheaf_value));
    g_autoptr(GArray) after = g_array_new(false, false, sizeof(sheaf_value));
    for (int e = 0; e < node->n_edges; e++)
        append_edge(u, node, copy, node->edges[e], e < node->n_in ? inputs : after);
    g_assert((int)inputs->len == node->n_in || sheaf_node_is(node, SHEAF_OP_FAN_IN));
    sheaf_value added = sheaf_graph_copy(u->part, node, sheaf_values_of(inputs), node->name);
    sheaf_node *made = u->part->nodes[added.node];
    for (guint i = 0; i < after->len; i++)
        sheaf_node_follow(made, g_array_index(after, sheaf_value, i).node, SHEAF_EDGE_AFTER);
    made->phase = node->phase;
    made->provider = node->provider;
    made->kernel = node->kernel;
    made->runs_alone = node->runs_alone;
    made->on_device = node->on_device;
    made->region = node->region;
    made->dynamic = node->dynamic;
    made->link = node->link;
    if (node->per_worker)
        made->link.lane =
            u->self.role == SHEAF_WORKER ? u->self.rank / sheaf_layout_span(u->layout) : copy;
    made->link.peer = sheaf_layout_resolve(u->layout, made->link.peer, made->link.lane);
}

sheaf_graph *sheaf_graph_part(const sheaf_graph *graph, sheaf_layout layout, int process) {
    g_autofree int *first = g_new(int, (size_t)graph->n_nodes + 1);
    unfolder u = {.whole = graph,
                  .part = sheaf_graph_new(),
                  .layout = layout,
                  .self = sheaf_layout_owner(layout, process),
                  .first = first};
    u.part->owner = u.self;
    u.part->branches = graph->branches;
    sheaf_owner share = sheaf_layout_share(layout, process);
    for (int i = 0; i < graph->n_nodes; i++) {
        const sheaf_node *node = graph->nodes[i];
        bool mine = sheaf_owner_equal(node->owner, share);
        first[i] = mine ? u.part->n_nodes : -1;
        for (int copy = 0; mine && copy < copies_of(&u, node); copy++) add_copy(&u, node, copy);
    }
    return u.part;
}
