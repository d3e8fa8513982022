/* Puts an ONNX model's parameters into a graph, and their names into the importer's `names`. */
#pragma once

#include "graph/onnx/parameters.h"

/* As placeholders, for sheaf_initializers_survey to see how the model uses them. */
void sheaf_initializers_stand_in(const GArray *initializers, sheaf_graph *graph, GHashTable *names);

/* After that survey, as dense variables, tables or constants. The graph borrows their first
 * weights. */
void sheaf_initializers_add(const GArray *initializers, sheaf_graph *graph, GHashTable *names,
                            uint64_t seed);
