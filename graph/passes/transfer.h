/* Adds Send and Recv pairs, for the passes that cut edges. */
#pragma once

#include "graph/ir/graph.h"

/* Adds a pair, named under the graph's scope, that takes `values` from `from` to `link.peer`
 * under a new key. Gives the Recv's index; the Send is the node before it. */
int sheaf_transfer_add_bundle(sheaf_graph *graph, sheaf_values values, sheaf_owner from,
                              sheaf_link link, bool per_worker);

/* The pairs added so far, so that a value goes to a process once. */
GHashTable *sheaf_transfers_new(void);

/* Reroutes edge `e` of `node` through the pair in `transfers`, adding it if it is new. */
void sheaf_transfer_reroute(sheaf_graph *graph, GHashTable *transfers, sheaf_node *node, int e,
                            bool delayed);

/* Whether a Send or a Recv is between two different workers. */
static inline bool sheaf_transfer_joins_workers(const sheaf_node *end) {
    return end->owner.role == SHEAF_WORKER && end->link.peer.role == SHEAF_WORKER &&
           end->owner.rank != end->link.peer.rank;
}
