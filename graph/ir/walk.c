#include "graph/ir/walk.h"

#include "base/prefetch.h"

#include "base/heap.h"

/* In a large graph every node is a cache miss, and so are its edges. */
static sheaf_node *visit(const sheaf_graph *graph, int index) {
    enum { AHEAD = 12 };
    if (index + 2 * AHEAD < graph->n_nodes) {
        sheaf_prefetch(graph->nodes[index + 2 * AHEAD]);
        sheaf_prefetch(&graph->nodes[index + 2 * AHEAD]->removed);
        sheaf_prefetch(graph->nodes[index + AHEAD]->edges);
    }
    return graph->nodes[index];
}

sheaf_users *sheaf_users_new(const sheaf_graph *graph) {
    int *first = g_new0(int, (size_t)graph->n_nodes + 2);
    for (int i = 0; i < graph->n_nodes; i++)
        for (int e = 0, count = visit(graph, i)->n_edges; e < count; e++)
            first[graph->nodes[i]->edges[e].node + 2]++;
    for (int i = 2; i < graph->n_nodes + 2; i++) first[i] += first[i - 1];
    int *node = g_new0(int, (size_t)first[graph->n_nodes + 1] + 1);
    int *edge = g_new0(int, (size_t)first[graph->n_nodes + 1] + 1);
    for (int i = 0; i < graph->n_nodes; i++)
        for (int e = 0, count = visit(graph, i)->n_edges; e < count; e++) {
            int use = first[graph->nodes[i]->edges[e].node + 1]++;
            node[use] = i;
            edge[use] = e;
        }
    sheaf_users *users = g_new(sheaf_users, 1);
    *users = (sheaf_users){.first = first, .node = node, .edge = edge};
    return users;
}

void sheaf_users_free(sheaf_users *users) {
    if (!users) return;
    g_free(users->first);
    g_free(users->node);
    g_free(users->edge);
    g_free(users);
}

void sheaf_graph_mark_ancestors(const sheaf_graph *graph, bool *marked) {
    g_autofree int *stack = g_new(int, (size_t)graph->n_nodes + 1);
    int depth = 0;
    for (int i = 0; i < graph->n_nodes; i++)
        if (marked[i]) stack[depth++] = i;
    while (depth > 0) {
        const sheaf_node *node = graph->nodes[stack[--depth]];
        for (int e = 0; e < node->n_edges; e++) {
            int source = node->edges[e].node;
            if (!marked[source]) stack[depth++] = source;
            marked[source] = true;
        }
    }
}

bool *sheaf_graph_reached_from(const sheaf_graph *graph, unsigned traits) {
    bool *reached = g_new0(bool, (size_t)graph->n_nodes + 1);
    for (int i = 0; i < graph->n_nodes; i++) {
        const sheaf_node *node = graph->nodes[i];
        reached[i] = sheaf_node_is(node, traits);
        for (int e = 0; e < node->n_in; e++) reached[i] |= reached[node->edges[e].node];
    }
    return reached;
}

int *sheaf_graph_sends_by_key(const sheaf_graph *graph) {
    int *sends = g_new(int, (size_t)graph->next_key + 1);
    for (int key = 0; key < graph->next_key; key++) sends[key] = -1;
    for (int i = 0; i < graph->n_nodes; i++)
        if (sheaf_node_is(graph->nodes[i], SHEAF_OP_SEND)) sends[graph->nodes[i]->link.key] = i;
    return sends;
}

/* Moves node i to index[i], or frees it where that is negative. */
static void renumber(sheaf_graph *graph, const int *index, int count) {
    sheaf_node **nodes = g_new0(sheaf_node *, (size_t)graph->capacity);
    for (int i = 0; i < graph->n_nodes; i++) {
        sheaf_node *node = visit(graph, i);
        if (index[i] < 0) {
            sheaf_node_free(node);
            continue;
        }
        for (int e = 0; e < node->n_edges; e++) node->edges[e].node = index[node->edges[e].node];
        nodes[index[i]] = node;
    }
    g_free(graph->nodes);
    graph->nodes = nodes;
    graph->n_nodes = count;
}

