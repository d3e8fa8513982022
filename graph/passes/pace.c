/* The Pace pass. */
#include "graph/ir/walk.h"
#include "graph/passes/passes.h"
#include "graph/passes/transfer.h"

typedef struct {
    sheaf_graph *graph;
    sheaf_layout layout;
    int *starts; /* by process: the Recv that was added to tell it of a step, or 0 */
} pacer;

/* A driver has no leader, so the result then has no role. */
static sheaf_owner leader_of(const pacer *p, sheaf_owner owner) {
    int leader = sheaf_layout_leader(p->layout, sheaf_layout_index(p->layout, owner));
    return leader < 0 ? (sheaf_owner){0} : sheaf_layout_share(p->layout, leader);
}

static int add_signal(sheaf_graph *graph, sheaf_owner from, sheaf_owner to, bool delayed) {
    sheaf_graph_scope(graph, "pace", from);
    return sheaf_transfer_add_bundle(
        graph, SHEAF_NO_INPUTS, from, (sheaf_link){.peer = to, .delayed = delayed},
        sheaf_owner_is_replicated(from) || sheaf_owner_is_replicated(to));
}

static bool from_leader(const pacer *p, const sheaf_node *node) {
    return sheaf_node_is(node, SHEAF_OP_RECV) && !node->link.delayed &&
           sheaf_owner_equal(node->link.peer, leader_of(p, node->owner));
}

static void follow_start(const pacer *p, sheaf_node *send) {
    sheaf_owner leader = leader_of(p, send->owner);
    int *start = &p->starts[sheaf_layout_index(p->layout, send->owner)];
    if (!leader.role) return;
    if (!*start) {
        *start = add_signal(p->graph, leader, send->owner, false);
        follow_start(p, p->graph->nodes[*start - 1]);
    }
    sheaf_node_follow(send, *start, SHEAF_EDGE_AFTER);
}

/* A process learns that a step has begun from its leader's first bundle. A Send that needs none of
 * those bundles waits for that all the same, and Fuse must see it, or it could hold the bundle back
 * for a value that depends on this Send. */
static void follow_the_starts(const pacer *p) {
    int count = p->graph->n_nodes;
    g_autofree bool *started = g_new0(bool, (size_t)count + 1);
    for (int i = 0; i < count; i++) {
        sheaf_node *node = p->graph->nodes[i];
        started[i] = from_leader(p, node);
        for (int e = 0; e < node->n_edges; e++)
            started[i] |= node->edges[e].output != SHEAF_EDGE_WIRE && started[node->edges[e].node];
        if (!started[i] && sheaf_node_is(node, SHEAF_OP_SEND) && !node->link.delayed)
            follow_start(p, node);
    }
}

static void complete_pairs(const pacer *p) {
    int processes = sheaf_layout_size(p->layout);
    g_autofree bool *hears = g_new0(bool, (size_t)processes);
    g_autofree bool *answers = g_new0(bool, (size_t)processes);
    for (int i = 0; i < p->graph->n_nodes; i++) {
        const sheaf_node *node = p->graph->nodes[i];
        int process = sheaf_layout_index(p->layout, node->owner);
        hears[process] |= from_leader(p, node);
        answers[process] |= sheaf_node_is(node, SHEAF_OP_SEND) &&
                            sheaf_owner_equal(node->link.peer, leader_of(p, node->owner));
    }
    for (int process = 0; process < processes; process++) {
        sheaf_owner owner = sheaf_layout_share(p->layout, process);
        sheaf_owner leader = leader_of(p, owner);
        if (!leader.role || sheaf_layout_index(p->layout, owner) != process) continue;
        if (!hears[process]) add_signal(p->graph, leader, owner, false);
        if (!answers[process]) add_signal(p->graph, owner, leader, false);
    }
}

bool sheaf_pass_pace(sheaf_graph *graph, sheaf_layout layout, GError **error) {
    g_autofree int *starts = g_new0(int, (size_t)sheaf_layout_size(layout));
    pacer p = {graph, layout, starts};
    int count = graph->n_nodes;
    follow_the_starts(&p);
    complete_pairs(&p);
    return graph->n_nodes == count || sheaf_graph_settle(graph, error);
}

bool sheaf_pass_pace_relaxed(sheaf_graph *graph, sheaf_layout layout, GError **error) {
    for (int i = 0; i < graph->n_nodes; i++) {
        const sheaf_node *node = graph->nodes[i];
        if (sheaf_node_is(node, SHEAF_OP_SEND) && node->owner.role == SHEAF_SERVER &&
            !node->link.delayed)
            return sheaf_refuse(error, "the ids of \"%s\" depend on weights",
                                graph->nodes[node->edges[0].node]->name);
    }
    sheaf_owner driver = sheaf_layout_driver(layout);
    for (int rank = 0; rank < layout.servers; rank++) {
        sheaf_owner server = {SHEAF_SERVER, rank};
        int ask = add_signal(graph, driver, server, false);
        graph->nodes[ask - 1]->phase = graph->nodes[ask]->phase = SHEAF_AHEAD;
        add_signal(graph, server, driver, true);
    }
    return sheaf_graph_settle(graph, error);
}
