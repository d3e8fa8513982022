/* Recognises what frameworks spell out in many nodes and Sheaf has one op for. That happens before
 * differentiation, so the gradients get their fast kernels too. Each function gives the equal of
 * the op that it is named for, or SHEAF_NO_VALUE if it sees nothing special. */
#pragma once

#include "graph/ir/graph.h"

/* x + bias, where x is a matrix product. */
sheaf_value sheaf_pattern_bias(sheaf_graph *graph, sheaf_value x, sheaf_value bias);

/* ReduceSum: pooling over fields, or the FM term as the square of sums less the sum of squares. */
sheaf_value sheaf_pattern_sum(sheaf_graph *graph, sheaf_value x, unsigned axes);

/* Take: entries off the diagonal of each example's v vᵀ, which are the dot interaction. */
sheaf_value sheaf_pattern_take(sheaf_graph *graph, sheaf_value x, sheaf_value index, int from,
                               int to);
