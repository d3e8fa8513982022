/* A graph as text: for people to read, and for processes to compare. */
#pragma once

#include "graph/ir/graph.h"

/* Appends one line: name, op, inputs, attributes, types and what the passes decided. */
void sheaf_node_print(const sheaf_graph *graph, const sheaf_node *node, GString *out);

/* A digest of every node, chained onto `seed`. Take it before providers claim nodes, since that
 * depends on the CPU. */
uint64_t sheaf_graph_fingerprint(const sheaf_graph *graph, uint64_t seed);
