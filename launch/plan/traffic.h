/* What a step puts on the wire, read off a split graph. */
#pragma once

#include "graph/ir/graph.h"

typedef struct {
    int64_t messages, tensors;
    double bytes;        /* whatever the batch holds */
    double bytes_per_id; /* more for each distinct id of the worker's that the server owns */
} sheaf_load;

/* One direction between two owners. "worker:*" stands for `pairs` pairs of peers, each with this
 * load. */
typedef struct {
    sheaf_owner from, to;
    int pairs;
    sheaf_load load;
} sheaf_flow;

/* Gives sheaf_flow entries, sorted by sender and then receiver. `batch` is the rows of one
 * micro-batch, over all replicas. */
GArray *sheaf_flows_of(const sheaf_graph *graph, sheaf_layout layout, double batch);

/* The messages of a step, over all pairs of peers. */
int64_t sheaf_flows_messages(const GArray *flows);
