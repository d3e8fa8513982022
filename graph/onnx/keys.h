/* Finds the parameters that an imported model indexes with keys, and makes them growing tables.
 *
 * A key is a hash of an id, so it means nothing as a number. The model may rearrange keys, compare
 * them with 0, which is padding, and look their rows up. */
#pragma once

#include "graph/onnx/model.h"

/* Sets the `parameter` and `table` of each column of keys, and each initializer's `key_table`. The
 * two graphs are equal surveys of the model, and it takes the second. Refuses any other use of a
 * key. */
bool sheaf_keys_follow(sheaf_onnx_model *onnx, const sheaf_graph *surveyed, sheaf_graph *taken,
                       sheaf_value output, GError **error);
