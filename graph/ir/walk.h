/* Traversals that the passes and the executor share. Each is about linear in the graph's size. */
#pragma once

#include "graph/ir/graph.h"

/* The edges reversed: node i's users are node[first[i]] to node[first[i + 1] - 1], once an edge.
 * `edge` says which of the user's edges that is. */
typedef struct {
    int *first, *node, *edge;
} sheaf_users;

sheaf_users *sheaf_users_new(const sheaf_graph *graph);
void sheaf_users_free(sheaf_users *users);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sheaf_users, sheaf_users_free)

/* Marks every node that a marked node depends on. */
void sheaf_graph_mark_ancestors(const sheaf_graph *graph, bool *marked);
/* Gives, for each node, whether one with any of `traits` is it or comes before it. The nodes must
 * be in dependency order. The caller frees it. */
bool *sheaf_graph_reached_from(const sheaf_graph *graph, unsigned traits);

/* Gives, for each key, the index of its Send or -1. The caller frees it. */
int *sheaf_graph_sends_by_key(const sheaf_graph *graph);

/* Renumbers the nodes so that each follows what it depends on. Among nodes that are ready, the
 * lowest `priority` goes first (NULL for all equal), then the earliest. Refuses a cycle. */
bool sheaf_graph_sort(sheaf_graph *graph, const int *priority, GError **error);

/* Ends a rewrite: applies replacements, drops what no root needs, orders each update against its
 * variable's readers, and sorts. Node indices from before are void. */
bool sheaf_graph_settle(sheaf_graph *graph, GError **error);
