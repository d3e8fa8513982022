/* Puts an imported model's graph behind nodes that a writer has made, in one ONNX model. */
#pragma once

#include "graph/onnx/writer.h"

/* Moves the model's nodes, weights and functions to the writer, and leaves `file` fit only to be
 * freed. `inputs` maps each of its inputs' names to a tensor of the writer's. Gives its outputs'
 * names, in an array that the caller frees, or NULL if its nodes cannot be said in the writer's
 * opset. */
const char **sheaf_graft(sheaf_writer *writer, sheaf_onnx_file *file, GHashTable *inputs,
                         GError **error);
