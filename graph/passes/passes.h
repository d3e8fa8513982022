/* The passes that cut one graph into the parts of many processes, in the order they run.
 * optim/passes.h has the two that add optimizers: Differentiate and Accumulate. modes.h has those
 * that only some jobs ask for. */
#pragma once

#include "graph/ir/graph.h"

/* Says which process runs each node. Users know this pass as "label".
 * Needs:   a settled graph; an owner that a node already has is kept, except by a pipeline's
 *          variables.
 * Gives:   variables on servers, if there are any: each table as one shard for each server, and
 *          the dense ones laid end to end and cut into equal shares, slicing where a cut falls.
 *          Lookups and updates follow their variable. All other nodes go to the driving worker.
 * Refuses: several replicas without a server; an owner that names no process. */
bool sheaf_pass_owners(sheaf_graph *graph, sheaf_layout layout, GError **error);
/* Adds a shard of the table on each server, as the Owners pass does, and gives the first one's
 * index. */
int sheaf_table_shards_add(sheaf_graph *graph, const sheaf_node *table, int servers);

/* Replaces each edge between processes with a Send and a Recv.
 * Needs:   every node has an owner.
 * Gives:   one pair for each value and consuming process, keyed alike everywhere. An ordering
 *          edge crosses as a pair without a payload, and a constant is copied instead.
 * Refuses: a node without an owner; a table or an update apart from what it belongs with. */
bool sheaf_pass_split(sheaf_graph *graph, GError **error);

/* Moves remote reads one batch ahead, so that a step needs one round trip and not two.
 * Needs:   a split graph.
 * Gives:   lookups whose ids come from inputs alone, and the nodes that compute those ids, work
 *          on the next batch. They and the Sends of variables run after the update, and their
 *          Recvs take the result in the next step. A process keeps what it needs of such values
 *          with a Send to itself. A node that already works ahead takes its ancestors along. */
bool sheaf_pass_prefetch(sheaf_graph *graph, sheaf_layout layout, GError **error);

/* Keeps every process in step with its leader.
 * Needs:   a split graph.
 * Gives:   each process but a driver, even one without nodes, hears from its leader and answers it
 *          in every step; where no tensor does that, an edge without a payload does. */
bool sheaf_pass_pace(sheaf_graph *graph, sheaf_layout layout, GError **error);
/* Replaces sheaf_pass_pace where workers run at their own pace.
 * Gives:   a bundle that asks each server for the next batch's weights, and one that answers, even
 *          where there are none.
 * Refuses: a lookup that could not be moved ahead. */
bool sheaf_pass_pace_relaxed(sheaf_graph *graph, sheaf_layout layout, GError **error);

typedef struct {
    bool by_peer;
    /* Ascending indices of the edges that end a bundle, counted from 0 for each direction of
     * each pair of peers, in the order the values are computed. */
    const int64_t *bundle_ends;
    int n_bundle_ends;
} sheaf_fusion;

/* Merges Sends, and their Recvs, into bundles.
 * Needs:   a split graph.
 * Gives:   one bundle for each source, destination and stretch between two `bundle_ends`, and
 *          between workers for each micro-batch, or more where one would make a cycle. Without
 *          `by_peer`, only what a process keeps for itself is merged. */
bool sheaf_pass_fuse(sheaf_graph *graph, const sheaf_fusion *fusion, GError **error);

/* Fixes the order in which each process prefers to run its nodes.
 * Needs:   a split graph.
 * Gives:   each Recv follows the fewest of its own process's Sends that it depends on, so a part
 *          shows all that it waits for. Work that a peer waits for comes first.
 * Refuses: a Send or a Recv without its other end; parts that would deadlock; a bundle between
 *          stages that are not neighbours. */
bool sheaf_pass_order(sheaf_graph *graph, sheaf_layout layout, GError **error);

/* Inserts a copy wherever a value is made on one side, host or device, and read on the other.
 * Needs:   every node has a provider.
 * Gives:   one Upload or Download for each such value; a constant is put on the device for good.
 *          Only floats are uploaded. Other values stay where shape rules can read them, and go to
 *          the device with each kernel that needs them.
 * Refuses: a lookup or an update apart from its variable or from the device's distinct ids, which
 *          only a saved plan that was edited can ask for. */
bool sheaf_pass_copies(sheaf_graph *graph, GError **error);

/* Groups the nodes by whether their shapes are known, for graph/exec/arena.h to plan memory.
 * Users know this pass, and a region, as "cluster".
 * Needs:   the final graph; a node that is already `dynamic` stays so.
 * Gives:   a node that reads or writes a tensor of unknown shape is dynamic. Connected nodes of one
 *          kind share a region wherever that makes no cycle and holds up no Send or Recv, and a
 *          process's constants are one region. Inputs, variables and transfers are in none. */
void sheaf_pass_regions(sheaf_graph *graph);

/* Gives the nodes that process number `process` runs, as a graph of their own. On a server, a
 * per-worker node becomes one node for each worker, and a fan-in reads them all, in rank order. */
sheaf_graph *sheaf_graph_part(const sheaf_graph *graph, sheaf_layout layout, int process);