static int64_t sort_key(const int *priority, int node) {
    return (priority ? (int64_t)priority[node] << 32 : 0) | node;
}

bool sheaf_graph_sort(sheaf_graph *graph, const int *priority, GError **error) {
    size_t n = (size_t)graph->n_nodes + 1;
    g_autoptr(sheaf_users) users = sheaf_users_new(graph);
    g_autofree int *pending = g_new0(int, n);
    g_autofree int *index = g_new0(int, n);
    g_autofree int64_t *items = g_new0(int64_t, n);
    sheaf_heap ready = {items, 0};
    for (int i = 0; i < graph->n_nodes; i++) {
        pending[i] = visit(graph, i)->n_edges;
        if (!pending[i]) sheaf_heap_push(&ready, sort_key(priority, i));
    }
    int placed = 0;
    while (ready.count) {
        int i = (int)(sheaf_heap_pop(&ready) & INT32_MAX);
        index[i] = placed++;
        for (int u = users->first[i]; u < users->first[i + 1]; u++)
            if (!--pending[users->node[u]])
                sheaf_heap_push(&ready, sort_key(priority, users->node[u]));
    }
    for (int i = 0; i < graph->n_nodes; i++)
        if (pending[i])
            return sheaf_refuse(error, "node \"%s\" waits on a cycle", graph->nodes[i]->name);
    renumber(graph, index, placed);
    return true;
}

static void apply_replacements(const sheaf_graph *graph, sheaf_node *node) {
    int kept = 0;
    for (int e = 0; e < node->n_edges; e++) {
        sheaf_value edge = node->edges[e];
        while (sheaf_value_exists(edge) && graph->nodes[edge.node]->removed) {
            sheaf_value successor = graph->nodes[edge.node]->successor;
            edge.node = successor.node;
            if (edge.output >= 0) edge.output += successor.output;
        }
        g_assert(sheaf_value_exists(edge) || e >= node->n_in);
        if (sheaf_value_exists(edge) && edge.output != SHEAF_EDGE_GUARD) node->edges[kept++] = edge;
    }
    node->n_edges = kept;
}

static void prune(sheaf_graph *graph) {
    g_autofree bool *needed = g_new0(bool, (size_t)graph->n_nodes + 1);
    for (int i = 0; i < graph->n_nodes; i++) {
        if (visit(graph, i)->removed) continue;
        apply_replacements(graph, graph->nodes[i]);
        needed[i] = sheaf_node_is(graph->nodes[i], SHEAF_OP_ROOT);
    }
    sheaf_graph_mark_ancestors(graph, needed);
    g_autofree int *index = g_new0(int, (size_t)graph->n_nodes + 1);
    int count = 0;
    for (int i = 0; i < graph->n_nodes; i++) index[i] = needed[i] ? count++ : -1;
    if (count < graph->n_nodes) renumber(graph, index, count);
}

/* This batch's readers of `source` go before the update, and the next batch's after it. */
static void guard(sheaf_graph *graph, const sheaf_users *users, int update, int source) {
    for (int u = users->first[source]; u < users->first[source + 1]; u++) {
        int reader = users->node[u];
        sheaf_node *node = graph->nodes[reader];
        if (reader == update) continue;
        if (node->phase == SHEAF_AHEAD)
            sheaf_node_follow(node, update, SHEAF_EDGE_GUARD);
        else if (sheaf_node_is(node, SHEAF_OP_VIEW) && node->edges[0].node == source)
            guard(graph, users, update, reader);
        else
            sheaf_node_follow(graph->nodes[update], reader, SHEAF_EDGE_GUARD);
    }
}

bool sheaf_graph_settle(sheaf_graph *graph, GError **error) {
    if (!sheaf_graph_check(graph, error)) return false;
    prune(graph);
    g_autoptr(sheaf_users) users = sheaf_users_new(graph);
    for (int i = 0; i < graph->n_nodes; i++)
        if (sheaf_node_is(visit(graph, i), SHEAF_OP_UPDATE | SHEAF_OP_WRITES))
            guard(graph, users, i, graph->nodes[i]->edges[0].node);
    return sheaf_graph_sort(graph, NULL, error);
}
