/* Loops. Sheaf runs none, but it recognises those that nn.EmbeddingBag exports, and pools all
 * their bags at once.
 *
 * Within a loop's body, whatever is the same in every iteration is imported as usual. Each other
 * node becomes a term, which only records its op and inputs. The finished loop is a term too, and
 * is compared with the forms that PyTorch's exporters write. No term stays in the graph. */
#pragma once

#include "graph/onnx/catalogue.h"

extern const sheaf_op sheaf_op_term;

/* Input `index` of the body of a loop that lies within `depth` others. */
sheaf_value sheaf_term_argument(sheaf_graph *graph, int depth, int index);

/* Whether a Loop carries two values, of which the second starts empty and so collects the results.
 * The default exporter writes the two in either order, and terms have that one first. */
bool sheaf_loop_collects_second(const sheaf_onnx_node *n);

/* Sets the node's outputs to a term. Its operands are the node's inputs, and then `results`: the
 * outputs of a Loop's body, or of an If's two branches. */
void sheaf_term_of_node(sheaf_onnx_node *n, const char *op, sheaf_values results);

/* Replaces the first output of a Loop, whose body began at node `first`, with the pooled bags.
 * Refuses any other loop. */
void sheaf_loop_pool_bags(sheaf_onnx_node *n, const sheaf_catalogue *catalogue, int first);
